"""PyTorch's CPU kernels."""

import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shardwright._arrays import Array
from shardwright._aten import arranged, bound_arguments, operator_named
from shardwright.checking import gradients
from shardwright.checking.attributes import Choices, choices_of
from shardwright.checking.calls import Call
from shardwright.checking.kernels import Framework, GradientCheck

# Namespaces with built-in rules.
REGISTERED_BY = {"shardwright": "shardwright.torch._experts.operator", "transformers": "transformers.integrations.moe"}
# By their names in a schema.
KINDS = {"bool": bool, "int": int, "SymInt": int, "float": float, "number": float, "List[int]": list}


def flattened(result: Any) -> list[Any]:
    if result is None:
        raise ValueError("it leaves an output out")
    return [leaf for each in result for leaf in flattened(each)] if isinstance(result, tuple | list) else [result]


def as_array(result: Any) -> Array:
    return result.detach().resolve_conj().numpy().copy() if isinstance(result, torch.Tensor) else np.asarray(result)


def applied(call: Call, tensors: Sequence[torch.Tensor | None]) -> list[Any]:
    op = operator_named(call.op)
    formals, arguments = op._schema.arguments, bound_arguments(op._schema, call.attrs, tensors)
    positional, keywords = arranged(op._schema, arguments)
    result = op(*positional, **keywords)
    if result is None:  # Its results are the arguments that it changes.
        result = [arguments[each.name] for each in formals if each.alias_info and each.alias_info.is_write]
    return flattened(result)


class Torch(Framework):
    def invoke(self, call: Call) -> list[Array]:
        namespace, name, _ = call.op.split(".")
        if namespace in REGISTERED_BY:
            importlib.import_module(REGISTERED_BY[namespace])
        torch.default_generator.manual_seed(call.stream)
        results = applied(call, [None if array is None else torch.from_numpy(array.copy()) for array in call.inputs])
        return [np.zeros_like(each) if "empty" in name else each for each in map(as_array, results)]  # Undefined.

    def choices(self, call: Call, attribute: str) -> Choices | None:
        for formal in operator_named(call.op)._schema.arguments:
            if formal.name == attribute and "Tensor" not in str(formal.real_type):
                kind = re.sub(r"^Optional\[(.*)\]$", r"\1", str(formal.real_type))
                return choices_of(KINDS.get(kind, object), formal.default_value)
        return None

    def gradient_check(self, call: Call) -> GradientCheck | None:
        if "backward" in call.op:  # No host takes a second derivative.
            return None
        torch.default_generator.manual_seed(call.stream)
        state = torch.get_rng_state()
        check = gradients.GradientCheck(call, applied)
        return check if check.leaves and torch.equal(state, torch.get_rng_state()) else None  # Shards draw anew.


def load(libraries: list[Path]) -> Framework:
    torch.set_num_threads(1)
    for library in libraries:
        torch.ops.load_library(str(library))
    return Torch()
