"""One set of programs for every length, and tensors that are carried from one call to the next."""

import json

import lengths
import numpy as np
import onnx
import pytest
from calls import FAMILIES, KERNEL_ERRORS, SLOW_DEVICE
from harness import Refused, parse, shardwright
from lengths import serve
from onnx import numpy_helper


def with_weights(text, opset=21, **shapes):
    model, random = parse(text, opset), np.random.default_rng(1)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, shape).astype(np.float32), name))
    return model


def attention(heads=4, opset=21):
    """With a cache, as exporters write it: shapes are computed, and K is transposed with batch and heads merged."""
    text = f"""
    g (float[batch, seq, 8] x, float[seq, total] mask, float[batch, {heads}, past, 2] past_k)
        => (float[batch, seq, 8] y, float[batch, {heads}, keys, 2] present_k)
    <int64[1] any = {{-1}}, int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}> {{
        size = Shape(x)
        front = Slice(size, zero, two)
        by_head = Concat<axis = 0>(front, any, two)
        projected = MatMul(x, w)
        parted = Reshape(projected, by_head)
        q = Transpose<perm = [0, 2, 1, 3]>(parted)
        present_k = Concat<axis = 2>(past_k, q)
        cached = Shape(past_k)
        before = Gather(cached, two)
        now = Gather(size, one)
        keys = Add(now, before)
        flat = Concat<axis = 0>(any, keys, two)
        merged = Reshape(present_k, flat)
        turned = Transpose<perm = [0, 2, 1]>(merged)
        whole = Shape(present_k)
        outer = Slice(whole, zero, two)
        back = Concat<axis = 0>(outer, two, keys)
        k = Reshape(turned, back)
        scores = MatMul(q, k)
        masked = Add(scores, mask)
        weights = Softmax<axis = 3>(masked)
        mixed = MatMul(weights, present_k)
        ordered = Transpose<perm = [0, 2, 1, 3]>(mixed)
        joined_size = Concat<axis = 0>(front, any)
        joined = Reshape(ordered, joined_size)
        y = MatMul(joined, out)
    }}"""
    model = with_weights(text, opset, w=[8, 2 * heads], out=[2 * heads, 8])
    model.graph.output[1].type.tensor_type.shape.dim[2].dim_param = "past + seq"
    return model


def steps(*triples):
    return [{"batch": batch, "seq": seq, "past": past, "total": past + seq} for batch, seq, past in triples]


MEGATRON = {"x": "[_, _, _]", "w": "[_, tp]", "out": "[tp, _]", "y": "[_, _, _]"}
CARRY = ("--carry", "present*=past*")


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("typical", [(2, 1, 6), (1, 1, 1), (2, 3, 0), (1, 4, 4), (2, 2, 2)])
def test_attention_keeps_its_heads_split_whatever_length_is_costed(typical, opset):
    runs = steps(typical, (3, 5, 0), (1, 1, 9), (2, 4, 3))
    summary = serve(attention(opset=opset), "tp=2", MEGATRON, runs, *CARRY)
    assert summary["collectives"] == {"AllReduce": 1}
    assert summary["received"] == [run["batch"] * run["seq"] * 8 * 4 for run in runs]
    assert summary["received_bytes"] == summary["received"][0]
    assert summary["warnings"] == []
    manifest = summary["manifest"]
    assert manifest["carry"] == {"present_k": "past_k"}
    assert manifest["inputs"]["past_k"] == {"shape": ["batch", 4, "past", 2], "layout": "[_, tp, _, _]"}
    assert manifest["outputs"]["present_k"] == {"shape": ["batch", 4, "past + seq", 2], "layout": "[_, tp, _, _]"}


def test_a_rank_without_heads_keeps_an_empty_cache_of_the_right_length():
    summary = serve(
        attention(heads=3), "tp=4", {"past_k": "[_, tp, _, _]"}, steps((2, 1, 64), (2, 5, 0), (1, 2, 3)), *CARRY
    )
    assert summary["outputs"]["present_k"] == "[_, tp, _, _]"
    assert summary["received"][0] < 2 * 64 * 2 * 4, "the cache moves"


