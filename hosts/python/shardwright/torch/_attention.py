"""Gives attention back the `is_causal` and `enable_gqa` that libraries drop under export.

They build a dense mask there, and repeat the keys, which rules out FlashAttention. A mask that no input decides is
worked out here, from its small operands if it is too large to make.
"""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shardwright._aten import arranged, bound_arguments, operator_named
from shardwright._graph import Result
from shardwright.torch._nodes import Node, is_random, is_undefined
from shardwright.torch._one_row import one_row_nodes, with_one_row

ATTENTION = "aten.scaled_dot_product_attention.default"
MOST_ELEMENTS = 1 << 23  # Of a tensor that is evaluated.
KEEP_VALUES = {"alias", "clone", "contiguous", "detach", "to", "_to_copy"}
RESHAPES = {"reshape", "view", "_unsafe_view", "flatten"}
CONJUNCTIONS = {"__and__", "bitwise_and", "logical_and"}
MIRRORED = {"le": "ge", "lt": "gt", "ge": "le", "gt": "lt", "eq": "eq"}


class Triangles(NamedTuple):
    """Whether a mask is all true or all false, or else None: on and below the diagonal, and above it."""

    lower: bool | None = None
    upper: bool | None = None

    def __and__(self, other: "Triangles") -> "Triangles":
        return Triangles(*(False if False in pair else pair[0] and pair[1] for pair in zip(self, other, strict=True)))


CAUSAL, FULL, UNKNOWN = Triangles(True, False), Triangles(True, True), Triangles()


def verdict(always: Tensor, never: Tensor) -> bool | None:
    return True if always.all() else False if never.all() else None


def compared(relation: str, keys: Tensor, queries: Tensor) -> Triangles:
    """Of `keys[..., None, :] RELATION queries[..., None]`. The extreme keys on either side of a query decide."""
    if relation == "eq":
        return compared("le", keys, queries) & compared("ge", keys, queries)
    holds, later = getattr(torch, relation), keys.flip(-1)
    up_to = [holds(each(keys, -1).values, queries) for each in (torch.cummin, torch.cummax)]
    after = [
        holds(each(later, -1).values.flip(-1)[..., 1:], queries[..., :-1]) for each in (torch.cummin, torch.cummax)
    ]
    return Triangles(*(verdict(least & most, ~least & ~most) for least, most in (up_to, after)))


def listed(mask: Tensor, length: int) -> Triangles:
    """Of a mask whose elements are at hand. One of floats is added to the scores."""
    is_bool = mask.dtype == torch.bool
    allows, forbids = (mask, ~mask) if is_bool else (mask == 0, mask <= torch.finfo(mask.dtype).min)
    if allows.all():
        return FULL
    if mask.shape[-2:] != (length, length):
        return UNKNOWN
    lower = torch.ones(length, length, dtype=torch.bool, device="cpu").tril()
    return Triangles(*(verdict(allows | ~part, forbids | ~part) for part in (lower, ~lower)))


