"""Tells apart the calls that need different traces: by their arguments, their modes, and the module's own state."""

import contextlib
import dataclasses
import enum
import functools
import itertools
import numbers
import operator
import types
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, cast

import torch
from torch import nn

from shardwright.torch._distribute.batches import described
from shardwright.torch._python_effects import MODULE_INTERNALS

PLAIN = frozenset((bool, int, float, str, type(None)))
BY_VALUE = (enum.Enum, numbers.Number, torch.dtype, torch.device, type, types.FunctionType, types.BuiltinFunctionType)
IGNORED = MODULE_INTERNALS - {"training"} | {"_shardwright"}
HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
HOOKS_OF = operator.itemgetter(*HOOKS)


class Fingerprints:
    """Hashable stand-ins for attributes. Submodules often share one configuration, which is read once."""

    def __init__(self) -> None:
        self._seen: dict[int, Hashable] = {}

    def of(self, value: Any) -> Hashable:
        if type(value) in PLAIN:
            return cast(Hashable, value)
        if id(value) not in self._seen:
            self._seen[id(value)] = None  # For a cycle.
            self._seen[id(value)] = self._of_object(value)
        return self._seen[id(value)]

    def of_each(self, values: Iterable[Any]) -> tuple[Hashable, ...]:
        held = tuple(values)
        return held if PLAIN.issuperset(map(type, held)) else tuple(map(self.of, held))

    def _of_object(self, value: Any) -> Hashable:
        if isinstance(value, BY_VALUE):
            return value
        if isinstance(value, list | tuple | set | frozenset):
            return frozenset(self.of_each(value)) if isinstance(value, set | frozenset) else self.of_each(value)
        if isinstance(value, dict):
            return tuple(value), self.of_each(value.values())
        if isinstance(value, torch.Tensor) and not isinstance(value, nn.Parameter):  # A trace takes it for a constant.
            return id(value), value.is_inference() or value._version
        if isinstance(value, functools.partial):
            return self.of(value.func), self.of(value.args), self.of(value.keywords)
        if isinstance(value, types.MethodType):
            return value.__func__
        is_settings = dataclasses.is_dataclass(value) or type(value).__name__.endswith(("Config", "Namespace"))
        return self.of(vars(value)) if is_settings and hasattr(value, "__dict__") else type(value).__qualname__


def state_of(module: nn.Module) -> Hashable:
    """What the user may have changed since a trace was made, such as a mode, a rate of dropout or a frozen weight."""
    fingerprints, state = Fingerprints(), list[Hashable]()
    for each in module.modules():
        own = vars(each)
        names = tuple(itertools.filterfalse(IGNORED.__contains__, own))
        state.append((type(each).__name__, names, fingerprints.of_each(map(own.__getitem__, names))))
        if each is not module and any(hooks := HOOKS_OF(own)):
            state.append(tuple(map(tuple, hooks)))
        state += [(tensor.requires_grad, tensor.dtype) for tensor in each._parameters.values() if tensor is not None]
    return tuple(state)


def facts_of(inputs: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    autocast = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else "off"
    modes = {"autocast": str(autocast), "the gradient mode": "on" if torch.is_grad_enabled() else "off"}
    return {name: described(each) for name, each in inputs.items()} | modes


@contextlib.contextmanager
def without_own_hooks(module: nn.Module) -> Iterator[None]:
    """Those of the root run around each call as usual, so they must not be traced too."""
    own = {name: vars(module)[name] for name in HOOKS}
    vars(module).update({name: type(each)() for name, each in own.items()})
    try:
        yield
    finally:
        vars(module).update(own)
