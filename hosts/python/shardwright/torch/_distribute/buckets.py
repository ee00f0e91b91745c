"""Several collectives of one kind as one functional collective, in two halves so that compute can run between them."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from shardwright.torch._collectives import BACKEND_DTYPES, Collective, padded, resized
from shardwright.torch._distribute.code import TensorType, c10d

# Gloo's all-reduce goes twice round a ring. Up to this many bytes sent, it is quicker to send each rank everything.
SHORT = 1024
REDUCE_NAMES = {"sum": "sum", "prod": "product", "max": "max", "min": "min"}
COMBINATIONS: dict[str, Any] = {"sum": torch.add, "prod": torch.mul, "max": torch.maximum, "min": torch.minimum}


def kind_of(collective: Collective, dtype: torch.dtype) -> Hashable:
    """Collectives of one kind can share a bucket."""
    return collective.op, collective.reduce, collective.group.handle.group_name, collective.group.members, dtype


def key_of(collective: Collective) -> Hashable:
    lengths = tuple(collective.send), tuple(collective.receive)
    return kind_of(collective, torch.uint8), collective.split_axis, collective.concat_axis, lengths


def joined(tensors: Sequence[Tensor]) -> Tensor:
    flat = [each.reshape(-1) for each in tensors]
    return flat[0].contiguous() if len(flat) == 1 else torch.cat(flat)


def cut(flat: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    parts = flat.split_with_sizes([math.prod(shape) for shape in shapes]) if len(shapes) > 1 else [flat]
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def prefers_all_to_all(group: dist.ProcessGroup) -> bool:
    """Gloo's reduce-scatter is an all-reduce, and its all-gather holds the result twice. An all-to-all does neither."""
    return bool(dist.get_backend(group) == "gloo")


