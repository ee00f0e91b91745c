"""Loops and branches in a graph that a host builds."""

import pytest
import shardwright

CLUSTER = {"device": {"flops": 1e9, "bandwidth": 1e15}, "links": {"default": {"bandwidth": 1e9, "latency": 0}}}
WIDTH, HIDDEN, ROWS = 64, 256, 3
ACTIVATION_BYTES = 4 * ROWS * WIDTH


def mlp(graph, x, up, down, name):
    graph.node("onnx.MatMul", [x, up], f"{name}_wide")
    graph.node("onnx.Tanh", [f"{name}_wide"], f"{name}_bent")
    graph.node("onnx.MatMul", [f"{name}_bent", down], name)
    return name


def layers(count):
    graph = shardwright.Graph()
    graph.input("x", [ROWS, WIDTH])
    graph.input("ups", [count, WIDTH, HIDDEN])
    graph.input("downs", [count, HIDDEN, WIDTH])
    with graph.loop(count) as loop:
        h = loop.carry("h", "x")
        loop.next(h, mlp(graph, h, loop.slice("up", "ups"), loop.slice("down", "downs"), "out"), "y")
        loop.stack("out_bent", "saved")
    graph.output("y", "saved")
    return graph


def planned(graph, **keys):
    pins = {"x": "[_, _]", "y": "[_, _]"} | keys.pop("pins", {})
    return shardwright.plan(graph, "tp=2", cluster=CLUSTER, pins=pins, **keys)


def made(plan):
    return {output["name"]: output["layout"] for node in plan.nodes for output in node["outputs"]}


def test_a_scan_splits_its_stacked_weights_and_counts_every_trip():
    few, many = (planned(layers(count), pins={"h": "[_, _]"}) for count in (4, 12))
    assert (few.collectives, many.collectives) == ({"AllReduce": 4}, {"AllReduce": 12})
    assert many.received_bytes == 12 * ACTIVATION_BYTES
    assert many.seconds == pytest.approx(3 * few.seconds)
    assert few.summary["lower_bound_seconds"] == pytest.approx(few.seconds, rel=1e-3)
    assert few.summary["inputs"] == {"x": "[_, _]", "ups": "[_, _, tp]", "downs": "[_, tp, _]"}
    layouts = made(few)
    assert [layouts[name] for name in ("h", "up", "down", "saved")] == ["[_, _]", "[_, tp]", "[tp, _]", "[_, _, tp]"]


def test_stacked_operands_and_results_are_in_memory_once_through_the_loop():
    plan = planned(layers(12))
    stacks = 12 * 4 * (2 * WIDTH * HIDDEN + ROWS * HIDDEN) // 2
    one_trip = 4 * (2 * WIDTH * HIDDEN + 2 * ROWS * HIDDEN) // 2
    assert stacks + one_trip / 2 < plan.peak_bytes <= stacks + one_trip + 3 * ACTIVATION_BYTES


def test_a_carry_has_one_layout_and_moves_inside_the_body():
    plan = planned(layers(4), pins={"h": "[_, tp]", "out": "[_, _]"})
    layouts = made(plan)
    assert layouts["h"] == layouts["y"]
    assert plan.tensors["h"].layout == "[_, tp]"
    assert not [name for name in plan.tensors if "#" in name]


def nested():
    graph = shardwright.Graph()
    graph.input("x", [ROWS, WIDTH])
    graph.input("which", [], "int32")
    graph.parameter("up", [WIDTH, HIDDEN])
    graph.parameter("down", [HIDDEN, WIDTH])
    with graph.loop(expected_trips=30) as loop:
        loop.carry("h", "x")
        with graph.branch("which", "chosen") as branch:
            branch.case(mlp(graph, "h", "up", "down", "first"))
            branch.case("h")
            branch.case(mlp(graph, "x", "up", "down", "third"))
        graph.node("onnx.ReduceMax", ["chosen"], "top", attrs={"keepdims": 0}, opset=18)
        graph.node("onnx.Less", ["top", graph.constant("limit", [], value=9.0)], "go")
        loop.next("h", "chosen", "y")
        loop.repeat_while("go")
    graph.output("y")
    return graph


def test_a_branch_in_a_loop_runs_at_its_share_of_the_trips():
    plan = planned(nested(), pins={"h": "[_, _]", "chosen": "[_, _]"})
    assert plan.received_bytes == pytest.approx(30 * 2 / 3 * ACTIVATION_BYTES, rel=0.01)
    assert plan.summary["weight_bytes"] == 4 * WIDTH * HIDDEN + 4
    [third] = [node for node in plan.nodes if node["outputs"][0]["name"] == "third"]
    assert (third["node"], third["within"]) == (2, [[0, 0], [0, 2]])


def test_a_plan_with_bodies_is_saved_and_explained(tmp_path):
    plan = planned(nested(), pins={"h": "[_, _]", "chosen": "[_, _]"})
    plan.save(tmp_path / "plan.json")
    again = shardwright.load_plan(tmp_path / "plan.json", nested())
    assert (again.nodes, again.seconds, again.peak_bytes) == (plan.nodes, plan.seconds, plan.peak_bytes)
    assert [each["tensor"] for each in again.explain("third")] == ["third"]
    with pytest.raises(shardwright.Refusal, match="inside a branch or a loop"):
        plan.program(0)


def test_bodies_stay_whole_on_request_and_in_training():
    whole = planned(nested(), bodies=False)
    assert [node["op"] for node in whole.nodes] == ["control.loop"]
    assert whole.program(0)["instructions"][-1]["op"] == "invoke"
    warnings = planned(nested(), train=True).summary["warnings"]
    assert any("control.loop computing 'y'" in each and "backward pass" in each for each in warnings)


def carry_without_next(graph):
    with graph.loop(2) as loop:
        loop.carry("h", "x")


def no_count(graph):
    with graph.loop() as loop:
        loop.stack("x", "y")


def short_case(graph):
    with graph.branch("which", ["y", "z"]) as branch:
        branch.case("x")


def reads_another_case(graph):
    with graph.branch("which", "y") as branch:
        graph.node("onnx.Neg", ["x"], "h")
        branch.case("h")
        branch.case("h")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (carry_without_next, '"next" is missing'),
        (no_count, "needs trips, slices or a condition"),
        (short_case, "case 0 has 1 outputs, for 2 results"),
        (reads_another_case, "'h' belongs to a body"),
    ],
)
def test_a_faulty_block_is_refused_and_leaves_the_graph_as_it_was(build, message):
    graph = shardwright.Graph()
    graph.input("x", [ROWS, WIDTH])
    graph.input("which", [], "int32")
    with pytest.raises(shardwright.Refusal, match=message):
        build(graph)
    assert graph.node("onnx.Neg", ["x"], "h") == 0
    graph.node("onnx.Neg", ["h"], "y")
    graph.output("y")
    assert list(planned(graph).tensors) == ["x", "which", "h", "y"]


def test_slices_must_be_as_many_as_trips():
    graph = shardwright.Graph()
    graph.input("x", [ROWS, WIDTH])
    with graph.loop(5) as loop:
        loop.stack(loop.slice("row", "x"), "y")
    graph.output("y")
    with pytest.raises(shardwright.Refusal, match="'x' has 3 slices, for 5 trips"):
        planned(graph)
