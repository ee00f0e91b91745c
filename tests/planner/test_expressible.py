"""A host's statement of the layouts that it can express."""

import pytest
import shardwright

SLOW = {"device": {"flops": 1e6, "bandwidth": 1e12}, "links": {"default": {"bandwidth": 1e6, "latency": 0}}}
ALL = ["uneven", "strided", "parts", "pending", "windows", "steps"]


def graph_of(inputs, *nodes):
    graph = shardwright.Graph()
    for name, shape in inputs.items():
        graph.input(name, shape)
    for op, operands, results, attrs in nodes:
        graph.node(op, operands, results, attrs=attrs)
    graph.output("y")
    return graph


def planned(graph, **keys):
    return shardwright.plan(graph, "tp=4", cluster=SLOW, **keys)


def layouts(plan):
    return [each["layout"] for node in plan.nodes for each in node["inputs"] + node["outputs"]]


# For each ability: a graph that gains by it, its pins, and what shows it in a layout.
CASES = {
    "uneven": (graph_of({"x": [7]}, ("onnx.Sin", ["x"], "y", {})), {}, "tp"),
    "strided": (
        graph_of({"x": [24]}, ("onnx.Split", ["x"], ["a", "b"], {}), ("onnx.Mul", ["a", "b"], "y", {})),
        {},
        "2*tp",
    ),
    "parts": (graph_of({"x": [2]}, ("onnx.Sin", ["x"], "y", {})), {}, "tp/2"),
    "windows": (
        graph_of({"a": [3], "b": [61]}, ("onnx.Concat", ["a", "b"], "h", {"axis": 0}), ("onnx.Sin", ["h"], "y", {})),
        {},
        "window",
    ),
    "steps": (graph_of({"x": [4096]}, ("onnx.Softmax", ["x"], "y", {})), {"x": "[tp]"}, "tp"),
}


@pytest.mark.parametrize("ability", CASES)
def test_an_ability_is_used_only_if_it_is_listed(ability):
    graph, pins, sign = CASES[ability]
    assert any(sign in layout for layout in layouts(planned(graph, pins=pins)))
    others = [each for each in ALL if each != ability]
    plan = planned(graph, pins=pins, expressible={"boundary": others, "inside": others})
    assert not any(sign in layout for layout in layouts(plan))


def test_without_pending_each_sum_is_finished_by_itself():
    products = [("onnx.MatMul", ["x", weight], weight + "x", {}) for weight in "ab"]
    graph = graph_of({"x": [1, 4096], "a": [4096, 1], "b": [4096, 1]}, *products, ("onnx.Add", ["ax", "bx"], "y", {}))
    assert planned(graph).collectives == {"AllReduce": 1}
    assert planned(graph, expressible={"inside": []}).collectives == {"AllReduce": 2}


def test_the_boundary_and_the_inside_are_stated_apart(tmp_path):
    graph = CASES["strided"][0]
    plan = planned(graph, expressible={"boundary": []})
    assert plan.tensors["x"].layout == "[_]"
    assert "[2*tp]" in layouts(plan)
    plan.save(tmp_path / "plan.json")
    assert '"expressible":{"boundary":[],' in (tmp_path / "plan.json").read_text().replace(" ", "")
    assert shardwright.load_plan(tmp_path / "plan.json", graph).nodes == plan.nodes


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pins": {"x": "[2*tp]"}, "expressible": {"boundary": []}}, "the pin of 'x' needs 'strided'"),
        ({"expressible": {"inside": ["stride"]}}, "'stride', which is none of uneven, strided"),
        ({"expressible": {"outside": []}}, "outside"),
    ],
)
def test_what_does_not_fit_the_statement_is_refused(keys, message):
    with pytest.raises(shardwright.Refusal, match=message):
        planned(CASES["strided"][0], **keys)