class Bucket:
    """`types` are those of the collectives' operands."""

    def __init__(self, collectives: Sequence[Collective], types: Sequence[TensorType]) -> None:
        first, self._dtype = collectives[0], types[0].dtype
        self._members = list(zip(collectives, (each.shape for each in types), strict=True))
        self._op, self._reduce, self._group = first.op, first.reduce, first.group
        self._name, self._size = first.group.handle.group_name, len(first.group.members)
        self._reduces = self._op in ("AllReduce", "ReduceScatter")
        self._exchanges = prefers_all_to_all(first.group.handle)
        self._is_short = (self._size - 1) * sum(math.prod(each.shape) for each in types) * self._dtype.itemsize <= SHORT
        self._rank = first.group.members.index(first.group.own)
        self.key = tuple(map(key_of, collectives)), tuple(types)

    def _to_wire(self, flat: Tensor) -> Tensor:
        """Backends lack some dtypes. Those are moved as bytes, and reduced in a wider one."""
        if flat.dtype in BACKEND_DTYPES:
            return flat
        if not self._reduces:
            return flat.view(torch.uint8)
        if flat.is_complex():
            return torch.view_as_real(flat).view(-1)
        return flat.to(torch.float32 if flat.is_floating_point() else torch.int32)

    def _from_wire(self, flat: Tensor) -> Tensor:
        return flat.to(self._dtype) if self._reduces and not self._dtype.is_complex else flat.view(self._dtype)

    def _incoming_shapes(self) -> list[list[int]]:
        """Of an all-to-all: by the sender's rank, and then by collective."""
        return [
            resized(resized(shape, each.split_axis, each.send[self._group.own]), each.concat_axis, each.receive[member])
            for member in self._group.members
            for each, shape in self._members
        ]

    def _outgoing(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """By the receiver's rank, and then by collective."""
        by_collective = []
        for (each, _), x in zip(self._members, operands, strict=True):
            pieces = x.split_with_sizes(each.send, each.split_axis)
            length = max(each.send)
            by_collective.append([padded(p, each.split_axis, length) for p in pieces] if self._reduces else pieces)
        return [pieces[member] for member in self._group.members for pieces in by_collective]

    def _counts(self, shapes: Sequence[Sequence[int]], wire: Tensor) -> list[int]:
        count, scale = len(self._members), self._dtype.itemsize // wire.dtype.itemsize
        return [scale * sum(map(math.prod, shapes[at : at + count])) for at in range(0, len(shapes), count)]

    def _exchange(self, others: Sequence[Tensor], own: Tensor) -> list[Tensor]:
        """Each other rank is sent a piece of the size of `own`, which stays here."""
        own = self._to_wire(own)
        counts = [0 if rank == self._rank else len(own) for rank in range(self._size)]
        return [c10d.all_to_all_single(self._to_wire(joined(others)), counts, counts, self._name), own]

    def start(self, *operands: Tensor) -> list[Tensor]:
        """Returns what `finish` takes. Nothing else may read it."""
        if self._op == "AllReduce" and self._exchanges and self._is_short and self._size > 1:
            own = joined(operands)
            return self._exchange([own] * (self._size - 1), own)
        if self._op == "AllReduce":
            reduce = c10d.all_reduce_ if len(operands) > 1 else c10d.all_reduce
            return [reduce(self._to_wire(joined(operands)), REDUCE_NAMES[self._reduce], self._name)]
        if self._op == "AllGather":
            pairs = zip(self._members, operands, strict=True)
            own = joined([padded(x, each.concat_axis, max(each.receive)) for (each, _), x in pairs])
            if self._exchanges:
                return self._exchange([own] * (self._size - 1), own)
            return [c10d.all_gather_into_tensor(self._to_wire(own), self._size, self._name)]
        pieces = self._outgoing(operands)
        if self._reduces and self._exchanges:
            first, end = self._rank * len(operands), (self._rank + 1) * len(operands)
            return self._exchange(pieces[:first] + pieces[end:], joined(pieces[first:end]))
        wire = self._to_wire(joined(pieces))
        if self._reduces:
            return [c10d.reduce_scatter_tensor(wire, REDUCE_NAMES[self._reduce], self._size, self._name)]
        counts = self._counts(self._incoming_shapes(), wire), self._counts([each.shape for each in pieces], wire)
        return [c10d.all_to_all_single(wire, *counts, self._name)]

    def finish(self, pending: Tensor, own: Tensor | None = None) -> list[Tensor]:
        wire = c10d.wait_tensor(pending)
        if self._op == "AllReduce":
            total = wire if own is None else self._combined(wire, own)
            return cut(self._from_wire(total), [shape for _, shape in self._members])
        if self._op not in ("AllGather", "ReduceScatter"):
            return self._concatenated(cut(self._from_wire(wire), self._incoming_shapes()))
        if own is None:
            return self._scattered(wire) if self._reduces else self._gathered(wire)
        if self._reduces:
            return self._scattered(self._combined(wire, own))
        shapes, by_rank = self._padded_shapes(), self._by_rank(wire, own)
        return self._concatenated([piece for each in by_rank for piece in cut(self._from_wire(each), shapes)])

    def _by_rank(self, others: Tensor, own: Tensor) -> list[Tensor]:
        pieces = list(others.view(self._size - 1, len(own)).unbind())
        return [*pieces[: self._rank], own, *pieces[self._rank :]]

    def _combined(self, others: Tensor, own: Tensor) -> Tensor:
        """In one order on every rank, so that all get the same bits."""
        return functools.reduce(COMBINATIONS[self._reduce], self._by_rank(others, own))

    def _padded_shapes(self) -> list[list[int]]:
        """Of one rank's operands of an all-gather."""
        return [resized(shape, each.concat_axis, max(each.receive)) for each, shape in self._members]

    def _scattered(self, wire: Tensor) -> list[Tensor]:
        shapes = [resized(shape, each.split_axis, max(each.send)) for each, shape in self._members]
        pairs = zip(self._members, cut(self._from_wire(wire), shapes), strict=True)
        return [part.narrow(each.split_axis, 0, each.send[self._group.own]) for (each, _), part in pairs]

    def _gathered(self, wire: Tensor) -> list[Tensor]:
        (first, shape), in_order = self._members[0], self._group.members == tuple(range(self._size))
        if len(self._members) == 1 and first.concat_axis == 0 and len(set(first.receive)) == 1 and in_order:
            return [self._from_wire(wire).view(resized(shape, 0, sum(first.receive)))]
        return self._concatenated(cut(self._from_wire(wire), self._padded_shapes() * self._size))

    def _concatenated(self, received: Sequence[Tensor]) -> list[Tensor]:
        results = []
        for at, (each, _) in enumerate(self._members):
            pieces = zip(self._group.to_members(received[at :: len(self._members)]), each.receive, strict=True)
            axis = each.concat_axis
            results.append(torch.cat([p if p.shape[axis] == n else p.narrow(axis, 0, n) for p, n in pieces], axis))
        return results


class Traceable(Collective):
    """A blocking collective that can be traced, as can its transpose."""

    @staticmethod
    def of(collective: Collective) -> "Traceable":
        return Traceable(**{each.name: getattr(collective, each.name) for each in fields(collective)})

    def transposed(self) -> "Traceable":
        return Traceable.of(super().transposed())

    def __call__(self, x: Tensor) -> Tensor:
        bucket = Bucket([self], [TensorType.of(x)])
        return bucket.finish(*bucket.start(x))[0]
