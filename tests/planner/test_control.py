"""If, Loop, Scan and model-local functions. No model here declares the types of their results."""

import bodies
import numpy as np
import pytest
from calls import FAMILIES, SLOW_DEVICE
from harness import shard
from lengths import serve

BRANCH = """
g (bool c, float[6, 4] x, float[4, 4] w) => (float[6, 4] y) {
    t = If(c) <
        then_branch = a () => (float[6, 4] p) { h = MatMul(x, w)  p = Relu(h) },
        else_branch = b () => (float[6, 4] q) { q = Neg(x) }>
    y = Tanh(t)
}"""


@pytest.mark.parametrize("condition", [False, True])
@pytest.mark.parametrize("mesh", ["a=2", "a=5"])
def test_a_batch_stays_split_through_a_branch(condition, mesh):
    summary = shard(BRANCH, mesh, {"x": "[a, _]", "y": "[a, _]"}, feeds={"c": np.array(condition)})
    assert (summary["received_bytes"], summary["warnings"], summary["without_rule"]) == (0, [], [])


@pytest.mark.parametrize("condition", [False, True])
def test_what_one_body_mixes_is_gathered_and_pending_sums_are_settled(condition):
    pins = {"x": "[_, a]", "w": "[_, _] sum(a)"}
    assert shard(BRANCH, "a=2", pins, feeds={"c": np.array(condition)})["received_bytes"] > 0


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Transpose(x)  p = MatMul(x, t)",
        "t = Transpose(x)  p = Add(x, t)",
        "n = Size(x)  f = Cast<to = 1>(n)  p = Mul(x, f)",
        "k = Constant<value_floats = [1., 2., 3., 4.]>()  t = Transpose(x)  u = Add(t, k)  p = Transpose(u)",
        "p = Softmax<axis = 0>(x)",
        "m = ReduceMax(x)  p = Sub(x, m)",
        "p = Trilu(x)",
        """p = If(c) <then_branch = i () => (float[4, 4] r) { r = Softmax<axis = 0>(x) },
                      else_branch = j () => (float[4, 4] s) { s = Neg(x) }>""",
    ],
)
def test_bodies_that_would_go_wrong_on_shards(nodes):
    model = f"""
    g (bool c, float[4, 4] x) => (float[4, 4] y) {{
        y = If(c) <
            then_branch = a () => (float[4, 4] p) {{ {nodes} }},
            else_branch = b () => (float[4, 4] q) {{ q = Neg(x) }}>
    }}"""
    assert shard(model, "a=2", {"x": "[a, _]", "y": "[a, _]"}, feeds={"c": np.array(True)})["received_bytes"] > 0


SQUEEZE = """
g (float[rows, 6, last] x) => (float y) <int64 one = {1}, int64 two = {2}, int64[1] axes = {2}> {
    size = Shape(x)
    extent = Gather(size, two)
    is_one = Equal(extent, one)
    t = If(is_one) <
        then_branch = a () => (float[?, ?] p) { p = Squeeze(x, axes) },
        else_branch = b () => (float[?, ?, ?] q) { q = Identity(x) }>
    y = ReduceSum<keepdims = 0>(t)
}"""


@pytest.mark.parametrize("last", [1, 3])
def test_a_squeeze_as_torchscript_writes_it_is_decided_when_planning(last):
    runs = [{"rows": rows, "last": last} for rows in (4, 1, 7)]
    for each in (runs[:1], runs):
        summary = serve(SQUEEZE, "a=2", {"x": "[_, a, _]"}, each)
        assert (summary["collectives"], summary["warnings"]) == ({"AllReduce": 1}, [])


def test_a_result_whose_rank_depends_on_a_dynamic_length_stays_whole():
    summary = serve(SQUEEZE, "a=2", {}, [{"rows": 4, "last": 1}, {"rows": 4, "last": 3}])
    assert any("depending on the way taken" in warning for warning in summary["warnings"])


def test_a_decided_branch_gives_a_shape_and_drops_the_other_weights():
    model = """
    g (float[4, 6] x) => (float[4, 2, 3] y) <bool c = {1}, float[6] unused = {1, 2, 3, 4, 5, 6}> {
        t, size = If(c) <
            then_branch = a () => (float[4, 6] p, int64[3] r) <int64[3] k = {4, 2, 3}> { p = Abs(x)  r = Identity(k) },
            else_branch = b () => (float[4, 6] q, int64[3] s) <int64[3] k = {4, 3, 2}> {
                q = Add(x, unused)
                s = Identity(k)
            }>
        y = Reshape(t, size)
    }"""
    assert shard(model, "a=2", {"x": "[a, _]"})["received_bytes"] == 0