def test_a_fixed_batch_is_split_beside_dynamic_lengths():
    pins = MEGATRON | {"x": "[dp, _, _]", "y": "[dp, _, _]"}
    summary = serve(attention(), "dp=2,tp=2", pins, steps((4, 1, 6), (4, 5, 0), (4, 2, 3)), *CARRY)
    assert summary["collectives"] == {"AllReduce": 1}
    assert summary["inputs"]["past_k"] == "[dp, tp, _, _]"


MERGING = """
g (float[4, seq, 6] x) => (float[4, seq, 6] y) <int64[2] rows = {-1, 6}> {
    flat = Reshape(x, rows)
    a = Relu(flat)
    b = Neg(a)
    size = Shape(x)
    y = Reshape(b, size)
}"""


@pytest.mark.parametrize(
    ("first", "second", "collectives"),
    [
        ("[a, _]", "[a, _]", {}),
        ("[a, _]", "[_, a]", {"AllToAll": 1}),
        ("[2*a, _]", "[_, _]", {"AllGather": 1}),
        ("[a, b]", "[b, a]", None),  # With fixed lengths this is an Exchange.
        ("[_, b] sum(a)", "[a*b, _]", None),
    ],
)
def test_the_fixed_digit_of_a_merged_dimension_is_split_and_moved(first, second, collectives):
    summary = serve(MERGING, "a=2,b=2", {"a": first, "b": second}, [{"seq": 1}, {"seq": 3}, {"seq": 8}])
    assert collectives in (None, summary["collectives"])
    assert summary["received"] == [summary["received_bytes"] * length for length in (1, 3, 8)]


def test_a_trailing_digit_is_gathered():
    model = MERGING.replace("4, seq", "seq, 4")
    runs = [{"seq": 1}, {"seq": 3}, {"seq": 8}]
    pins = {"x": "[_, a, _]", "b": "[_, _]"}
    assert serve(model, "a=2", pins, runs, cluster=SLOW_DEVICE)["collectives"] == {"AllGather": 1}


def test_the_shape_of_a_split_tensor_is_global_and_moves_nothing():
    model = """
    g (float[seq, 8] x) => (int64[2] size, float[seq, 8] y) {
        size = Shape(x)
        count = Size(x)
        real = Cast<to = 1>(count)
        y = Div(x, real)
    }"""
    assert serve(model, "tp=4", {"x": "[_, tp]"}, [{"seq": 1}, {"seq": 5}, {"seq": 0}])["received"] == [0, 0, 0]


@pytest.mark.parametrize("typical", [1, 100, 5000])
def test_a_window_that_only_long_inputs_fill(typical):
    model = """
    g (float[seq, 4] x) => (float[?, 4] y, int64[?] places)
    <int64[1] start = {-1000}, int64[1] end = {9223372036854775807}, int64 zero = {0}, int64 one = {1}> {
        recent = Slice(x, start, end)
        size = Shape(recent)
        ones = ConstantOfShape<value = float[1] {1}>(size)
        y = Add(recent, ones)
        kept = Gather(size, zero)
        places = Range(zero, kept, one)
    }"""
    runs = [{"seq": typical}, {"seq": 3}, {"seq": 1200}]
    assert serve(model, "tp=2", {"x": "[_, tp]"}, runs)["received"] == [0, 0, 0]


@pytest.mark.parametrize("typical", [1, 16])
def test_a_table_is_sliced_to_the_length(typical):
    model = """
    g (float[seq, 4] x) => (float[seq, 4] y) <int64[1] zero = {0}> {
        length = Shape<end = 1>(x)
        positions = Slice(table, zero, length)
        y = Add(x, positions)
    }"""
    runs = [{"seq": typical}, {"seq": 7}]
    summary = serve(with_weights(model, table=[16, 4]), "tp=2", {"table": "[_, tp]"}, runs)
    assert summary["received"] == [0, 0]


@pytest.mark.parametrize("pins", [{"x": "[_, _]"}, {"x": "[_, tp]"}])
@pytest.mark.parametrize("typical", [3, 20])
def test_a_slice_that_only_short_inputs_fill(typical, pins):
    model = """
    g (float[seq, 4] x) => (float[?, 4] y) <int64[1] start = {-3}, int64[1] end = {2}> {
        y = Slice(x, start, end)
    }"""
    serve(model, "tp=2", pins, [{"seq": typical}, {"seq": 1}, {"seq": 4}, {"seq": 9}])


