"""Dynamic dimensions that are split, lengths that depend on the data, and rules' conditions on sizes."""

import json

import numpy as np
import onnx
import pytest
from calls import KERNEL_ERRORS, SLOW_DEVICE
from harness import Refused, parse, shardwright
from lengths import serve
from test_dynamic import CARRY, attention, steps, with_weights

ROWS = [{"n": n} for n in (8, 5, 1, 0)]


@pytest.mark.parametrize("opset", [9, 13, 21])
def test_data_parallelism_sends_only_the_batch_size(opset):
    text = """
    g (float[n, seq, 4] x) => (float[n, seq, 4] y) <int64[2] rows = {-1, 4}> {
        flat = Reshape(x, rows)
        h = Gemm(flat, w, bias)
        size = Shape(x)
        y = Reshape(h, size)
    }"""
    runs = [{"n": n, "seq": seq} for n, seq in [(6, 2), (7, 3), (1, 4), (2, 1)]]
    summary = serve(with_weights(text, opset, w=[4, 4], bias=[4]), "a=3", {"x": "[a, _, _]"}, runs)
    assert summary["outputs"]["y"] == "[a, _, _]"
    assert summary["received"] == pytest.approx([summary["received_bytes"]] * 4) == [2 * 8 * 2 / 3] * 4
    assert summary["manifest"]["version"] == 3


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("[a, _]", "[_, a]"),
        ("[_, a]", "[a, _]"),
        ("[a*b, _]", "[a, b]"),
        ("[a*b, _]", "[b*a, _]"),
        ("[_, _] sum(a, b)", "[b*a, _]"),
        ("[a, _] sum(b)", "[a*b, _]"),
        ("[a, 2*b]", "[_, _]"),
    ],
)
def test_a_length_is_moved_at_every_size(first, second):
    model = "g (float[n, 12] x) => (float[n, 12] y) { y = Identity(x) }"
    serve(model, "a=2,b=3", {"x": first, "y": second}, [{"n": 6}, {"n": 13}, {"n": 1}, {"n": 0}])


@pytest.mark.parametrize(
    ("first", "second"), [("[_, a, _]", "[a, _, _]"), ("[_, b, a]", "[_, a*b, _]"), ("[a, _, _]", "[_, a, _]")]
)
def test_a_move_does_not_rest_on_shards_that_are_empty_at_the_typical_length(first, second):
    model = "g (float[n, 1, 2] x) => (float[n, 1, 2] y) { y = Identity(x) }"
    serve(model, "a=4,b=2", {"x": first, "y": second}, [{"n": 1}, {"n": 9}])


def test_an_empty_shard_calls_no_kernel_and_counts_for_nothing():
    model = """
    g (float[n, 4] x) => (float[n, 2] top, int64[n, 2] which, float[1, 4] mean, float[1, 4] most, int64[1, 4] row)
    <int64[1] rows = {0}, int64[1] k = {2}> {
        top, which = TopK(x, k)
        mean = ReduceMean(x, rows)
        most = ReduceMax(x, rows)
        row = ArgMax<axis = 0>(x)
    }"""
    summary = serve(model, "a=4", {"x": "[a, _]"}, [{"n": 64}, {"n": 5}, {"n": 1}])
    assert summary["outputs"]["top"] == "[a, _]"
    assert len(set(summary["received"])) == 1, "rows move"


def test_a_mean_of_no_integers_divides_by_no_zero():
    model = "g (int64[6, n] x) => (int64[1, 1] y) { y = ReduceMean(x) }"
    summary = serve(model, "a=3", {"x": "[a, _]"}, ROWS)
    assert set(summary["collectives"]) == {"AllReduce"}


def test_positions_are_global_in_a_split_sequence():
    model = """
    g (float[n] x) => (float[n] y) <int64 zero = {0}, int64 one = {1}> {
        count = Size(x)
        places = Range(zero, count, one)
        real = Cast<to = 1>(places)
        y = Add(x, real)
    }"""
    assert serve(model, "a=3", {"x": "[a]", "places": "[a]"}, ROWS)["collectives"] == {"AllReduce": 1}


def test_a_batch_and_heads_are_both_split_through_merged_dimensions():
    pins = {"x": "[dp, _, _]", "w": "[_, tp]", "out": "[tp, _]", "y": "[dp, _, _]"}
    summary = serve(attention(), "dp=2,tp=2", pins, steps((4, 1, 6), (3, 5, 0), (1, 2, 3)), *CARRY)
    assert summary["collectives"] == {"AllReduce": 2}
    assert summary["inputs"]["past_k"] == "[dp, tp, _, _]"


def test_a_batch_stays_split_through_a_stride_over_a_dynamic_size():
    text = "g (float[n, 2, h] x) => (float[n, 3, ?] y) { y = Conv<strides = [3], pads = [1, 1]>(x, w) }"
    runs = [{"n": 4, "h": 9}, {"n": 1, "h": 11}, {"n": 3, "h": 1}]
    assert serve(with_weights(text, w=[3, 2, 3]), "a=2", {"x": "[a, _, _]"}, runs)["outputs"]["y"] == "[a, _, _]"


def test_a_merged_dimension_is_moved_at_length_0_before_opset_14():
    text = """
    g (float[4, n, m] x) => (float[?, m] y) { flat = Flatten<axis = 2>(x) y = Relu(flat) }"""
    runs = [{"n": 3, "m": 3}, {"n": 0, "m": 2}, {"n": 2, "m": 0}]
    serve(parse(text, 13), "a=2", {"x": "[2*a, _, _]", "flat": "[2*a, _]", "y": "[_, _]"}, runs)


