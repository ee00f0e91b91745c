"""Plans a model once with dynamic dimensions, and runs the same programs at several lengths.

`python lengths.py FAMILY FIRST LAST` tries a range of seeds of a family in calls.py, with some of its extents dynamic.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import runner
from calls import FAMILIES, KERNEL_ERRORS, MESHES, SLOW_DEVICE, Alteration, Draw, main, mesh_text, noting
from compare import compare, random_inputs
from harness import SLOW_LINKS, emitted, parse
from onnx import helper, numpy_helper
from runner import Tensors

Lengths = dict[str, int]


def shapes_at(model: onnx.ModelProto, lengths: Lengths) -> dict[str, list[int]]:
    return {
        port.name: [
            lengths[dim.dim_param] if dim.dim_param else dim.dim_value for dim in port.type.tensor_type.shape.dim
        ]
        for port in model.graph.input
    }


def serve(
    model: str | onnx.ModelProto,
    mesh: str,
    pins: dict[str, str],
    runs: Sequence[Lengths],
    *extra: object,
    cluster: dict[str, Any] = SLOW_LINKS,
    feeds: Sequence[Tensors] = (),
) -> dict[str, Any]:
    """Plans at the first of `runs`, with the symbols that differ among them dynamic, and checks the programs at each.

    Returns the summary, with the "manifest" and the bytes "received" in each run. Without `feeds`, inputs are random.
    """
    model = parse(model) if isinstance(model, str) else model
    dynamic = [name for name in runs[0] if len({run[name] for run in runs}) > 1]
    words = [*extra, *(word for name in dynamic for word in ("--dynamic", name))]
    words += [word for name, length in runs[0].items() for word in ("--dim", f"{name}={length}")]
    with emitted(model, mesh, pins, words, cluster) as (path, folder, summary):
        summary["manifest"] = json.loads((folder / "manifest.json").read_text())
        summary["received"] = [
            compare(path, folder, each, pins).received_bytes
            for each in feeds or [random_inputs(model, shapes_at(model, run)) for run in runs]
        ]
    return summary


def compute_arguments(model: onnx.ModelProto, sources: dict[int, tuple[str, int]]) -> None:
    """Where a list of integers holds one of the lengths, reads it from that input's shape, as an exporter would."""
    graph = model.graph
    nodes = []
    for tensor in list(graph.initializer):
        values = numpy_helper.to_array(tensor)
        if values.dtype != np.int64 or values.ndim != 1 or not sources.keys() & set(values.tolist()):
            continue
        pieces = [f"{tensor.name}_{i}" for i in range(len(values))]
        for piece, value in zip(pieces, values.tolist(), strict=True):
            source, constant = sources.get(value, (None, value))
            graph.initializer.append(numpy_helper.from_array(np.array([constant]), f"{piece}_at" if source else piece))
            if source:
                nodes.append(helper.make_node("Shape", [source], [f"{piece}_shape"]))
                nodes.append(helper.make_node("Gather", [f"{piece}_shape", f"{piece}_at"], [piece]))
        nodes.append(helper.make_node("Concat", pieces, [tensor.name], axis=0))
        graph.initializer.remove(tensor)
    for position, node in enumerate(nodes):
        graph.node.insert(position, node)


def open_extents(draw: Draw, model: onnx.ModelProto) -> Lengths:
    """Gives a symbol to the inputs' extents of one or two lengths: one for all of a length, or one for each."""
    dims = [(port.name, *entry) for port in model.graph.input for entry in enumerate(port.type.tensor_type.shape.dim)]
    extents = sorted({dim.dim_value for _, _, dim in dims})
    chosen, shared = draw.sample(extents, min(len(extents), draw.randint(1, 2))), draw.random() < 0.7
    lengths: Lengths = {}
    sources = {}
    for name, index, dim in dims:
        if dim.dim_value in chosen and len(lengths) < 6:
            sources[dim.dim_value] = name, index
            symbol = f"n{dim.dim_value}" if shared else f"{name}_{index}"
            lengths[symbol] = dim.dim_value
            dim.dim_param = symbol
    if draw.random() < 0.7:
        compute_arguments(model, sources)
    for port in model.graph.output:
        for dim in port.type.tensor_type.shape.dim:
            dim.Clear()
    return lengths


def stretched(feeds: Tensors, shapes: dict[str, list[int]]) -> Tensors:
    return {
        name: np.asarray(x[np.ix_(*(np.arange(new) % old for new, old in zip(shapes[name], x.shape, strict=True)))])
        for name, x in feeds.items()
    }