def test_a_length_that_must_be_a_multiple():
    model = """
    g (float[seq, 6] x) => (float[?, 6] y) <int64[3] blocks = {-1, 4, 6}, int64[1] within = {1}> {
        grouped = Reshape(x, blocks)
        y = ReduceSum<keepdims = 0>(grouped, within)
    }"""
    assert serve(model, "tp=2", {"x": "[_, tp]"}, [{"seq": 8}, {"seq": 4}, {"seq": 20}])["received"] == [0, 0, 0]


def test_an_expand_as_torchscript_writes_it():
    model = """
    g (float[seq, 1] x) => (float[seq, 8] y) <int64[2] open = {-1, -1}, int64[2] ones = {1, 1}, int64[1] wide = {8}> {
        length = Shape<end = 1>(x)
        asked = Concat<axis = 0>(length, wide)
        is_open = Equal(asked, open)
        size = Where(is_open, ones, asked)
        y = Expand(x, size)
    }"""
    assert serve(model, "tp=2", {"y": "[_, tp]"}, [{"seq": 1}, {"seq": 3}])["warnings"] == []


def test_an_operator_without_a_rule_takes_its_lengths_from_the_model():
    model = """
    <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
    g (float[seq, 4] x, float[past, 4] old) => (float[?, 4] y) <float[?, 4] signs> {
        both = Concat<axis = 0>(old, x)
        signs = ai.onnx.ml.Binarizer(both)
        y = Mul(signs, both)
    }"""
    model = parse(model)
    model.graph.value_info[0].type.tensor_type.shape.dim[0].dim_param = "past + seq"
    runs = [{"seq": 1, "past": 3}, {"seq": 5, "past": 0}]
    assert serve(model, "tp=2", {"x": "[_, tp]", "y": "[_, tp]"}, runs)["without_rule"] == ["ai.onnx.ml.Binarizer"]


def test_an_empty_typical_length_agrees_with_the_model_after_an_operator_without_a_rule():
    model = """
    <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
    g (float[past, 4] x) => (float[past, 4] y) <float[past, 4] signs> {
        signs = ai.onnx.ml.Binarizer(x)
        y = Neg(signs)
    }"""
    assert serve(model, "tp=2", {}, [{"past": 0}, {"past": 3}])["manifest"]["outputs"]["y"]["shape"] == ["past", 4]


@pytest.mark.parametrize("family", FAMILIES)
def test_random_calls_at_other_lengths(family):
    run_whole = {"convolution": [5, 7], "pool": [1]}  # The seeds whose calls no rule covers at every length.
    warned = {seed: warnings for seed in range(8) if (warnings := lengths.check(family, seed))}
    assert list(warned) == run_whole.get(family, []), warned


GROWING = """
g (float[1, 64] x, float[past, 64] past_k) => (float[?, 64] present_k) { present_k = Concat<axis = 0>(past_k, x) }"""


def test_a_carried_pair_is_counted_once():
    runs = [{"past": 100}, {"past": 0}]
    apart, carried = (serve(GROWING, "tp=2", {"present_k": "[_, tp]"}, runs, *extra) for extra in ((), CARRY))
    assert apart["peak_bytes"] - carried["peak_bytes"] == 100 * 32 * 4
    # Only with the cache split, and counted once, does it fit.
    tight = serve(GROWING, "tp=2", {"x": "[_, _]"}, runs, *CARRY, "--memory", 110 * 32 * 4)
    assert tight["inputs"]["past_k"] == tight["outputs"]["present_k"] == "[_, tp]"


def test_a_carried_pair_has_one_layout_even_if_two_would_cost_less():
    model = "g (float[4, 4] past) => (float[4, 4] present) { a = Transpose(past) present = Neg(a) }"
    apart, carried = (serve(model, "tp=2", {"a": "[tp, _]"}, [{}], *extra) for extra in ((), CARRY))
    assert apart["received"] == [0]
    assert carried["received"][0] > 0
    assert carried["inputs"]["past"] == carried["outputs"]["present"]


def plan(folder, *arguments):
    onnx.save(attention(), folder / "model.onnx")
    dims = "batch=2,seq=1,past=4,total=5"
    return shardwright("plan", folder / "model.onnx", "--mesh", "tp=2", "--dim", dims, *arguments)


