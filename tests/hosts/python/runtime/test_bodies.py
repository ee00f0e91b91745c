"""Collectives inside If and Loop, in programs that are written by hand."""

import json
import os

import numpy as np
import onnx
import onnxruntime
import pytest
from compare import compare
from harness import parse
from jobs import TOOL, call
from runner import graphs
from shardwright.runtime import RankFailure, Session

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.shardwright" : 1]>'
ALL_REDUCE = 'ai.shardwright.AllReduce<group = [0, 1], reduce = "sum">'

# SUM joins the products of weights that are split. The branches use the same names, and `state` hides an outer weight.
NESTED = """g (float[2, 8] x, int64 trips, bool[1] cached, float limit)
    => (float[2, 8] y, float[?, 2, 8] history, float[2, 8] z, float[2, 8] second) {
    early = Neg(x)
    pair = SequenceConstruct(x, early)
    y, history = Loop(trips, "", x) <body = step (int64[1] i, bool going, float[2, 8] state)
            => (bool more, float[2, 8] next, float[2, 8] row) <int64[1] one = {1}> {
        is_second = Equal(i, one)
        row = If(is_second) <
            then_branch = a () => (float[2, 8] t) { h = MatMul(state, up) p = MatMul(h, down) t = SUM(p) },
            else_branch = b () => (float[2, 8] t) {
                h = MatMul(early, own_up) r = Relu(h) p = MatMul(r, down) s = SUM(p) t = Add(s, state)
            }>
        next = Tanh(row)
        position = Cast<to = 1>(i)
        last = Squeeze(position)
        more = Less(last, limit)
    }>
    z, second = If(cached) <
        then_branch = c () => (float[2, 8] u, float[2, 8] v) <int64 place = {1}> {
            h = MatMul(y, up) p = MatMul(h, down) u = SUM(p) v = SequenceAt(pair, place)
        },
        else_branch = d () => (float[2, 8] u, float[2, 8] v) {
            u = If(cached) <then_branch = e () => (float[2, 8] k) { k = Neg(y) },
                            else_branch = f () => (float[2, 8] k) { k = Add(y, bias) }>
            v = Identity(state)
        }>
}"""
# The graph that holds each weight, its shape, and the axis on which it is split.
WEIGHTS = {
    "up": ("g", (8, 6), 1),
    "down": ("g", (6, 8), 0),
    "state": ("g", (2, 8), None),
    "own_up": ("b", (8, 6), 1),
    "bias": ("f", (8,), None),
}


def port(info):
    shape = [dim.dim_param or dim.dim_value or -1 for dim in info.type.tensor_type.shape.dim]
    return {"shape": shape, "layout": f"[{', '.join('_' * len(shape))}]"}


def write(folder, text, weights, **changes):
    """The whole model, and programs for two ranks whose weights are all external."""

    def model(rank):
        made = parse(HEADER + text.replace("SUM", "Identity" if rank is None else ALL_REDUCE))
        by_name, random = {graph.name: graph for graph in graphs(made.graph)}, np.random.default_rng(0)
        for name, (graph, shape, axis) in weights.items():
            whole = random.normal(size=shape).astype(np.float32)
            own = whole if None in (rank, axis) else np.split(whole, 2, axis)[rank]
            by_name[graph].initializer.append(onnx.numpy_helper.from_array(own, name))
        return made

    whole = model(None)
    onnx.save(whole, folder / "model.onnx")
    programs = ["rank0.onnx", "rank1.onnx"]
    for rank, name in enumerate(programs):
        onnx.save(model(rank), folder / name, save_as_external_data=True, location=f"{name}.data", size_threshold=0)
    manifest = {"format": "shardwright.programs", "version": 1, "mesh": {"tp": 2}, "programs": programs}
    manifest["inputs"] = {info.name: port(info) for info in whole.graph.input}
    manifest["outputs"] = {info.name: port(info) for info in whole.graph.output}
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))
    return folder


def feeds(trips, cached, limit=9):
    x = np.random.default_rng(1).normal(size=(2, 8)).astype(np.float32)
    return {"x": x, "trips": np.array(trips), "cached": np.array([cached]), "limit": np.array(limit, np.float32)}


def test_nested_bodies_give_the_whole_models_values(tmp_path):
    whole = onnxruntime.InferenceSession(write(tmp_path, NESTED, WEIGHTS) / "model.onnx")
    with Session(tmp_path) as session:
        for inputs in (feeds(0, False), feeds(3, True), feeds(1, False), feeds(9, True, limit=3), feeds(0, True)):
            for got, want in zip(session.run(inputs).values(), whole.run(None, inputs), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)
        profile = session.profile(feeds(1, True), calls=1)
    assert [row.measured > 0 for row in profile.collectives] == [False, True, True]


