"""Collectives inside If and Loop, and the weights that they let be split."""

import json

import numpy as np
import onnx
import pytest
import runner
from harness import Refused, parse, shard, shardwright
from lengths import serve
from onnx import numpy_helper
from shardwright.runtime import Session

# Arithmetic is dear, and a collective costs its bytes.
CLUSTER = {"device": {"flops": 1e6, "bandwidth": 1e18}, "links": {"default": {"bandwidth": 1e6, "latency": 0}}}
MLP = {"up": [32, 128], "down": [128, 32]}
MLP_BYTES, ROW_BYTES = 2 * 4 * 32 * 128, 4 * 32
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def weighted(text, weights=MLP, inside=None):
    """The weights go to the graph of that name, or else to the top."""
    model = parse(text)
    [graph] = [each for each in runner.graphs(model.graph) if each.name == (inside or model.graph.name)]
    graph.initializer.extend(numpy_helper.from_array(floats(*shape) / 6, name) for name, shape in weights.items())
    return model


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "cluster.yaml").write_text(json.dumps(CLUSTER))
    return "--cluster", tmp_path / "cluster.yaml"


BRANCH = """
g (bool c, float[rows, 32] x) => (float[rows, 32] y) {
    y = If(c) <
        then_branch = a () => (float[rows, 32] out) { h = MatMul(x, up)  r = Relu(h)  out = MatMul(r, down) },
        else_branch = b () => (float[rows, 32] out) { h = MatMul(x, up)  r = Tanh(h)  out = MatMul(r, down) }>
}"""
BOTH_WAYS = [{"c": np.array(rows == 3), "x": floats(rows, 32)} for rows in (1, 3)]
WHOLE = {"x": "[_, _]", "y": "[_, _]"}


def test_weights_that_both_branches_read_are_split_and_stored_once():
    limit = int(0.6 * MLP_BYTES)
    runs = [{"rows": 1}, {"rows": 3}]
    summary = serve(weighted(BRANCH), "a=2", WHOLE, runs, "--memory", limit, feeds=BOTH_WAYS)
    assert (summary["collectives"], summary["warnings"]) == ({"AllReduce": 2}, [])
    assert (summary["received_bytes"], summary["received"]) == (ROW_BYTES, [ROW_BYTES, 3 * ROW_BYTES])
    assert MLP_BYTES / 2 <= summary["weight_bytes"] < summary["peak_bytes"] <= limit


def test_a_limit_that_no_plan_meets_is_refused_as_such():
    with pytest.raises(Refused, match="no plan was found that fits"):
        serve(weighted(BRANCH), "a=2,b=2", WHOLE, [{"rows": 4}], "--memory", 100)


def loop(step, trips="three", state="[1, 32]", going="on = Identity(go)", inputs=""):
    return f"""
    g (float[1, 32] x{inputs}) => (float{state} y, float[?, 1, 128] z) <int64 three = {{3}}, bool yes = {{1}}> {{
        y, z = Loop({trips}, yes, x) <body = step (int64 i, bool go, float{state} h)
            => (bool on, float{state} next, float[1, 128] bent) {{ {step} {going} }}>
    }}"""


LAYER = "wide = MatMul(h, up)  bent = Tanh(wide)  d = MatMul(bent, down)  next = Add(d, h)"


@pytest.mark.parametrize("inside", [None, "step"])
@pytest.mark.parametrize("mesh", ["a=2", "a=3", "a=2,b=2"])
def test_a_loop_of_known_trips_moves_and_holds_what_the_plan_says(cluster, mesh, inside):
    summary = shard(weighted(loop(LAYER), inside=inside), mesh, WHOLE, *cluster)
    assert summary["measured"]["weight_bytes"] < 0.55 * MLP_BYTES
    assert summary["peak_bytes"] == pytest.approx(summary["measured"]["peak_bytes"], abs=2 * ROW_BYTES)
    assert summary["outputs"]["z"] != "[_, _, _]"


def test_an_unknown_trip_count_is_costed_at_16():
    model = weighted(loop(LAYER, "n", inputs=", int64 n"))
    feeds = [{"x": floats(1, 32), "n": np.array(trips)} for trips in (0, 2)]
    summary = serve(model, "a=2", WHOLE | {"h": "[_, _]", "bent": "[_, _]"}, [{}], cluster=CLUSTER, feeds=feeds)
    assert summary["received"] == [0, summary["received_bytes"] / 8]
    assert summary["received_bytes"] > 0