def test_a_plan_file_keeps_both_settings(tmp_path):
    settings = ("--dynamic", "seq,past", "--dynamic", "total", *CARRY, "--pin", "past_k=[_, tp, _, _]")
    plan(tmp_path, *settings, "-o", tmp_path / "plan.json", "--emit", tmp_path / "first")
    shardwright("plan", tmp_path / "model.onnx", "--from", tmp_path / "plan.json", "--emit", tmp_path / "second")
    for name in ("manifest.json", "rank0.onnx", "rank1.onnx"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()

    saved = json.loads((tmp_path / "plan.json").read_text())
    [cache] = (tensor for tensor in saved["stages"][0]["tensors"] if tensor["name"] == "past_k")
    for layout, message in [("[_, _, _, _]", "another layout"), ("[_, _, 2*tp, _]", "cannot be split so")]:
        cache["layout"] = layout
        (tmp_path / "plan.json").write_text(json.dumps(saved))
        with pytest.raises(Refused, match=message):
            shardwright("plan", tmp_path / "model.onnx", "--from", tmp_path / "plan.json")


def test_python_takes_both_settings(tmp_path):
    import shardwright as package

    onnx.save(attention(), tmp_path / "model.onnx")
    [dims] = steps((2, 1, 4))
    made = package.plan(
        tmp_path / "model.onnx", {"tp": 2}, dims=dims, dynamic=["seq", "past", "total"], carry={"present*": "past*"}
    )
    made.emit(tmp_path / "out")
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["inputs"]["x"]["shape"], manifest["carry"]) == ([2, "seq", 8], {"present_k": "past_k"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dynamic", "sequ"], "no input has the symbolic dimension 'sequ'; did you mean 'seq'"),
        (["--dynamic", "past", "--pin", "past_k=[_, _, 2*tp, _]"], "'past_k': a dynamic dimension cannot be split so"),
        (["--dynamic", "past=4..2"], "'past' is typically 4, and cannot be at most 2"),
        (["--dynamic", "past=5"], "--dynamic gives 'past' two values"),
        (["--dynamic", "past=4..many"], "'past=4..many' is not NAME, NAME=N or NAME=N..LONGEST"),
        (["--dynamic", "past=4..8", "--train"], "a training step is planned at one length"),
        (["--carry", "present_k"], "'present_k' is not OUTPUT=INPUT"),
        (["--carry", "future*=past*"], "matches no output"),
        (["--carry", "present*=past_k"], "as many"),
        (["--carry", "present*=passed*"], "no input 'passed_k' for 'present_k'"),
        (["--carry", "y=past_k"], "'y', which is .*, cannot feed 'past_k'"),
        ([*CARRY, "--pin", "past_k=[tp, _, _, _]", "--pin", "present_k=[_, tp, _, _]"], "to another layout"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    with pytest.raises(Refused, match=message):
        plan(tmp_path, *arguments)


@pytest.mark.parametrize(
    ("inputs", "nodes", "runs", "message"),
    [
        ("float[a, 4] x, float[b, 4] z", "t = Add(x, z)", [(3, 3), (1, 5)], "a == b"),
        ("float[a, 4] x, float[b] z", "t = Slice(x, last, end)", [(3, 3), (0, 5)], "a != 0"),
        ("float[a, 1, 4] x, float[b] z", "t = Squeeze(x)", [(3, 3), (1, 5)], "a != 1"),
    ],
)
def test_programs_stop_at_lengths_that_the_plan_does_not_hold_for(inputs, nodes, runs, message):
    model = f"""
    g ({inputs}) => (int64 y) <int64[1] last = {{-1}}, int64[1] end = {{9223372036854775807}}> {{
        {nodes}
        size = Shape(t)
        y = ReduceSum<keepdims = 0>(size)
    }}"""
    serve(model, "tp=2", {}, [{"a": 3, "b": 3}, {"a": 7, "b": 7}])
    with pytest.raises(KERNEL_ERRORS, match=f"the plan needs {message}"):
        serve(model, "tp=2", {}, [{"a": a, "b": b} for a, b in runs])


@pytest.mark.parametrize(("start", "typical"), [(1, 3), (-1, 0)])
def test_a_slice_of_nothing_is_empty(start, typical):
    model = f"""
    g (float[past, 4] x) => (float[?, 4] y) <int64[1] start = {{{start}}}, int64[1] end = {{9223372036854775807}}> {{
        rest = Slice(x, start, end)
        size = Shape(rest)
        ones = ConstantOfShape<value = float[1] {{1}}>(size)
        y = Add(rest, ones)
    }}"""
    runs = [{"past": past} for past in (typical, 0, 1, 5)]
    assert serve(model, "tp=2", {"x": "[_, tp]"}, runs)["received"] == [0] * 4


@pytest.mark.parametrize("typical", [(4, 4), (6, 3), (1, 1)])
def test_lengths_that_divide_by_chance(typical):
    model = """
    g (float[a, 4] x, float[b] z) => (float[b, ?] y, int64[2] size) <int64[1] any = {-1}> {
        rows = Shape(z)
        asked = Concat<axis = 0>(rows, any)
        y = Reshape(x, asked)
        size = Shape(y)
    }"""
    serve(model, "tp=2", {"x": "[_, tp]"}, [{"a": a, "b": b} for a, b in (typical, (9, 3), (2, 8), (5, 5))])


CACHED_ATTENTION = """
<ir_version: 10, opset_import: ["" : 23]>
g (float[2, 4, seq, 4] q, float[2, 2, seq, 4] k, float[2, 2, seq, 4] v,
   float[2, 2, past, 4] past_k, float[2, 2, past, 4] past_v)
    => (float[2, 4, seq, 4] y, float[2, 2, ?, 4] present_k, float[2, 2, ?, 4] present_v) {
    y, present_k, present_v = Attention<is_causal = 1>(q, k, v, , past_k, past_v)
}"""


def test_a_fused_attention_keeps_its_cache_split():
    runs = [{"seq": 1, "past": 8}, {"seq": 5, "past": 0}, {"seq": 2, "past": 2}]
    summary = serve(CACHED_ATTENTION, "dp=2,tp=2", {"q": "[dp, tp, _, _]"}, runs, *CARRY)
    assert (summary["received"], summary["outputs"]["present_v"]) == ([0, 0, 0], "[dp, tp, _, _]")


def test_a_rank_without_queries_still_gets_the_cache():
    pins = {"q": "[_, _, a, _]", "y": "[_, _, a, _]"} | dict.fromkeys(("k", "v", "past_k", "past_v"), "[_, _, _, _]")
    serve(CACHED_ATTENTION, "a=5", pins, [{"seq": 7, "past": 3}], *CARRY)


@pytest.mark.parametrize("opset", [7, 9, 21])
def test_a_convolutional_net_at_any_batch_and_size(opset):
    text = """
    g (float[batch, 2, height, width] x) => (float[batch, 3] y) {
        a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, wide)
        b = Conv<strides = [2, 2]>(x, narrow)
        both = Add(a, b)
        pooled = GlobalAveragePool(both)
        flat = Flatten(pooled)
        y = MatMul(flat, head)
    }"""
    model = with_weights(text, opset, wide=[4, 2, 3, 3], narrow=[4, 2, 1, 1], head=[4, 3])
    runs = [dict(zip(("batch", "height", "width"), run, strict=True)) for run in [(4, 4, 4), (1, 9, 2), (3, 1, 1)]]
    summary = serve(model, "tp=2", {"wide": "[tp, _, _, _]", "y": "[_, _]"}, runs)
    assert (summary["collectives"], summary["warnings"]) in [({kind: 1}, []) for kind in ("AllReduce", "AllGather")]


def test_a_guard_fails_before_the_kernel_that_relies_on_it():
    model = """
    g (float[2, a] x) => (float[2, 1, n] y)
    <int64[1] last = {-1}, int64[1] end = {9223372036854775807}, int64[2] front = {2, 1}> {
        t = Slice(x, last, end, last)
        size = Shape<start = 1>(t)
        shape = Concat<axis = 0>(front, size)
        y = Reshape<allowzero = 1>(t, shape)
    }"""
    with pytest.raises(KERNEL_ERRORS, match="the plan needs a != 0"):
        serve(model, "tp=2", {}, [{"a": 3}, {"a": 0}])