def is_valid(model: onnx.ModelProto, run: Lengths, typical: Lengths) -> bool:
    """By ONNX's shape inference. ONNX Runtime reads out of bounds on some invalid calls, in place of refusing them."""
    node = model.graph.node[-1]
    if run == typical:
        return True
    # Inference passes a border or a window that is longer than what it is taken from.
    is_bordered = any(each.s in (b"reflect", b"wrap") or each.name == "kernel_shape" for each in node.attribute)
    if (is_bordered or "Conv" in node.op_type) and any(run[name] < typical[name] for name in run):
        return False
    if node.op_type == "Attention":  # And keys that are not as wide as the queries.
        query, key = ([shapes_at(model, at)[name][-1] for at in (run, typical)] for name in node.input[:2])
        if query[0] * key[1] != key[0] * query[1]:
            return False
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    for dim in (dim for port in fixed.graph.input for dim in port.type.tensor_type.shape.dim if dim.dim_param):
        dim.dim_value = run[dim.dim_param]
    try:
        graph = onnx.shape_inference.infer_shapes(fixed, strict_mode=True, data_prop=True).graph
    except onnx.shape_inference.InferenceError:
        return False
    if node.op_type in ("Conv", "ConvTranspose") and len(node.input) > 2:  # And a bias of any length.
        return shapes_at(model, run)[node.input[2]] == [graph.output[0].type.tensor_type.shape.dim[1].dim_value]
    return True


def draw_runs(draw: Draw, name: str) -> tuple[onnx.ModelProto, list[Lengths], list[Tensors], list[Tensors]]:
    """A call that ONNX Runtime runs whole at two or more lengths, with the inputs and all values of each run."""
    for _ in range(1000):
        call = FAMILIES[name](draw)
        if any(x.size == 0 for x in call.feeds.values()):
            continue
        try:
            model = call.model()
        except KERNEL_ERRORS:
            continue
        typical = open_extents(draw, model)
        runs, feeds, values = [], [], []
        for times, plus in [(1, 0), (2, 0), (1, 3), (0, draw.randint(1, 3))]:
            run = {symbol: length * times + plus for symbol, length in typical.items()}
            if not is_valid(model, run, typical):
                continue
            inputs = stretched(call.feeds, shapes_at(model, run))
            try:
                values.append(runner.run([model], [inputs])[0].values)
            except KERNEL_ERRORS:
                continue
            if len({tuple(each[port.name].ndim for port in model.graph.output) for each in values}) > 1:
                break
            runs.append(run)
            feeds.append(inputs)
        else:
            if runs and runs[0] == typical and any(run != typical for run in runs):
                return model, runs, feeds, values
    raise AssertionError(f"no call of {name} runs at other lengths")


def check(name: str, seed: int, alter: Alteration | None = None) -> list[str]:
    """As `calls.check`, at several lengths."""
    draw = Draw(f"{name} {seed} dynamic")
    model, runs, feeds, values = draw_runs(draw, name)
    if alter:
        model = alter(model, draw, feeds)
    mesh = draw.choice(MESHES)

    splits_lengths = all(each.version >= 9 for each in model.opset_import if not each.domain)
    fixed = {port.name: [not dim.dim_param for dim in port.type.tensor_type.shape.dim] for port in model.graph.input}

    def layout(port: str, may_pend: bool) -> str:
        """A dimension that may be dynamic is not split into blocks."""
        dims, _, pending = draw.layout(values[0][port].shape, mesh, may_pend)[1:].partition("]")
        kept = []
        for at, dim in enumerate(filter(None, dims.split(","))):
            axes = [word for word in dim.split("*") if splits_lengths and not word.strip().isdigit()]
            kept.append(dim if port in fixed and fixed[port][at] else "*".join(axes) or "_")
        return f"[{','.join(kept)}]{pending}"

    inputs = {port: layout(port, x.dtype == np.float32) for port, x in feeds[0].items() if draw.random() < 0.9}
    outputs = {port.name: layout(port.name, False) for port in model.graph.output if draw.random() < 0.6}
    cluster = draw.choice([SLOW_LINKS, SLOW_DEVICE, SLOW_DEVICE])
    with noting(model, mesh, inputs | outputs, runs):
        summary = serve(model, mesh_text(mesh), inputs | outputs, runs, cluster=cluster, feeds=feeds)
    return list(summary["warnings"])


if __name__ == "__main__":
    main(check)
