"""Random calls inside an If, a Loop, a Scan or a function. `python bodies.py FAMILY FIRST LAST` tries those seeds."""

import contextlib
import copy

import calls
import lengths
import numpy as np
import onnx
import runner
from calls import Draw
from onnx import TensorProto, helper, numpy_helper

ATTEMPTS, SEEDS_APART = 20, 1_000_000
CONSTANTS = {"yes": np.array(True), "two": np.array(2), "last": np.array(1), "steps": np.zeros(2, np.float32)}


def scalar(name: str, dtype: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, [])


def nodes_around(kind: str, node: onnx.NodeProto, outputs: list[onnx.ValueInfoProto]) -> list[onnx.NodeProto]:
    results = list(node.output)
    node.output[:] = [f"inner_{name}" for name in results]
    made = [helper.make_value_info(f"inner_{port.name}", port.type) for port in outputs]
    if kind in ("yes", "unknown"):
        body = helper.make_graph([node], "body", [], made)
        return [
            helper.make_node("Gather", ["steps", "last"], ["tested"]),
            helper.make_node("IsNaN", ["tested"], ["unknown"]),  # The planner does not evaluate it.
            helper.make_node("If", [kind], results, then_branch=body, else_branch=body),
        ]
    stacks = [f"{name}_stack" for name in results]
    picks = [helper.make_node("Gather", [stack, "last"], [name]) for stack, name in zip(stacks, results, strict=True)]
    if kind == "scan":
        body = helper.make_graph([node], "body", [scalar("step", TensorProto.FLOAT)], made)
        return [helper.make_node("Scan", ["steps"], stacks, body=body, num_scan_inputs=1), *picks]
    counters = [scalar("i", TensorProto.INT64), scalar("go", TensorProto.BOOL)]
    inner = [node, helper.make_node("Identity", ["go"], ["on"])]
    body = helper.make_graph(inner, "body", counters, [scalar("on", TensorProto.BOOL), *made])
    return [helper.make_node("Loop", ["two", "yes"], stacks, body=body), *picks]


def make_heavy(graph: onnx.GraphProto) -> None:
    """Puts a weight into each body, which nothing reads, but for which the body is planned inside."""
    for body in (body for node in graph.node for body in runner.bodies(node).values()):
        body.initializer.append(numpy_helper.from_array(np.zeros(4096, np.float32), "ballast"))


def wrap(model: onnx.ModelProto, draw: Draw) -> None:
    """Moves the model's last node into a body."""
    graph = model.graph
    node = graph.node.pop()
    # Older operator sets have other forms of the nodes around it.
    kind = draw.choice(
        ["function", "yes", "unknown", "loop", "scan"] if model.opset_import[0].version >= 11 else ["function"]
    )
    if kind == "function":
        inputs = [name for name in node.input if name]
        model.functions.append(helper.make_function("local", "F", inputs, node.output, [node], model.opset_import))
        model.opset_import.append(helper.make_opsetid("local", 1))
        graph.node.append(helper.make_node("F", inputs, node.output, domain="local"))
    else:
        graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in CONSTANTS.items())
        graph.node.extend(nodes_around(kind, node, list(graph.output)))
        if draw.random() < 0.6:
            make_heavy(graph)


class NoReference(Exception):
    """In a body, ONNX Runtime holds some calls to a shape that it infers wrongly, and so cannot run the whole model."""


def wrapped(model: onnx.ModelProto, draw: Draw, feeds: list[runner.Tensors]) -> onnx.ModelProto:
    result = copy.deepcopy(model)
    wrap(result, draw)
    try:
        for each in feeds:
            runner.run([result], [each])
    except calls.KERNEL_ERRORS as error:
        raise NoReference from error
    return result


def check(name: str, seed: int) -> list[str]:
    """Always shards a call in a body: the family's first from this seed for which there is a reference."""
    for attempt in range(ATTEMPTS):
        with contextlib.suppress(NoReference):
            return (lengths.check if seed % 2 else calls.check)(name, seed + attempt * SEEDS_APART, wrapped)
    raise AssertionError(f"ONNX Runtime ran none of {ATTEMPTS} calls of {name} in a body")


if __name__ == "__main__":
    calls.main(check)
