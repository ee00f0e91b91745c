"""Reduces arrays on this rank, in their order."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper
from onnxruntime import InferenceSession

from shardwright._arrays import REDUCTIONS, Array
from shardwright.runtime.devices import Device
from shardwright.runtime.tensors import kind_of, to_array, to_value

HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
BLOCK_ELEMENTS = 1 << 18  # Of all the addends together, so that their float32 copies stay in the cache.


@functools.cache
def adder(kind: int, count: int) -> InferenceSession:
    """Adds in float32, and rounds once. NumPy converts 16-bit floats one by one, and ONNX Runtime in vectors."""
    names = [f"x{index}" for index in range(count)]
    nodes = [helper.make_node("Cast", [name], [f"wide_{name}"], to=TensorProto.FLOAT) for name in names]
    nodes.append(helper.make_node("Sum", [f"wide_{name}" for name in names], ["wide_sum"]))
    nodes.append(helper.make_node("Cast", ["wide_sum"], ["sum"], to=kind))
    *inputs, output = (helper.make_tensor_value_info(name, kind, None) for name in (*names, "sum"))
    graph = helper.make_graph(nodes, "adder", inputs, [output])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return Device(threads=1).open(model, Path())


def reduce_into(result: Array, reduction: str, operands: Sequence[Array]) -> None:
    """All are flat, and equally long."""
    if len(operands) == 1:
        result[...] = operands[0]
    elif reduction == "sum" and kind_of(result.dtype) in HALVES:
        session, step = adder(kind_of(result.dtype), len(operands)), max(BLOCK_ELEMENTS // len(operands), 1 << 14)
        for block in (np.s_[start : start + step] for start in range(0, result.size, step)):
            feeds = {f"x{index}": to_value(operand[block]) for index, operand in enumerate(operands)}
            result[block] = to_array(session.run_with_ort_values(["sum"], feeds)[0])
    else:
        for index, operand in enumerate(operands[1:]):
            REDUCTIONS[reduction](result if index else operands[0], operand, out=result)
