"""MindSpore's CPU kernels. An attribute goes to the primitive's constructor if that takes it, and else to the call."""

import inspect
from pathlib import Path
from typing import Any

import mindspore
import numpy as np
from mindspore.ops import operations
from mindspore.ops.auto_generate import gen_ops_prim
from mindspore.ops.operations import _inner_ops, nn_ops

from shardwright._arrays import Array
from shardwright._native import Json
from shardwright.checking.attributes import Choices, choices_in_signature
from shardwright.checking.calls import Call
from shardwright.checking.kernels import Framework

# Primitives insist on the types of their arguments, and have no schema to ask.
FLAGS = (
    "keep_dim",
    "keepdim",
    "transpose",
    "skip_",
    "is_",
    "exclusive",
    "reverse",
    "descending",
    "ceil_mode",
    "has_bias",
    "bidirectional",
)
TAKE_A_LIST = {"AddN": 0, "Concat": 0, "Stack": 0, "StackExt": 0, "Index": 1}  # From this input on.
SIZES_FIRST = {"FillV2", "StandardNormal", "UniformReal"}
SEEDS = ("seed", "Seed0")


def converted(name: str, value: Json) -> Any:
    if isinstance(value, str) and name.endswith("type"):
        return getattr(mindspore, "bool_" if value == "bool" else value)
    if isinstance(value, list):
        return tuple(value)
    return bool(value) if name.startswith(FLAGS) else value


def arguments_for(primitive: Any, tensors: list[Any], attrs: dict[str, Any]) -> list[Any]:
    formals = inspect.signature(primitive.__call__).parameters
    if "args" in formals:  # The older primitives do not name their arguments.
        return [*attrs.values(), *tensors] if primitive.name in SIZES_FIRST else [*tensors, *attrs.values()]
    arguments = []
    for name, formal in formals.items():
        if name in attrs:
            arguments.append(attrs.pop(name))
        elif tensors or formal.default is not formal.empty:
            arguments.append(tensors.pop(0) if tensors else formal.default)
        else:
            raise TypeError(f"{name} is missing")
    if tensors or attrs:
        raise TypeError("it does not take all of these arguments")
    return arguments


def primitive_named(name: str) -> Any:
    for module in (operations, gen_ops_prim, nn_ops, _inner_ops):
        if hasattr(module, name):
            return getattr(module, name)
    raise LookupError("this release of MindSpore has no such primitive")


class MindSpore(Framework):
    def choices(self, call: Call, attribute: str) -> Choices | None:
        kind = primitive_named(call.op.removeprefix("mindspore."))
        return choices_in_signature(kind.__init__, attribute) or choices_in_signature(kind.__call__, attribute)

    def invoke(self, call: Call) -> list[Array]:
        name = call.op.removeprefix("mindspore.")
        kind = primitive_named(name)
        formals = inspect.signature(kind.__init__).parameters
        attrs = {key: converted(key, value) for key, value in call.attrs.items()}
        attrs |= {key: call.stream + 1 for key in SEEDS if key in formals}
        if name == "Pad":
            attrs["paddings"] = tuple(zip(attrs["paddings"][::2], attrs["paddings"][1::2], strict=True))
        primitive = kind(**{key: attrs.pop(key) for key in formals if key in attrs})
        tensors: list[Any] = [None if array is None else mindspore.Tensor(array.copy()) for array in call.inputs]
        if name in TAKE_A_LIST:
            tensors[TAKE_A_LIST[name] :] = [tuple(tensors[TAKE_A_LIST[name] :])]
        # BatchNorm changes its running statistics, and not its first input. A view changes nothing.
        changes_its_input = getattr(primitive, "side_effect_mem", False) and not name.endswith(("BatchNorm", "View"))
        if changes_its_input:
            tensors[0] = mindspore.Parameter(tensors[0], name="target")
        target = tensors[0] if changes_its_input else None
        result = primitive(*arguments_for(primitive, tensors, attrs))
        result = result if target is None else target
        arrays = [np.array(each.asnumpy()) for each in (result if isinstance(result, tuple | list) else [result])]
        if name == "BatchNorm" and not primitive.is_training:  # It leaves the batch's statistics undefined.
            arrays[1:] = map(np.zeros_like, arrays[1:])
        if name == "LSTM":  # Nor is what it keeps for its backward pass defined.
            arrays[3:] = [np.zeros((1, 1), each.dtype) for each in arrays[3:]]
        return arrays


def load(libraries: list[Path]) -> Framework:
    mindspore.set_device("CPU")
    mindspore.runtime.launch_blocking()  # Or an error would surface in a later call.
    return MindSpore()