def test_ranks_share_a_condition_that_comes_from_split_data():
    going = "top = ReduceMax<keepdims = 0>(wide)  most = Constant<value_float = 9.>()  on = Less(top, most)"
    model = weighted(loop(LAYER, "", going=going))
    feeds = [{"x": scale * np.ones((1, 32), np.float32)} for scale in (0.1, 50)]
    long, short = serve(model, "a=2", {"wide": "[_, a]"}, [{}], cluster=CLUSTER, feeds=feeds)["received"]
    assert long > 2 * short > 0


def test_what_a_loop_only_reads_moves_once_before_it():
    text = loop(LAYER.replace("Add(d, h)", "MatMul(d, mix)"), inputs=", float[32, 32] mix")
    pins = {"x": "[_, _]", "mix": "[a, _]", "up": "[_, _]", "down": "[_, _]", "next": "[_, _]", "d": "[_, _]"}
    few = shard(weighted(text), "a=2", pins)
    many = shard(weighted(text.replace("{3}", "{100}")), "a=2", pins)
    assert (few["collectives"], many["collectives"]) == ({"AllReduce": 3}, {"AllGather": 1})


GROWING = """
g (float[rows, 32] x, int64 n) => (float[?, 32] y) {
    y = Loop(n, , x) <body = step (int64 i, bool go, float[?, 32] h) => (bool on, float[?, 32] next) {
        on = Identity(go)
        wide = MatMul(h, up)
        d = MatMul(wide, down)
        size = Shape(h)
        same = Reshape(d, size)
        next = Concat<axis = 0>(same, x)
    }>
}"""


@pytest.mark.parametrize("runs", [[{"rows": 1}], [{"rows": 1}, {"rows": 3}]])
def test_a_state_that_grows_keeps_its_weights_split(runs):
    feeds = [{"x": floats(run["rows"], 32), "n": np.array(trips)} for run in runs for trips in (0, 3)]
    summary = serve(weighted(GROWING), "a=2", {}, runs, cluster=CLUSTER, feeds=feeds)
    assert summary["weight_bytes"] < 0.55 * MLP_BYTES
    assert summary["warnings"] == []


NESTED = """
g (float[1, 32] x, bool[2] ways) => (float[1, 32] y, float[2, 1, 32] z) <int64 two = {2}, int64 three = {3}> {
    y, z = Loop(two, , x) <body = outer (int64 i, bool go, float[1, 32] h)
        => (bool on, float[1, 32] t, float[1, 32] u) {
        on = Identity(go)
        way = Gather(ways, i)
        t, u = If(way) <
            then_branch = a () => (float[1, 32] p, float[1, 32] k) <float[1, 32] k = {KS}> {
                p = Loop(three, , h) <body = inner (int64 j, bool going, float[1, 32] s)
                    => (bool more, float[1, 32] next) {
                    more = Identity(going)
                    wide = MatMul(s, up)
                    bent = Tanh(wide)
                    next = MatMul(bent, down)
                }>
            },
            else_branch = b () => (float[1, 32] q, float[1, 32] r) {
                q = If(way) <then_branch = c () => (float[1, 32] k) { k = Abs(h) },
                             else_branch = d () => (float[1, 32] k) { k = Neg(h) }>
                r = Identity(x)
            }>
    }>
}""".replace("KS", ", ".join(["0.5"] * 32))


def test_bodies_nest_and_a_small_one_stays_as_it_is():
    feeds = [{"x": floats(1, 32), "ways": np.array(ways)} for ways in ([True, False], [False, False], [True, True])]
    summary = serve(weighted(NESTED), "a=2", WHOLE | {"s": "[_, _]", "h": "[_, _]"}, [{}], cluster=CLUSTER, feeds=feeds)
    assert summary["weight_bytes"] < 0.55 * MLP_BYTES
    assert summary["received_bytes"] == pytest.approx(summary["received"][0], rel=0.3)
    assert summary["received"][1] < summary["received"][0] < summary["received"][2]


