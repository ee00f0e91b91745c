"""The five collectives of docs/programs.md, on MPI. Pieces are packed only where they are not contiguous already."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from mpi4py import MPI

from shardwright._arrays import Array
from shardwright._errors import Refusal
from shardwright.runtime.messages import bytes_of, fits_one_call, swap
from shardwright.runtime.reductions import reduce_into
from shardwright.runtime.subgraphs import Collective

# Libraries differ on narrow integers that overflow and on the maximum of a NaN, and lack the narrow floats.
SUMMED_BY_MPI = {np.dtype(name) for name in ("float32", "float64", "int32", "int64")}
# If all members' operands together are no larger, each reduces them all, which saves a second round of messages.
SMALL_BYTES = 1 << 16


def resized(shape: Sequence[int], axis: int, length: int) -> list[int]:
    return [length if dim == axis else extent for dim, extent in enumerate(shape)]


def counts_of(shape: Sequence[int], axis: int, lengths: Sequence[int]) -> list[int]:
    return [math.prod(resized(shape, axis, length)) for length in lengths]


def pieces_of(array: Array, axis: int, lengths: Sequence[int]) -> list[Array]:
    ends = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [array[(slice(None),) * axis + (slice(start, stop),)] for start, stop in ends]


def packed(array: Array, axis: int, lengths: Sequence[int]) -> Array:
    """Flat, with the pieces along `axis` one after another."""
    if sum(lengths) != array.shape[axis]:
        raise Refusal(f"the sizes {list(lengths)} do not cut axis {axis} of {list(array.shape)}")
    if math.prod(array.shape[:axis]) == 1:
        return array.reshape(-1)
    flat = np.empty(array.size, array.dtype)
    slots = pieces_of(flat, 0, counts_of(array.shape, axis, lengths))
    for slot, piece in zip(slots, pieces_of(array, axis, lengths), strict=True):
        slot.reshape(piece.shape)[...] = piece
    return flat


def unpacked(flat: Array, shape: Sequence[int], axis: int, lengths: Sequence[int]) -> Array:
    """Joins along `axis` pieces that lie one after another, and have `shape` but for their lengths."""
    if math.prod(shape[:axis]) == 1:
        return flat.reshape(resized(shape, axis, sum(lengths)))
    slots = zip(pieces_of(flat, 0, counts_of(shape, axis, lengths)), lengths, strict=True)
    return np.concatenate([slot.reshape(resized(shape, axis, length)) for slot, length in slots], axis)


class MpiCollective:
    """One collective of a program, over the communicator of its group."""

    def __init__(self, collective: Collective, members: MPI.Intracomm) -> None:
        self._attributes = collective.attributes
        self._result_shape = collective.result_shape
        self._members = members
        self._known_lengths: list[int] | None = None
        forms: dict[str, Callable[[Array], Array]] = {
            "AllReduce": self._all_reduce,
            "ReduceScatter": self._reduce_scatter,
            "AllGather": self._all_gather,
            "AllToAll": self._all_to_all,
            "Exchange": self._exchange,
        }
        if collective.op not in forms:
            raise Refusal(f"there is no collective '{collective.op}'")
        self.run = forms[collective.op]

    def _lengths(self, operand: Array, axis: int) -> list[int]:
        """Each member's length along `axis`. No attribute has them, so they are asked for: once, if they are fixed."""
        if self._known_lengths is not None:
            return self._known_lengths
        found = np.empty(self._members.size, np.int64)
        self._members.Allgather(np.array([operand.shape[axis]], np.int64), found)
        lengths: list[int] = found.tolist()
        if self._result_shape and self._result_shape[axis] is not None:
            self._known_lengths = lengths
        return lengths

    def _all_reduce(self, operand: Array) -> Array:
        if self._attributes["reduce"] == "sum" and operand.dtype in SUMMED_BY_MPI and fits_one_call(operand):
            result = np.empty_like(operand)
            self._members.Allreduce(operand, result)
            return result
        flat, result, size = operand.reshape(-1), np.empty(operand.size, operand.dtype), self._members.size
        if size * operand.nbytes <= SMALL_BYTES:
            self._reduce([flat] * size, result)
        else:
            counts = [(operand.size + member) // size for member in range(size)]
            own = np.empty(counts[self._members.rank], operand.dtype)
            self._reduce(pieces_of(flat, 0, counts), own)
            self._gather(own, result, counts)
        return result.reshape(operand.shape)

    def _reduce_scatter(self, operand: Array) -> Array:
        axis, sizes = self._attributes["axis"] % operand.ndim, self._attributes["sizes"]
        result = np.empty(resized(operand.shape, axis, sizes[self._members.rank]), operand.dtype)
        pieces = pieces_of(packed(operand, axis, sizes), 0, counts_of(operand.shape, axis, sizes))
        self._reduce(pieces, result.reshape(-1))
        return result

    def _all_gather(self, operand: Array) -> Array:
        axis = self._attributes["axis"] % operand.ndim
        lengths = self._lengths(operand, axis)
        counts = counts_of(operand.shape, axis, lengths)
        flat = np.empty(sum(counts), operand.dtype)
        self._gather(operand.reshape(-1), flat, counts)
        return unpacked(flat, operand.shape, axis, lengths)

    def _all_to_all(self, operand: Array) -> Array:
        split, concat = (self._attributes[name] % operand.ndim for name in ("split_axis", "concat_axis"))
        sizes = self._attributes["sizes"]
        shape = resized(operand.shape, split, sizes[self._members.rank])
        lengths = self._lengths(operand, concat) if split != concat else [shape[split]] * len(sizes)
        send, receive = counts_of(operand.shape, split, sizes), counts_of(shape, concat, lengths)
        flat = np.empty(sum(receive), operand.dtype)
        self._swap(pieces_of(packed(operand, split, sizes), 0, send), flat, receive)
        return unpacked(flat, shape, concat, lengths)

    def _exchange(self, operand: Array) -> Array:
        send, receive = self._attributes["send"], self._attributes["receive"]
        result = np.empty(sum(receive), operand.dtype)
        self._swap(pieces_of(packed(operand, 0, send), 0, send), result, receive)
        return result

    def _swap(self, pieces: list[Array], result: Array, counts: Sequence[int]) -> None:
        """Sends each member its piece, and lays theirs, of `counts` elements, end to end."""
        slots, rank = pieces_of(result, 0, counts), self._members.rank
        slots[rank][...] = pieces[rank]
        swap(self._members, pieces, slots)

    def _gather(self, own: Array, result: Array, counts: Sequence[int]) -> None:
        if fits_one_call(result):
            self._members.Allgatherv(bytes_of(own), (bytes_of(result), [each * own.itemsize for each in counts]))
        else:
            self._swap([own] * len(counts), result, counts)

    def _reduce(self, pieces: list[Array], result: Array) -> None:
        """Sends each member its piece, and reduces theirs."""
        rank = self._members.rank
        operands = [piece if member == rank else np.empty_like(result) for member, piece in enumerate(pieces)]
        swap(self._members, pieces, operands)
        reduce_into(result, self._attributes["reduce"], operands)