@pytest.mark.parametrize("inside", [False, True])
def test_a_typical_length_decides_no_branch(inside):
    test = "n = Size(x)  c = Equal(n, limit)"
    branch = """t = If(c) <
        then_branch = a () => (float[?, 4] p) { p = Concat<axis = 0>(x, x) },
        else_branch = b () => (float[?, 4] q) { q = Neg(x) }>"""
    outer = f"""
        then_branch = i () => (float[?, 4] t) {{ {test} {branch} }},
        else_branch = j () => (float[?, 4] u) {{ u = Neg(x) }}"""
    nodes = f"y = If(yes) <{outer}>" if inside else f"{test} {branch} y = Identity(t)"
    model = f"""
    g (float[seq, 4] x) => (float[?, 4] y, int64[2] size) <int64 limit = {{28}}, bool yes = {{1}}> {{
        {nodes}
        size = Shape(y)
    }}"""
    for lengths in ((7, 3), (3, 7)):
        serve(model, "a=2", {"x": "[_, a]"}, [{"seq": length} for length in lengths])


def loop(rounds, step, state="[6, 4]", goes_on="on = Identity(go)", seen="h"):
    return f"""
    g (float[6, 4] x, float[4, 4] w) => (float[?, 4] y, float[?, 6, 4] z)
    <int64 rounds = {{{rounds}}}, bool yes = {{1}}> {{
        last, all = Loop(rounds, yes, x) <body = b (int64 i, bool go, float{state} h)
            => (bool on, float{state} next, float[6, 4] seen) {{
            {step}
            {goes_on}
            f = Cast<to = 1>(i)
            seen = Mul({seen}, f)
        }}>
        y = Neg(last)
        z = Neg(all)
    }}"""


RECURRENCE = "m = MatMul(h, w)  next = Tanh(m)"


def test_a_batch_stays_split_through_a_loop_and_each_round_is_costed():
    few, many = (shard(loop(rounds, RECURRENCE), "a=4", {"x": "[a, _]", "w": "[_, _]"}) for rounds in (100, 300))
    assert (few["received_bytes"], few["outputs"]) == (0, {"y": "[a, _]", "z": "[_, a, _]"})
    assert many["seconds"] == pytest.approx(3 * few["seconds"], rel=0.05)


@pytest.mark.parametrize(
    "model",
    [
        loop(0, RECURRENCE),
        loop(3, "next = Concat<axis = 0>(h, x)", "[?, 4]", seen="x"),
        loop(9, RECURRENCE, goes_on="two = Constant<value_int = 2>()  on = Less(i, two)"),
        loop(
            9,
            RECURRENCE,
            goes_on="top = ReduceMax<keepdims = 0>(h)  one = Constant<value_float = 1.>()  on = Less(one, top)",
        ),
    ],
    ids=["never runs", "grows", "ends early", "ends by its data"],
)
def test_loops_whose_results_have_extents_known_only_at_run_time(model):
    assert shard(model, "a=2", {"x": "[a, _]", "w": "[_, a]"})["without_rule"] == []


@pytest.mark.parametrize(("mesh", "stays_split"), [("a=2", True), ("a=4", False)])
def test_a_counter_comes_out_whole_unless_a_rank_would_idle(mesh, stays_split):
    model = """
    g (float[6, 4] x) => (float[6, 4] y, int64 count) <int64 rounds = {3}, int64 one = {1}> {
        y, count = Loop(rounds, , x, one) <body = b (int64 i, bool go, float[6, 4] h, int64 n)
            => (bool on, float[6, 4] next, int64 more) {
            on = Identity(go)
            next = Softmax(h)
            more = Add(n, i)
        }>
    }"""
    assert (shard(model, mesh, {"x": "[a, _]"})["received_bytes"] == 0) == stays_split


