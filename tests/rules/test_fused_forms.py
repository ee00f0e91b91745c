"""The fused operators of ONNX Runtime's optimiser and of onnxruntime-genai are split with their weights and caches."""

import numpy as np
import onnx
import pytest
from harness import parse, shard
from lengths import serve

HEADER = '<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>'


def model_of(text, **weights):
    """A weight is given as its shape, or as its shape and an integer dtype."""
    model, random = parse(HEADER + text), np.random.default_rng(0)
    for name, weight in weights.items():
        shape, dtype = weight if isinstance(weight, tuple) else (weight, np.float32)
        values = random.uniform(-0.2, 0.2, shape) if dtype == np.float32 else random.integers(0, 256, shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(dtype), name))
    return model


def packed_attention(heads, key_heads):
    """As onnxruntime-genai writes a layer, with the mask before the cache."""
    past, present = (f"float[1, {key_heads}, {length}, 16]" for length in ("past", "total"))
    text = f"""g (float[1, seq, 32] x, int64[1, total] mask, {past} past_k, {past} past_v)
        => (float[1, seq, 32] y, {present} present_k, {present} present_v)
        <int64 one = {{1}}, int64[1] along = {{1}}> {{
      ones = ReduceSum<keepdims = 0>(mask, along)  last = Sub(ones, one)  lengths = Cast<to = 6>(last)
      shape = Shape(mask)  count = Gather(shape, one)  all = Cast<to = 6>(count)
      qkv = MatMul(x, w_qkv)
      a, present_k, present_v = com.microsoft.GroupQueryAttention<
        num_heads = {heads}, kv_num_heads = {key_heads}, do_rotary = 1>(
        qkv, "", "", past_k, past_v, lengths, all, cos, sin)
      y = MatMul(a, w_o) }}"""
    return model_of(text, w_qkv=[32, 16 * (heads + 2 * key_heads)], w_o=[16 * heads, 32], cos=[16, 8], sin=[16, 8])


@pytest.mark.parametrize(("heads", "key_heads", "ranks"), [(9, 3, 3), (9, 3, 2), (4, 4, 2), (6, 3, 4)])
def test_packed_attention_keeps_its_heads_and_their_cache(heads, key_heads, ranks):
    runs = [{"seq": seq, "past": past, "total": seq + past} for seq, past in [(1, 9), (4, 0)]]
    random = np.random.default_rng(1)
    feeds = [
        {"x": random.standard_normal((1, run["seq"], 32), np.float32), "mask": np.ones((1, run["total"]), np.int64)}
        | {name: random.standard_normal((1, key_heads, run["past"], 16), np.float32) for name in ("past_k", "past_v")}
        for run in runs
    ]
    pins = {"past_*": "[_, tp, _, _]", "x": "[_, _, _]", "y": "[_, _, _] sum(tp)"}
    model = packed_attention(heads, key_heads)
    summary = serve(model, f"tp={ranks}", pins, runs, "--carry", "present*=past*", feeds=feeds)
    assert summary["received"] == [0, 0]


def test_attention_over_a_partly_used_cache_is_split_by_heads():
    model = model_of("""g (float[2, 4, 1, 8] q, float[2, 2, 9, 8] k, float[2, 2, 9, 8] v, int64[2] used)
        => (float[2, 4, 1, 8] y) { y = Attention(q, k, v, "", "", "", used) }""")
    summary = shard(model, "tp=2", dict.fromkeys("qkvy", "[_, tp, _, _]"), feeds={"used": np.array([9, 4])})
    assert summary["received_bytes"] == 0


@pytest.mark.parametrize("outputs", ["y, used", "y, used, total"])
def test_an_embedding_is_split_by_its_table(outputs):
    declared = {"y": "float[2, 5, 8] y", "used": "int32[2] used", "total": "float[2, 5, 8] total"}
    text = f"""g (int32[2, 5] ids, int32[2, 5] mask) => ({", ".join(declared[name] for name in outputs.split(", "))}) {{
        {outputs} = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gamma, beta, mask) }}"""
    model = model_of(text, words=[500, 8], places=[5, 8], gamma=[8], beta=[8])
    feeds = {"ids": np.arange(0, 500, 50, np.int32).reshape(2, 5), "mask": np.tri(2, 5, 2, np.int32)}
    assert set(shard(model, "tp=3", {"words": "[tp, _]"}, feeds=feeds)["collectives"]) <= {"AllReduce", "ReduceScatter"}


GATE = 'k = 2, activation_type = "swiglu", swiglu_fusion = 1'
# Each with a weight, the pin that splits it, and the layout that the result then has.
LAYERS = {
    "gated experts": (
        f"y = com.microsoft.MoE<{GATE}>(x, logits, w, b1, w2, b2)",
        {"w": [3, 96, 32], "b1": [3, 96], "w2": [3, 32, 48], "b2": [3, 32]},
        "[_, tp, _]",
        "[_, _] sum(tp)",
    ),
    "quantised experts": (
        f'y = com.microsoft.QMoE<{GATE}, block_size = 16>(x, logits, w, s1, "", w2, s2, b2)',
        {
            "w": ([3, 128, 16], np.uint8),
            "s1": [3, 128, 2],
            "w2": ([3, 32, 32], np.uint8),
            "s2": [3, 32, 4],
            "b2": [3, 32],
        },
        "[_, tp, _]",
        "[_, _] sum(tp)",
    ),
    "bitsandbytes": (
        "y = com.microsoft.MatMulBnb4<K = 32, N = 32, block_size = 64, quant_type = 1>(x, w, peaks)",
        {"w": ([512], np.uint8), "peaks": [16]},
        "[tp]",
        "[_, tp]",
    ),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_a_fused_layer_is_split_without_traffic(kind):
    body, weights, pin, result = LAYERS[kind]
    model = model_of(f"g (float[4, 32] x, float[4, 3] logits) => (float[4, 32] y) {{ {body} }}", **weights)
    assert shard(model, "tp=2", {"x": "[_, _]", "w": pin, "y": result})["received_bytes"] == 0


def test_quantised_attention_is_split_by_heads():
    text = """g (uint8[2, 5, 16] x) => (float[2, 5, 16] y) <float step = {0.02}, uint8 middle = {128}> {
        y = com.microsoft.QAttention<num_heads = 4>(x, w, bias, step, step, "", "", middle) }"""
    model = model_of(text, w=([16, 48], np.uint8), bias=[48])
    assert shard(model, "tp=2", {"w": "[_, 3*tp]", "y": "[_, _, tp]"})["received_bytes"] == 0
