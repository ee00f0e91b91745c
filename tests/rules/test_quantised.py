"""Quantised weights are split with their scales, and stay quantised on each rank."""

import numpy as np
import onnx
import pytest
from harness import parse, shard
from onnx import TensorProto, helper

HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
RANDOM = np.random.default_rng(0)


def stored(name, dtype, shape, low, high):
    values = RANDOM.uniform(low, high, shape).astype(helper.tensor_dtype_to_np_dtype(dtype))
    return onnx.numpy_helper.from_array(values, name)


def product(body, *weights):
    model = parse(f"{HEADER} g (float[8,128] x) => (float[8,24] y) {{ {body} }}")
    model.graph.initializer.extend(weights)
    return model


MODELS = {
    "by channel": product(
        "q = QuantizeLinear(x, step) a = DequantizeLinear(q, step) b = DequantizeLinear(w, scales) y = MatMul(a, b)",
        stored("step", TensorProto.FLOAT, [], 0.05, 0.1),
        stored("w", TensorProto.INT8, [128, 24], -100, 100),
        stored("scales", TensorProto.FLOAT, [24], 0.01, 0.02),
    ),
    "4-bit blocks": product(
        "b = DequantizeLinear<axis=0, block_size=16>(w, scales, zeros) y = MatMul(x, b)",
        stored("w", TensorProto.INT4, [128, 24], -8, 7),
        stored("scales", TensorProto.FLOAT, [8, 24], 0.01, 0.02),
        stored("zeros", TensorProto.INT4, [8, 24], -2, 2),
    ),
    "packed blocks": product(
        "y = com.microsoft.MatMulNBits<K=128, N=24, bits=4, block_size=16>(x, w, scales)",
        stored("w", TensorProto.UINT8, [24, 8, 8], 0, 255),
        stored("scales", TensorProto.FLOAT, [24 * 8], 0.01, 0.02),
    ),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    "pins", [{"x": "[_, _]", "y": "[_, tp]"}, {"x": "[_, tp]", "y": "[_, _] sum(tp)"}], ids=["columns", "rows"]
)
def test_a_quantised_product_is_split_without_traffic(kind, pins):
    whole, split = shard(MODELS[kind], "tp=1"), shard(MODELS[kind], "tp=8", pins)
    assert (split["without_rule"], split["received_bytes"]) == ([], 0)
    assert split["weight_bytes"] < whole["weight_bytes"] / 6


def packed(depth, block=16):
    blocks = -(-depth // block)
    text = f"""{HEADER} g (float[2,{depth}] x) => (float[2,24] y) {{
        y = com.microsoft.MatMulNBits<K={depth}, N=24, bits=4, block_size={block}>(x, w, scales, zeros) }}"""
    model = parse(text)
    model.graph.initializer.extend(
        [
            stored("w", TensorProto.UINT8, [24, blocks, block // 2], 0, 255),
            stored("scales", TensorProto.FLOAT, [24, blocks], 0.01, 0.02),
            stored("zeros", TensorProto.UINT8, [24, (blocks + 1) // 2], 0, 255),
        ]
    )
    return model


@pytest.mark.parametrize("depth", [128, 80, 72], ids=["whole bytes", "a shared byte", "a short block"])
def test_packed_zero_points_are_split_with_their_blocks(depth):
    assert shard(packed(depth), "tp=2", {"w": "[_, tp, _]", "y": "[_, _] sum(tp)"})["received_bytes"] == 0


def test_beside_a_short_block_only_the_border_moves():
    """The ranks hold 36 columns each, and the first one's three blocks are 48."""
    summary = shard(packed(72), "tp=2", {"x": "[_, tp]", "w": "[_, tp, _]", "y": "[_, _] sum(tp)"})
    assert summary["received_bytes"] == 2 * 12 * 4 / 2


@pytest.mark.parametrize(("dtype", "zeros"), [(TensorProto.INT4, ""), (TensorProto.INT8, ", zeros")])
def test_a_weight_with_a_short_block_is_dequantised_in_shards(dtype, zeros):
    model = product(
        f"b = DequantizeLinear<axis=0, block_size=48>(w, scales{zeros}) y = MatMul(x, b)",
        stored("w", dtype, [128, 24], -8, 7),
        stored("scales", TensorProto.FLOAT, [3, 24], 0.01, 0.02),
        stored("zeros", dtype, [3, 24], -2, 2),
    )
    assert shard(model, "tp=4", {"x": "[_, tp]", "w": "[tp, _]", "y": "[_, _] sum(tp)"})["received_bytes"] == 0