def test_a_state_that_changes_its_dimensions_about_is_whole():
    model = """
    g (float[4, 4] x) => (float[4, 4] y) <int64 rounds = {3}> {
        y = Loop(rounds, , x) <body = b (int64 i, bool go, float[4, 4] h) => (bool on, float[4, 4] next) {
            on = Identity(go)
            next = Transpose(h)
        }>
    }"""
    assert shard(model, "a=2", {"x": "[a, _]"})["received_bytes"] > 0


SCAN = """
g (float[6, 4] start, float[6, seq, 4] x, float[4, 4] w) => (float[6, 4] y, float[6, 4, seq] z) {
    last, all = Scan(start, x) <
        num_scan_inputs = 1, scan_input_axes = [-2], scan_input_directions = [1], scan_output_axes = [-1],
        body = b (float[6, 4] h, float[6, 4] step) => (float[6, 4] next, float[6, 4] seen) {
            m = MatMul(h, w)
            sum = Add(m, step)
            next = Tanh(sum)
            seen = Identity(next)
        }>
    y = Neg(last)
    z = Neg(all)
}"""


@pytest.mark.parametrize("lengths", [[6], [1, 6, 3]])
def test_a_scan_splits_its_batch_and_not_its_steps(lengths):
    runs = [{"seq": length} for length in lengths]
    assert set(serve(SCAN, "a=2", {"x": "[a, _, _]"}, runs)["received"]) == {0}
    assert serve(SCAN, "a=2", {"w": "[a, _]"}, runs, cluster=SLOW_DEVICE)["outputs"]["z"] == "[a, _, _]"
    assert serve(SCAN, "a=2", {"x": "[_, a, _]"}, [{"seq": 6}])["received"][0] > 0


def test_an_operator_without_a_rule_in_a_body_is_named():
    model = """
    <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
    g (bool c, float[4, 4] x) => (float[4, 4] y) {
        t = If(c) <
            then_branch = a () => (float[4, 4] p) { p = ai.onnx.ml.Normalizer<norm = "L1">(x) },
            else_branch = b () => (float[4, 4] q) { q = Neg(x) }>
        y = Neg(t)
    }"""
    summary = shard(model, "a=2", {"x": "[_, a]"}, feeds={"c": np.array(True)})
    assert summary["without_rule"] == ["ai.onnx.ml.Normalizer"]
    assert "in its body, ai.onnx.ml.Normalizer runs whole" in summary["warnings"][0]


def test_the_weights_inside_a_body_are_counted():
    weights = ", ".join(["0.5"] * 400)
    model = f"""
    g (bool c, float[2, 400] x) => (float[2, 400] y) {{
        y = If(c) <
            then_branch = a () => (float[2, 400] p) <float[400] w = {{{weights}}}> {{ p = Mul(x, w) }},
            else_branch = b () => (float[2, 400] q) {{ q = Neg(x) }}>
    }}"""
    assert shard(model, "a=2", {"x": "[a, _]"}, feeds={"c": np.array(True)})["weight_bytes"] == 1600


def test_functions_are_split_like_the_nodes_in_them():
    model = """
    <ir_version: 10, opset_import: ["" : 21, "f" : 1]>
    g (float[seq, 4] x, float[4, 8] up, float[8, 4] down) => (float[seq, 4] y) {
        t = f.Block<slope = 0.5>(x, up, down)
        y = f.Block(t, up, down)
    }
    <domain: "f", opset_import: ["" : 21, "f" : 1]>
    Block<slope: float = 0.1>(x, up, down) => (y) {
        t = MatMul(x, up)
        u = f.Bend<by: float = @slope>(t)
        y = MatMul(u, down)
    }
    <domain: "f", opset_import: ["" : 21]>
    Bend<by>(x) => (y) {
        size = Shape(x)
        flat = Flatten<axis = 1>(x)
        t = LeakyRelu<alpha: float = @by>(flat)
        y = Reshape(t, size)
    }"""
    pins = {"x": "[_, _]", "up": "[_, a]", "down": "[a, _]", "t": "[_, _]", "y": "[_, _]"}
    assert serve(model, "a=2", pins, [{"seq": 1}, {"seq": 5}])["collectives"] == {"AllReduce": 2}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_calls_in_bodies(family):
    run_whole = {"pool": [1]}  # The seeds whose calls no rule covers.
    warned = [(seed, each) for seed in range(4) for each in bodies.check(family, seed) if "a scan cannot" not in each]
    assert [seed for seed, _ in warned] == run_whole.get(family, []), warned
