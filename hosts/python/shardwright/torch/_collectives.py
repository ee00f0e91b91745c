"""The five collectives on torch.distributed, and their transposes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

REDUCE_OPS = {
    "sum": dist.ReduceOp.SUM,
    "prod": dist.ReduceOp.PRODUCT,
    "max": dist.ReduceOp.MAX,
    "min": dist.ReduceOp.MIN,
}
REDUCTIONS: dict[str, Any] = {"sum": torch.sum, "prod": torch.prod, "max": torch.amax, "min": torch.amin}
TRANSPOSES = {"AllGather": "ReduceScatter", "ReduceScatter": "AllGather"}
# Both gloo and NCCL take these. Others are moved as bytes, and reduced in a wider dtype.
BACKEND_DTYPES = {
    torch.uint8,
    torch.int8,
    torch.int32,
    torch.int64,
    torch.half,
    torch.bfloat16,
    torch.float,
    torch.double,
}


class Group(NamedTuple):
    """A process group, and how its order of ranks maps to the order in which a program lists the members."""

    handle: dist.ProcessGroup
    members: tuple[int, ...]  # For each rank of the process group, its place in the program's order.
    own: int  # This rank's place.

    def to_ranks(self, by_member: Sequence[Tensor]) -> list[Tensor]:
        return [by_member[member] for member in self.members]

    def to_members(self, by_rank: Sequence[Tensor]) -> list[Tensor]:
        return [by_rank[rank] for rank in sorted(range(len(by_rank)), key=self.members.__getitem__)]


def as_bytes(tensor: Tensor) -> Tensor:
    """Backends lack some dtypes. This is a view, so the tensor must be contiguous."""
    return tensor.view(-1).view(torch.uint8)


def resized(shape: Sequence[int], axis: int, length: int) -> list[int]:
    return [*shape[:axis], length, *shape[axis + 1 :]]


def padded(x: Tensor, axis: int, length: int) -> Tensor:
    """Backends gather and scatter only pieces of one size."""
    missing = length - x.shape[axis]
    return torch.cat([x, x.new_zeros(resized(x.shape, axis, missing))], axis) if missing else x


@dataclass(frozen=True)
class Collective:
    """The operand is cut along `split_axis` into the lengths `send`, and the result joined from those of `receive`."""

    op: str
    group: Group
    reduce: str = "sum"
    split_axis: int = 0
    send: Sequence[int] = ()
    concat_axis: int = 0
    receive: Sequence[int] = ()

    def transposed(self) -> "Collective":
        op = TRANSPOSES.get(self.op, self.op)
        return Collective(op, self.group, "sum", self.concat_axis, self.receive, self.split_axis, self.send)

    def __call__(self, x: Tensor) -> Tensor:
        if x.is_complex() and self.reduce == "sum":
            return torch.view_as_complex(self(torch.view_as_real(x.resolve_conj())))
        if x.dtype not in BACKEND_DTYPES and not x.is_complex():
            if self.op in ("AllReduce", "ReduceScatter"):
                return self(x.to(torch.float32 if x.is_floating_point() else torch.int64)).to(x.dtype)
            return self(x.unsqueeze(-1).view(torch.uint8)).contiguous().view(x.dtype).squeeze(-1)
        match self.op:
            case "AllReduce":
                return self._all_reduce(x)
            case "AllGather":
                return self._all_gather(x)
            case "ReduceScatter":
                return self._reduce_scatter(x)
        return self._all_to_all(x)

    def backward(self, gradient: Tensor, operand: Tensor | None = None) -> Tensor:
        """Only a reduction other than a sum needs the `operand`, to weigh it against those of the other members."""
        gradient = self.transposed()(gradient)
        if operand is None:
            return gradient
        gather = replace(self, op="AllGather", concat_axis=0, receive=[1] * len(self.group.members))
        with torch.enable_grad():
            operands = gather(operand[None]).requires_grad_()
            result = REDUCTIONS[self.reduce](operands, 0)
            return torch.autograd.grad(result, operands, gradient)[0][self.group.own]

    def _all_reduce(self, x: Tensor) -> Tensor:
        result = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(result, REDUCE_OPS[self.reduce], self.group.handle)
        return result

    def _all_gather(self, x: Tensor) -> Tensor:
        axis, count = self.concat_axis, len(self.receive)
        own = padded(x, axis, max(self.receive)).contiguous()
        everyone = own.new_empty(count, *own.shape)
        dist.all_gather_into_tensor(everyone.view(-1), own.view(-1), self.group.handle)
        if axis == 0 and len(set(self.receive)) == 1 and self.group.members == tuple(range(count)):
            return everyone.flatten(0, 1)
        pieces = zip(self.group.to_members(everyone.unbind()), self.receive, strict=True)
        return torch.cat([piece.narrow(axis, 0, length) for piece, length in pieces], axis)

    def _reduce_scatter(self, x: Tensor) -> Tensor:
        axis = self.split_axis
        pieces = [padded(piece, axis, max(self.send)) for piece in x.split_with_sizes(self.send, axis)]
        everyone, own = torch.stack(self.group.to_ranks(pieces)).contiguous(), x.new_empty(pieces[0].shape)
        dist.reduce_scatter_tensor(own.view(-1), everyone.view(-1), REDUCE_OPS[self.reduce], self.group.handle)
        return own.narrow(axis, 0, self.send[self.group.own])

    def _all_to_all(self, x: Tensor) -> Tensor:
        pieces = x.split_with_sizes(self.send, self.split_axis)
        kept = pieces[self.group.own].shape
        shapes = [torch.Size(resized(kept, self.concat_axis, self.receive[each])) for each in self.group.members]
        outgoing, counts = [each.reshape(-1) for each in self.group.to_ranks(pieces)], [each.numel() for each in shapes]
        incoming = x.new_empty(sum(counts))
        dist.all_to_all_single(incoming, torch.cat(outgoing), counts, list(map(len, outgoing)), self.group.handle)
        received = [flat.view(shape) for flat, shape in zip(incoming.split_with_sizes(counts), shapes, strict=True)]
        return torch.cat(self.group.to_members(received), self.concat_axis)
