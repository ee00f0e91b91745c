"""Tells whether two calls of a module compute the same, by naming each tensor after the calls that made it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

WRITERS = {"__set__", "__setitem__"} | {
    f"__i{each}__" for each in ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
}


def is_in_place(name: str, kwargs: Mapping[str, Any]) -> bool:
    is_marked = name.endswith("_") and not name.endswith("__")
    return is_marked or name in WRITERS or kwargs.get("out") is not None or bool(kwargs.get("inplace"))


class Terms(TorchFunctionMode):
    """`sources` are the tensors that have new values at each call: the inputs and the trained weights."""

    def __init__(self, sources: Iterable[Any]) -> None:
        super().__init__()
        self._sources = {id(each): each for each in sources if isinstance(each, Tensor)}
        self._dependent = set(self._sources)
        self._numbers: dict[Hashable, int] = {}
        self._terms: dict[int, tuple[int, Tensor]] = {}  # The tensor is kept so that its id stays its own.
        self._changes: list[int] = []

    def of_call(self, call: Callable[[], Any]) -> Hashable:
        """Its results and its changes in place. What an earlier call made of the sources is of other values now."""
        for key in self._dependent - self._sources.keys():
            self._terms[key] = self._number(object()), self._terms[key][1]
        self._changes = []
        with self:
            results = call()
        return self._term(results), *self._changes

    def _number(self, term: Hashable) -> int:
        return self._numbers.setdefault(term, len(self._numbers))

    def _leaf(self, value: Any) -> Hashable:
        if isinstance(value, Tensor):
            return self._terms.setdefault(id(value), (self._number(object()), value))[0]
        if isinstance(value, slice):
            return "slice", *map(self._leaf, (value.start, value.stop, value.step))
        return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)

    def _term(self, tree: Any) -> int:
        return self._number(tuple(map(self._leaf, pytree.tree_leaves(tree))))

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        result = func(*args, **kwargs)
        term = self._number((func, *kwargs, self._term((args, kwargs))))
        if is_in_place(name, kwargs):
            self._changes.append(term)
        read = args[:1] if name in ("to", "type_as") else pytree.tree_leaves((args, kwargs))
        is_blank = name.endswith("_like") or name.startswith("new_")
        is_dependent = not is_blank and any(id(each) in self._dependent for each in read)
        for at, each in enumerate(pytree.tree_leaves(result)):
            if isinstance(each, Tensor) and id(each) not in self._terms:
                self._terms[id(each)] = self._number((term, at)), each
                if is_dependent:
                    self._dependent.add(id(each))
        return result
