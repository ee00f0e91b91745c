"""Joins the ranks' calls into one: checks that they agree, and pads their batches to one shape."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardwright._errors import Refusal
from shardwright.torch._distribute.graphs import results_in
from shardwright.torch._process_groups import ProcessGroups, digest
from shardwright.torch._reader import Model

Shapes = dict[str, tuple[int, ...]]
Fillers = Mapping[str, float]


class Joined(NamedTuple):
    """What every rank knows after they have compared their calls."""

    shapes: Shapes  # Of each rank's inputs, once padded.
    is_padded: bool
    ones: frozenset[str]  # The masks that hide nothing on any rank.
    seed: int
    states: tuple[int, ...]  # Of each rank's module.


def described(value: Any) -> str:
    """All of an argument that a trace depends on, but for its shape."""
    if isinstance(value, DTensor):
        return "a DTensor"
    if not isinstance(value, Tensor):
        return repr(value)
    learns = " that requires a gradient" if value.requires_grad and torch.is_grad_enabled() else ""
    return f"a {value.ndim}-dimensional {value.dtype}{learns}"


def check_inputs(inputs: Mapping[str, Any]) -> None:
    for name, each in inputs.items():
        if isinstance(each, DTensor):
            raise Refusal(f"{name} is a DTensor; pass this rank's own rows as a plain tensor")
        if isinstance(each, Tensor) and each.requires_grad and torch.is_grad_enabled():
            raise Refusal(f"{name} requires a gradient, and only weights get one")


def is_mask(name: str, value: Tensor) -> bool:
    return "mask" in name and value.ndim == 2 and not value.is_floating_point() and not value.is_meta


def check_same(facts: Sequence[Mapping[str, Any]]) -> None:
    for rank, other in enumerate(facts):
        for name in sorted(facts[0].keys() | other.keys()):
            if (first := facts[0].get(name, "absent")) != (second := other.get(name, "absent")):
                raise Refusal(
                    f"the ranks must make the same call, but {name} is {first} on rank 0 and {second} on rank {rank}"
                )


def largest(shapes: Sequence[Shapes], fillers: Fillers | None) -> Shapes:
    common = {name: tuple(map(max, zip(*(each[name] for each in shapes), strict=True))) for name in shapes[0]}
    for rank, own in enumerate(shapes):
        for name in own:
            if own[name] != common[name] and name not in (fillers or {}):
                sizes = f"{name} is {list(own[name])} on rank {rank}, and up to {list(common[name])} on others"
                raise Refusal(f"{sizes}; give its filler in `pad`, or the same shape on every rank")
    return common


def join(
    inputs: Mapping[str, Any],
    facts: Mapping[str, Any],
    seed: int,
    state: int,
    fillers: Fillers | None,
    groups: ProcessGroups,
) -> Joined:
    """`facts` must be the same on every rank, as must scalars. While all agree, this takes one small collective."""
    tensors = {
        name: each for name, each in sorted(inputs.items()) if type(each) is not DTensor and isinstance(each, Tensor)
    }
    shapes = {name: tuple(each.shape) for name, each in tensors.items()}
    scalars = {f"the value of {name}": repr(x.item()) for name, x in tensors.items() if not x.ndim and not x.is_meta}
    masks = [name for name, each in tensors.items() if is_mask(name, each)][:62]
    ones = sum(bool((tensors[name] == 1).all()) << at for at, name in enumerate(masks))
    facts = {**facts, **scalars}
    numbers = groups.all_gather_ints([digest(sorted(facts.items())), digest(shapes), ones, seed, state])
    calls, sizes, flags, seeds, states = zip(*numbers, strict=True)
    if len(set(calls)) > 1:
        check_same(groups.all_gather_object(facts))
    check_inputs(inputs)
    if len(set(sizes)) > 1:
        return Joined(largest(groups.all_gather_object(shapes), fillers), True, frozenset(), seeds[0], states)
    full = frozenset(name for at, name in enumerate(masks) if all(each >> at & 1 for each in flags))
    return Joined(shapes, False, full, seeds[0], states)


def with_length_rounded(joined: Joined, unit: int, fillers: Fillers | None) -> Joined:
    """Pads the sequence to a multiple of `unit`, if each input that has it has a filler."""
    lengths = {name: shape[1] for name, shape in joined.shapes.items() if len(shape) > 1}
    length = max(lengths.values(), key=[*lengths.values()].count, default=0)
    names = [name for name, each in lengths.items() if each == length]
    if length % unit == 0 or any(name not in (fillers or {}) for name in names):
        return joined
    rounded = {name: (joined.shapes[name][0], length + -length % unit, *joined.shapes[name][2:]) for name in names}
    return joined._replace(shapes={**joined.shapes, **rounded}, is_padded=True, ones=frozenset())


def padded_to(value: Tensor, shape: Sequence[int], filler: float | None) -> Tensor:
    if value.shape == tuple(shape):
        return value.contiguous()
    assert filler is not None
    result = value.new_full(shape, filler)
    result[tuple(map(slice, value.shape))] = value
    return result


def whole_shapes(shapes: Shapes, ranks: int) -> Shapes:
    return {name: (shape[0] * ranks, *shape[1:]) if shape else () for name, shape in shapes.items()}


def rows_in(shapes: Shapes) -> int:
    """The leading extent that most inputs have."""
    leading = [shape[0] for shape in shapes.values() if shape]
    if not leading:
        raise Refusal("no input has a dimension, so there are no rows to divide among the ranks")
    return max(leading, key=lambda each: (leading.count(each), each))


def unpadded_shapes(padded: Model, short: Model, shared: Collection[str]) -> Shapes:
    """`short` is the module for as many rows as `padded`, at one rank's own lengths."""
    large, small = (results_in(each.outputs) for each in (padded, short))
    for name in large.keys() - shared:
        if name not in small or large[name].shape[0] != small[name].shape[0]:
            raise Refusal(
                f"the padding cannot be cut from {name}, whose rows depend on the length; leave it out with `outputs`"
            )
    return {name: tuple(map(int, small[name].shape)) for name in large if name not in shared}