@pytest.mark.parametrize("condition", [0, 1])
def test_a_known_condition_leaves_only_its_branch_and_that_is_split(cluster, condition):
    text = BRANCH.replace("bool c, ", "").replace("rows", "1").replace(" y) {", f" y) <bool c = {{{condition}}}> {{")
    summary = shard(weighted(text), "a=2", WHOLE, *cluster)
    assert (summary["collectives"], summary["weight_bytes"]) == ({"AllReduce": 1}, MLP_BYTES // 2)


def test_a_pin_reaches_into_bodies_however_small(tmp_path):
    model = weighted(BRANCH.replace("32", "4").replace("rows", "1"), {"up": [4, 6], "down": [6, 4]})
    feeds = [{"c": np.array(way), "x": floats(1, 4)} for way in (True, False)]
    assert serve(model, "a=2", WHOLE | {"r": "[_, a]"}, [{}], feeds=feeds)["received"] == [12, 12]
    assert serve(model, "a=2", WHOLE | {"r@else": "[_, a]"}, [{}], feeds=feeds)["received"] == [0, 12]
    onnx.save(model, tmp_path / "model.onnx")
    names = {each["name"] for each in json.loads(shardwright("tensors", tmp_path / "model.onnx", "--json"))}
    assert names == {"c", "x", "y", "up", "down"} | {f"{a}@{b}" for a in ("h", "r", "out") for b in ("then", "else")}


def test_a_plan_file_gives_the_same_programs_and_is_explained(tmp_path, cluster):
    model, plan = tmp_path / "model.onnx", tmp_path / "plan.json"
    onnx.save(weighted(NESTED), model)
    shardwright("plan", model, "--mesh", "a=2", *cluster, "--pin", "s=[_, _]", "-o", plan, "--emit", tmp_path / "one")
    shardwright("plan", model, "--from", plan, "--emit", tmp_path / "two", "--report", tmp_path / "report.html")
    assert (tmp_path / "one/rank1.onnx").read_bytes() == (tmp_path / "two/rank1.onnx").read_bytes()
    [collective] = json.loads(shardwright("explain", plan, "next", "--json"))["collectives"]
    assert (collective["tensor"], collective["traffic"][0]["count"]) == ("next", 2 * 3)


def test_a_stage_takes_a_loop_entire(tmp_path):
    text = loop(LAYER).replace("y, z = Loop(three, yes, x)", "a = MatMul(x, first)  b, z = Loop(three, yes, a)")
    text = text.replace("}>\n", "}>  y = MatMul(b, last)\n")
    model = weighted(text, MLP | {"first": [32, 32], "last": [32, 32]})
    onnx.save(model, tmp_path / "model.onnx")
    shardwright("plan", tmp_path / "model.onnx", "--recipe", "pp=2,tp=2", "--emit", tmp_path / "out")
    feeds = {"x": floats(1, 32)}
    with Session(tmp_path / "out") as session:
        np.testing.assert_allclose(session.run(feeds)["y"], runner.run([model], [feeds])[0].values["y"], atol=1e-4)


SCAN = """
g (float[1, 32] x, float[3] steps) => (float[1, 32] y) {
    y = Scan(x, steps) <num_scan_inputs = 1, body = b (float[1, 32] h, float s) => (float[1, 32] next) {
        wide = MatMul(h, up)
        next = MatMul(wide, down)
    }>
}"""
RANKS_DIFFER = BRANCH.replace("rows", "1").replace("(float[1, 32] out) { h = MatMul(x, up)  r = Tanh(h)", "OTHER")
RANKS_DIFFER = RANKS_DIFFER.replace("OTHER", "(float[32] out) { h = MatMul(x, up)  r = Squeeze(h)")


@pytest.mark.parametrize(
    ("text", "extra", "node", "why"),
    [
        (SCAN, [], "Scan", "a scan cannot hold a collective"),
        (loop(LAYER), ["--train"], "Loop", "a backward pass is not planned"),
        (RANKS_DIFFER, [], "If", "depending on the way taken"),
    ],
)
def test_what_cannot_be_planned_inside_runs_as_written_with_a_warning(text, extra, node, why):
    summary = shard(weighted(text), "a=2", {}, *extra, feeds={"c": np.array(True)} if node == "If" else {})
    assert any(f"the bodies of onnx.{node} computing 'y'" in each and why in each for each in summary["warnings"])


def test_a_branch_checks_its_own_lengths_only():
    text = BRANCH.replace("float[rows, 32] x", "float[rows, 32] x, float[kept, 32] past")
    text = text.replace(
        "h = MatMul(x, up)  r = Relu", "size = Shape(x)  all = Reshape(past, size)  h = MatMul(all, up)  r = Relu"
    )
    feeds = [{"c": np.array(kept == 2), "x": floats(2, 32), "past": floats(kept, 32)} for kept in (2, 0)]
    runs = [{"rows": 2, "kept": 2}, {"rows": 3, "kept": 0}]
    summary = serve(weighted(text), "a=2", {}, runs, cluster=CLUSTER, feeds=feeds)
    assert summary["warnings"] == []


def heads(name, source, weight):
    return f"""
        {name}_flat = MatMul({source}, {weight})
        {name}_size = Shape<end = 2>({source})
        {name}_shape = Concat<axis = 0>({name}_size, by_head)
        {name}_cut = Reshape({name}_flat, {name}_shape)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}_cut)"""


def attention(name, source, memory):
    return f"""
        {heads(f"{name}_q", source, f"{name}_in")}
        {name}_keys = Transpose<perm = [0, 1, 3, 2]>({memory})
        {name}_scores = MatMul({name}_q, {name}_keys)
        {name}_odds = Softmax({name}_scores)
        {name}_mixed = MatMul({name}_odds, {memory})
        {name}_rows = Transpose<perm = [0, 2, 1, 3]>({name}_mixed)
        {name}_size = Shape({source})
        {name}_joined = Reshape({name}_rows, {name}_size)
        {name}_made = MatMul({name}_joined, {name}_out)
        {name} = Add({name}_made, {source})"""


def decoder(own_cache, cross_cache, cross):
    return f"""
        x = Gather(table, ids)
        {heads("new", "x", "self_kv")}
        {own_cache}
        {attention("self", "x", "own")}
        {cross_cache}
        {attention("cross", "self", cross)}
        scores = MatMul(cross, head)"""


# As optimum merges them: the first call fills both caches, and later ones give a tensor of no rows for the encoder's.
CACHE = "float[?, 4, ?, 8]"
MERGED = f"""
g (int64[batch, seq] ids, float[batch, source, 32] encoded, float[batch, 4, past, 8] past_own,
   float[batch, 4, source, 8] past_other, bool[1] use_cache)
    => (float[batch, seq, 50] logits, float[batch, 4, total, 8] present_own, float[batch, 4, source, 8] present_other)
    <int64[2] by_head = {{4, 8}}> {{
    logits, present_own, present_other = If(use_cache) <
        then_branch = a () => (float[?, ?, 50] scores, {CACHE} own, {CACHE} other) <float[0, 4, 1, 8] other = {{}}> {{
            {decoder("own = Concat<axis = 2>(past_own, new)", "", "past_other")}
        }},
        else_branch = b () => (float[?, ?, 50] scores, {CACHE} own, {CACHE} other) {{
            {decoder("own = Identity(new)", heads("other", "encoded", "cross_kv"), "other")}
        }}>
}}"""


def test_a_merged_decoder_generates_with_weights_and_caches_split(tmp_path, cluster):
    squares = {f"{kind}_{part}": [32, 32] for kind in ("self", "cross") for part in ("in", "kv", "out")}
    model = weighted(MERGED, squares | {"table": [50, 32], "head": [32, 50]})
    onnx.save(model, tmp_path / "model.onnx")
    lengths = ["--dim", "batch=1,seq=1,source=9,past=9", "--dynamic", "batch,seq,source,past"]
    options = [
        *lengths,
        *cluster,
        "--carry",
        "present*=past*",
        "--memory",
        "25kB",
        "--emit",
        tmp_path / "out",
        "--json",
    ]
    summary = json.loads(shardwright("plan", tmp_path / "model.onnx", "--mesh", "a=2", *options))
    ports = summary["inputs"] | summary["outputs"]
    assert {ports[name] for name in ports if name.startswith("p")} == {"[_, a, _, _]"}
    assert summary["warnings"] == []

    ids, encoded = np.array([[1, 2, 3], [4, 5, 6]]), floats(2, 5, 32)
    caches = dict.fromkeys(["past_own", "past_other"], floats(2, 4, 0, 8))
    with Session(tmp_path / "out") as session:
        for step in range(4):
            feeds = {"ids": ids, "encoded": encoded, "use_cache": np.array([step > 0])}
            whole = runner.run([model], [feeds | caches])[0].values
            given = feeds if step else feeds | caches  # At first the encoder's cache is shorter than its output.
            np.testing.assert_allclose(session.run(given)["logits"], whole["logits"], atol=1e-4)
            caches |= {f"past_{name}": whole[f"present_{name}"] for name in ("own", "other")[: 1 if step else 2]}
            ids = whole["logits"][:, -1:].argmax(-1)


def test_a_dynamic_batch_stays_split_through_bodies():
    pins = {"x": "[a, _]", "y": "[a, _]", "up": "[_, _]", "down": "[_, _]"}
    feeds = [{"c": np.array(rows > 1), "x": floats(rows, 32)} for rows in (4, 1, 3)]
    summary = serve(weighted(BRANCH), "a=2", pins, [{"rows": 4}, {"rows": 1}], feeds=feeds)
    assert max(summary["received"]) < ROW_BYTES