def test_the_other_dimensions_split_after_a_length_that_depends_on_the_data():
    text = """
    g (float[1, 8, 12] x, int64[1] frames) => (float[1, 8, ?] y) <int64[1] zero = {0}, int64[1] axis = {2}> {
        cut = Slice(x, zero, frames, axis)
        y = Conv<pads = [1, 1]>(cut, w)
    }"""
    x = np.random.default_rng(0).normal(size=(1, 8, 12)).astype(np.float32)
    feeds = [{"x": x, "frames": np.array([frames])} for frames in (7, 1, -2, 99)]
    arguments = (with_weights(text, w=[8, 8, 3]), "a=2", {"x": "[_, _, _]", "w": "[a, _, _]"}, [{}])
    summary = serve(*arguments, feeds=feeds)
    assert (summary["received"], summary["outputs"]["y"]) == ([0] * 4, "[_, a, _]")
    assert summary["manifest"]["outputs"]["y"]["shape"] == [1, 8, -1]
    assert summary["lengths"] == {"cut.2": {"typical": 32, "longest": 32, "from": "data"}}
    assert serve(*arguments, "--dynamic", "cut.2=5..500", feeds=feeds[:1])["peak_bytes"] > 500 * 12 * 4


def test_lengths_that_depend_on_the_data_may_differ_or_be_broadcast():
    model = """
    g (bool[4] a, bool[4] b) => (int64[1, ?] y) { i = NonZero(a) j = NonZero(b) y = Add(i, j) }"""
    masks = [([1, 0, 1, 1], [0, 1, 0, 0]), ([1, 1, 0, 0], [0, 0, 1, 1]), ([0, 0, 0, 1], [0, 0, 0, 0])]
    feeds = [{"a": np.array(a, bool), "b": np.array(b, bool)} for a, b in masks]
    serve(model, "a=2", {}, [{}], cluster=SLOW_DEVICE, feeds=feeds)


def test_an_operator_without_a_rule_needs_no_shape():
    model = """
    <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
    g (float[n, 4] x) => (float[?] y) <int64[1] flat = {-1}> {
        signs = ai.onnx.ml.Binarizer(x)
        row = Reshape(signs, flat)
        y = Neg(row)
    }"""
    summary = serve(model, "a=2", {"x": "[_, a]", "y": "[a]"}, ROWS[:3])
    assert summary["without_rule"] == ["ai.onnx.ml.Binarizer"]
    assert any("gives no shape" in warning for warning in summary["warnings"])


SOFTMAX = "g (float[n, 8] x) => (float[n, 8] y) { y = Softmax(x) }"


@pytest.mark.parametrize(
    "keys",
    [
        {"whole": ["c if x.shape[0] > 128"]},
        {"covers": "x.shape[0] > 128", "whole": ["c"]},
        {"whole": ["c"], "steps": {"c": "exp(x) / sum(exp(x), c) if 128 < size(r) < 999999 else x"}},
    ],
)
def test_a_rules_condition_on_a_size_is_a_guard(tmp_path, keys):
    rules = tmp_path / "rules.yaml"
    rules.write_text(json.dumps([{"ops": ["onnx.Softmax"], "in": {"x": "r c"}, "out": "r c"} | keys]))
    pins = {"x": "[_, a]", "y": "[_, a]"}
    serve(SOFTMAX, "a=2", pins, [{"n": 512}, {"n": 129}], "--rules", rules)
    with pytest.raises(KERNEL_ERRORS, match="the plan needs n > 128"):
        serve(SOFTMAX, "a=2", pins, [{"n": 512}, {"n": 128}], "--rules", rules)


@pytest.mark.parametrize(("shape", "splits"), [("8", False), ("4, 8", True), ("2, 2, 2, 8", False)])
def test_comparisons_chain(tmp_path, shape, splits):
    rules = tmp_path / "rules.yaml"
    rules.write_text("- {ops: [onnx.Relu], in: {x: B}, out: B, covers: 1 < x.rank < 3}")
    model = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"
    assert (serve(model, "a=2", {}, [{}], "--rules", rules)["warnings"] == []) == splits


def summary_of(folder, *arguments):
    onnx.save(attention(), folder / "model.onnx")
    return json.loads(shardwright("plan", folder / "model.onnx", "--mesh", "tp=2", "--json", *CARRY, *arguments))


@pytest.mark.parametrize(("extra", "origin"), [((), "derived"), (("--dim", "total=past+seq"), "given")])
def test_a_length_that_is_a_sum_is_derived(tmp_path, extra, origin):
    summary = summary_of(tmp_path, "--dim", "batch=2", "--dynamic", "seq=1..8,past=4..100", *extra)
    assert summary["lengths"]["total"] == {"typical": 5, "longest": 108, "from": origin}
    with pytest.raises(Refused, match="has no value"):
        summary_of(tmp_path, "--dynamic", "seq=1,past=4,total=5")


def test_memory_holds_at_the_longest_lengths_and_time_is_that_of_the_typical(tmp_path):
    def planned(past, *extra):
        return summary_of(tmp_path, "--dim", "batch=1,seq=1", "--dynamic", f"past={past}", *extra)

    whole = ("--pin", "past_k=[_, _, _, _]")
    short, ranged, long = (planned(past, *whole) for past in ("4", "4..4000", "4000"))
    assert ranged["seconds"] == short["seconds"]
    assert ranged["peak_bytes"] == pytest.approx(long["peak_bytes"], rel=0.01)
    limit = int(0.6 * long["peak_bytes"])
    tight = planned("4..4000", "--memory", limit, "-o", tmp_path / "plan.json")
    assert tight["peak_bytes"] <= limit
    assert tight["inputs"]["past_k"] == "[_, tp, _, _]"
    again = shardwright("plan", tmp_path / "model.onnx", "--from", tmp_path / "plan.json", "--json")
    assert json.loads(again)["peak_bytes"] == tight["peak_bytes"]
