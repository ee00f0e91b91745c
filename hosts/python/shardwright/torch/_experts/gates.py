"""What an expert does between its two products, as a text that a node's attribute can hold.

The text is a JSON list of element-wise ATen calls. Each names its operands by position among the parts of the first
product's result and then the earlier calls' results. The last is the gate's result.
"""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from shardwright._aten import arranged, bound_arguments, described, operator_named
from shardwright._errors import Refusal

SWIGLU = json.dumps([["aten.silu.default", [0], {}], ["aten.mul.Tensor", [2, 1], {}]])


@functools.cache
def calls_in(text: str) -> list[tuple[Any, list[int | None], dict[str, Any]]]:
    return [(operator_named(name), operands, attrs) for name, operands, attrs in json.loads(text)]


class Gate(NamedTuple):
    """The first product's columns are `parts` equal blocks, or if `interleaved` they take turns."""

    calls: str
    parts: int
    interleaved: bool

    def split(self, projected: Tensor) -> list[Tensor]:
        if self.interleaved:
            return list(projected.unflatten(1, (-1, self.parts)).unbind(2))
        return list(projected.unflatten(1, (self.parts, -1)).unbind(1))

    def __call__(self, projected: Tensor) -> Tensor:
        values = self.split(projected)
        for op, operands, attrs in calls_in(self.calls):
            given = [None if at is None else values[at] for at in operands]
            args, kwargs = arranged(op._schema, bound_arguments(op._schema, attrs, given))
            values.append(op(*args, **kwargs))
        return values[-1].to(projected.dtype)

    def with_derivative(self, projected: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The result, and the way from its gradient to that of `projected`. Inside a kernel, autograd is shut out."""
        with_autograd = torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False)
        kept_here = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
        with with_autograd, kept_here, torch.enable_grad():
            leaf = projected.detach().requires_grad_()
            result = self(leaf)
        return result.detach(), lambda gradient: torch.autograd.grad(result, leaf, gradient)[0]


def place_of(x: Tensor) -> tuple[Any, ...]:
    return x.data_ptr(), x.shape, x.stride(), x.dtype


class GateRecorder(TorchDispatchMode):
    """Refuses any call but a view, or an element-wise one on `parts` and on what is made from them."""

    def __init__(self, parts: list[Tensor]) -> None:
        super().__init__()
        self.values, self.calls = parts, list[Any]()

    def position(self, x: Tensor) -> int:
        places = list(map(place_of, self.values))
        if type(x) is not Tensor or place_of(x) not in places:
            raise Refusal("it reads another tensor")
        return places.index(place_of(x))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.is_view:
            return func(*args, **kwargs or {})
        is_cast = func is torch.ops.aten._to_copy.default and "device" not in (kwargs or {})
        if not (torch.Tag.pointwise in func.tags or is_cast) or func._schema.is_mutable:
            raise Refusal(f"it calls {func}")
        inputs, attrs = described(func._schema, args, kwargs or {}, Tensor)
        self.calls.append([str(func), pytree.tree_map_only(Tensor, self.position, inputs), attrs])
        self.values.append(func(*args, **kwargs or {}))
        return self.values[-1]


def recorded(function: Callable[[Tensor], Tensor], form: Gate, width: int, dtype: torch.dtype) -> Gate | None:
    projected = torch.zeros(2, width, dtype=dtype, device="cpu")
    recorder = GateRecorder(form.split(projected))
    try:
        with recorder:
            result = function(projected)
        is_last = recorder.position(result) == len(recorder.values) - 1
    except Refusal:
        return None
    return form._replace(calls=json.dumps(recorder.calls)) if is_last else None


def gate_of(function: Callable[[Tensor], Tensor], parts: int, width: int, dtype: torch.dtype) -> Gate | None:
    """None unless each hidden unit is a function of its own columns alone. It may be called during an export."""
    untraced = mock.patch.object(nn.Module, "__call__", nn.Module._wrapped_call_impl)
    with untraced, torch._C.DisableTorchFunction(), _disable_current_modes(), torch.autocast("cpu", enabled=False):
        found = (recorded(function, Gate("", parts, interleaved), width, dtype) for interleaved in (False, True))
        return next(filter(None, found), None)