def test_the_command_checks_them(tmp_path):
    np.savez(write(tmp_path, NESTED, WEIGHTS) / "in.npz", **feeds(2, True))
    done = call([TOOL, "run", tmp_path, "--inputs", tmp_path / "in.npz", "--check", tmp_path / "model.onnx"])
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" matches ") == 4


@pytest.mark.parametrize(("trips", "cached", "sums"), [(0, False, 0), (3, False, 3), (3, True, 4)])
def test_the_tests_runner_counts_what_ran(tmp_path, trips, cached, sums):
    write(
        tmp_path, NESTED.replace("Identity(state)", "Identity(x)"), {k: v for k, v in WEIGHTS.items() if k != "state"}
    )
    result = compare(tmp_path / "model.onnx", tmp_path, feeds(trips, cached), {})
    assert result.received_bytes == sums * 64
    assert result.devices[0].weight_bytes == 4 * (3 * 24 + 8) + 2 * 8


def test_the_tests_runner_counts_a_body_in_the_peak(tmp_path):
    text = """g (float[2, 8] x, bool go) => (float[2, 8] y) {
        y = If(go) <then_branch = a () => (float[2, 8] t) { h = MatMul(x, up) p = MatMul(h, down) t = SUM(p) },
                    else_branch = b () => (float[2, 8] e) { e = Neg(x) }>
    }"""
    write(tmp_path, text, {"up": ("g", (8, 200), 1), "down": ("a", (200, 8), 0)})
    device = compare(tmp_path / "model.onnx", tmp_path, {"go": np.array(True)}, {}).devices[0]
    assert device.peak_bytes - device.weight_bytes == 1 + 3 * 64 + 800  # go; x, y and p; h


# As optimum merges a decoder: the first branch fills `cross`, and the other gives a tensor of no rows for it.
MERGED = """g (float[batch, 8] x, bool cached, float[batch, past] past, float[batch, 8] cross)
    => (float[batch, 8] y, float[batch, ?] present, float[?, 8] new_cross) {
    y, present, new_cross = If(cached) <
        then_branch = a () => (float[batch, 8] t, float[batch, ?] longer, float[0, 8] none) <float[0, 8] none = {}> {
            h = MatMul(cross, up) p = MatMul(h, down) t = SUM(p) longer = Concat<axis = 1>(past, x)
        },
        else_branch = b () => (float[batch, 8] e, float[batch, 8] x, float[batch, 8] e) { e = Neg(x) }>
}"""
MERGED_WEIGHTS = {"up": ("a", (8, 6), 1), "down": ("a", (6, 8), 0)}


def test_a_merged_decoder_keeps_its_caches(tmp_path):
    write(tmp_path, MERGED, MERGED_WEIGHTS, carry={"present": "past", "new_cross": "cross"})
    up, down = map(onnx.numpy_helper.to_array, [*graphs(onnx.load(tmp_path / "model.onnx").graph)][1].initializer[1:])
    tokens = np.random.default_rng(1).normal(size=(3, 1, 8)).astype(np.float32)
    with Session(tmp_path) as session:
        calls = [session.run({"x": x, "cached": at > 0}, session.outputs) for at, x in enumerate(tokens)]
    np.testing.assert_allclose(calls[2]["y"], -tokens[0] @ up @ down, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(calls[2]["present"], tokens.reshape(1, 24))
    assert calls[2]["new_cross"].shape == (0, 8)


def test_a_branch_is_loaded_when_it_first_runs_and_never_from_other_weights(tmp_path):
    write(tmp_path, MERGED, MERGED_WEIGHTS, carry={"present": "past", "new_cross": "cross"})
    x = np.ones((1, 8), np.float32)
    with Session(tmp_path) as session:
        os.replace(tmp_path / "rank0.onnx.data", tmp_path / "rank1.onnx.data")
        np.testing.assert_array_equal(session.run({"x": x, "cached": False})["y"], -x)
        with pytest.raises(RankFailure, match=r"onnx\.data has changed since its program was loaded"):
            session.run({"x": x, "cached": True})


def test_ranks_that_disagree_on_a_condition_stop(tmp_path):
    text = """g (float[2] x, bool[1] go) => (float[2] y) {
        y = If(go) <then_branch = a () => (float[2] t) { t = SUM(x) },
                    else_branch = b () => (float[2] e) { n = Neg(x) e = SUM(n) }>
    }"""
    inputs = {"x": {"shape": [2], "layout": "[_]"}, "go": {"shape": [2], "layout": "[tp]"}}
    write(tmp_path, text, {}, inputs=inputs)
    with Session(tmp_path) as session, pytest.raises(RankFailure, match=r"disagree on the condition of the If .* 'y'"):
        session.run({"x": [1, 2], "go": [True, False]})