class Facts:
    """What is known of a graph's tensors before it runs."""

    def __init__(self, nodes: Sequence[Node], given: Iterable[Result], known: Mapping[str, Tensor]) -> None:
        self._nodes, self._known = nodes, known
        self.makers = {each.name: node for node in nodes for each in node.outputs if each}
        made = (each for node in nodes for each in node.outputs if each)
        self.results = {each.name: each for each in (*given, *made)}
        self._values: dict[str | None, Tensor | None] = dict([(None, None), *known.items()])
        self._evaluable = set(self._values)
        for node in nodes:
            is_small = all(math.prod(map(int, each.shape)) <= MOST_ELEMENTS for each in node.outputs if each)
            is_pure = node.op.startswith("aten.") and not is_random(node) and not is_undefined(node)
            if self._evaluable.issuperset(node.inputs) and is_small and is_pure:
                self._evaluable.update(each.name for each in node.outputs if each)
        self.triangles = functools.cache(self._triangles)

    def value(self, name: str | None) -> Tensor | None:
        if name in self._evaluable and name not in self._values:
            needed, missing = {name}, []
            for node in reversed(self._nodes):
                if any(each and each.name in needed and each.name not in self._values for each in node.outputs):
                    needed.update(node.inputs)
                    missing.append(node)
            for node in reversed(missing):
                self._evaluate(node)
        return self._values.get(name)

    def _evaluate(self, node: Node) -> None:
        op = operator_named(node.op)
        arguments = bound_arguments(op._schema, node.attrs, [self._values[each] for each in node.inputs])
        args, kwargs = arranged(op._schema, arguments)
        made = (torch.ops.aten.reshape.default if node.name in ("view", "_unsafe_view") else op)(*args, **kwargs)
        results = made if isinstance(made, tuple | list) else [made]
        self._values |= {each.name: value for each, value in zip(node.outputs, results, strict=True) if each}

    def _triangles(self, name: str | None, length: int) -> Triangles:
        if (value := self.value(name)) is not None:
            return listed(value, length) if value.dtype == torch.bool or value.is_floating_point() else UNKNOWN
        if name not in self.makers or self.results[name].dtype != "bool":
            return UNKNOWN
        node = self.makers[name]
        if node.name in MIRRORED and len(node.inputs) == 2:
            return self._comparison(node, length)
        if node.name == "ones":
            return FULL
        if any(each not in self.results or self.results[each].dtype != "bool" for each in node.inputs):
            return UNKNOWN
        if node.name in CONJUNCTIONS and len(node.inputs) == 2:
            return self.triangles(node.inputs[0], length) & self.triangles(node.inputs[1], length)
        if node.name == "tril" and not node.attrs.get("diagonal") and self.shape(name)[-2:] == (length, length):
            return self.triangles(node.inputs[0], length) & CAUSAL
        return self.triangles(node.inputs[0], length) if node.name in {"expand", *KEEP_VALUES} else UNKNOWN

    def _comparison(self, node: Node, length: int) -> Triangles:
        left, right = map(self.value, node.inputs)
        for relation, keys, queries in ((node.name, left, right), (MIRRORED[node.name], right, left)):
            if keys is not None and queries is not None:
                keys = torch.atleast_2d(keys)
                if keys.shape[-2:] == (1, length) and queries.shape[-2:] == (length, 1):
                    return compared(relation, keys[..., 0, :], queries[..., 0])
        return UNKNOWN

    def shape(self, name: Any) -> tuple[Any, ...]:
        """Empty for None."""
        return tuple(self.results[name].shape) if name in self.results else ()

    def source(self, name: Any, ops: set[str]) -> Any:
        """The operand from which one of `ops` made the tensor, perhaps through copies. None if there is none."""
        while (node := self.makers.get(name)) and node.name in ("clone", "contiguous", "slice"):
            if self.shape(node.inputs[0]) != self.shape(name):  # With symbolic sizes, `x[:, :, None, :]` slices too.
                break
            name = node.inputs[0]
        return node.inputs[0] if node and node.name in ops else None

    def before_repeating(self, name: Any) -> Any:
        """The keys or values whose heads were each repeated to make these, or else None."""
        shape = self.shape(name)
        if len(shape) != 4:
            return None
        repeated = self.source(name, {"repeat_interleave"})
        if repeated is None:
            expanded = self.source(name, RESHAPES)
            widened = self.source(expanded, {"expand"})
            repeated = self.source(widened, {"unsqueeze"})
            own = self.shape(repeated)
            if self.shape(widened) != (*own[:2], 1, *own[2:]) or self.shape(expanded)[:2] != own[:2]:
                return None
        elif self.makers[name].op != "aten.repeat_interleave.self_int":
            return None
        own = self.shape(repeated)
        return repeated if own[:1] + own[2:] == shape[:1] + shape[2:] else None


def facts_of_one_row(nodes: Sequence[Node], given: Sequence[Result], known: Mapping[str, Tensor]) -> Facts:
    rows = {name: each[:1] for name, each in known.items() if each.ndim and each.stride(0) == 0}
    sources = [with_one_row(each) if each.name in rows else each for each in given]
    return Facts(one_row_nodes(nodes, given, rows), sources, {**known, **rows})


def restored(node: Node, facts: Facts, of_one_row: Facts) -> Node:
    q, k, v, mask = [*node.inputs, None][:4]
    attrs, lengths = dict(node.attrs), (facts.shape(q)[-2], facts.shape(k)[-2])
    if mask is not None:
        if attrs.get("is_causal"):
            return node
        triangles = of_one_row.triangles(mask, lengths[0])
        if None in triangles:
            triangles = facts.triangles(mask, lengths[0])
        if triangles == CAUSAL and lengths[0] == lengths[1]:
            attrs["is_causal"] = True
        elif triangles != FULL:
            return node  # With a mask, only the slowest of CUDA's kernels takes grouped heads.
    keys, values = facts.before_repeating(k), facts.before_repeating(v)
    if keys and values and facts.shape(keys) == facts.shape(values) and facts.shape(k)[1:2] == facts.shape(q)[-3:-2]:
        k, v, attrs["enable_gqa"] = keys, values, True
    return node._replace(inputs=[q, k, v], attrs=attrs)


def with_attention_restored(nodes: Sequence[Node], given: Sequence[Result], known: Mapping[str, Tensor]) -> list[Node]:
    """`given` is the tensors that no node makes, and `known` the values of those that are the same in every call."""
    if all(node.op != ATTENTION for node in nodes):
        return list(nodes)
    facts, of_one_row = Facts(nodes, given, known), facts_of_one_row(nodes, given, known)
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        return [restored(node, facts, of_one_row) if node.op == ATTENTION else node for node in nodes]
