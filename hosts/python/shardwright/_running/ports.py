"""From a whole input to each rank's slice, and from the ranks' slices to a whole output."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardwright._arrays import REDUCTIONS, Array
from shardwright._errors import Refusal
from shardwright._layouts import shard
from shardwright._running.manifest import Port

# What the other ranks of a pending input are given, so that the reduction yields the first one's slice.
NEUTRAL = {"sum": 0, "prod": 1}


def is_fixed(extent: int | str) -> bool:
    return isinstance(extent, int) and extent >= 0


def index_of(runs_by_dim: Sequence[Sequence[range]], shape: Sequence[int]) -> tuple[Any, ...]:
    """A NumPy index, which gives a view unless the layout is strided. A dimension held whole may have any length."""
    index: list[Any] = [slice(None)] * len(shape)
    strided = [dim for dim, runs in enumerate(runs_by_dim) if len(runs) > 1]
    # Index arrays keep their places in the result only if they are neighbours.
    span = range(strided[0], strided[-1] + 1) if strided else range(0)
    for dim, runs in enumerate(runs_by_dim):
        if dim in span:
            flat = np.array([at for run in runs for at in run], np.intp)
            index[dim] = flat.reshape([-1 if other == dim else 1 for other in span])
        elif sum(map(len, runs)) != shape[dim]:
            index[dim] = slice(runs[0].start, runs[0].stop) if runs else slice(0)
    return (*index, ...)


class PortSharding:
    """Which slice of one input or output each rank holds, at any length."""

    def __init__(self, port: Port, mesh: Mapping[str, int], ranks: int) -> None:
        self.port = port
        self._shards = functools.lru_cache(maxsize=4)(
            lambda shape: [shard(port.layout, shape, mesh, rank) for rank in range(ranks)]
        )
        # At this length no piece is empty, so the shards tell which ranks hold the same one.
        self._nominal = tuple(int(extent) if is_fixed(extent) else ranks for extent in port.shape)
        self.shards = self._shards(self._nominal)
        self._indices = [index_of(each.indices, self._nominal) for each in self.shards]
        held = zip(port.shape, self.shards[0].shape, strict=True)
        self._splits_length = any(not is_fixed(extent) and own < ranks for extent, own in held)

    def _index(self, rank: int, shape: tuple[int, ...]) -> tuple[Any, ...]:
        index = self._indices[rank]
        # One of several index arrays may span an extent that varies.
        if self._splits_length or sum(isinstance(entry, np.ndarray) for entry in index) > 1:
            return index_of(self._shards(shape)[rank].indices, shape)
        return index

    def _extent(self, dim: int, pieces: Mapping[int, Array]) -> int:
        """Of the whole tensor."""
        if is_fixed(stated := self.port.shape[dim]):
            return int(stated)
        return sum({self.shards[rank].indices[dim]: piece.shape[dim] for rank, piece in pieces.items()}.values())

    def piece(self, whole: Array, rank: int) -> Array:
        own = self.shards[rank]
        piece: Array = whole[self._index(rank, whole.shape)]
        if rank != own.pending[0] and own.reduce in NEUTRAL:
            return np.full_like(piece, NEUTRAL[own.reduce])
        return piece

    def is_source(self, rank: int) -> bool:
        """Whether `join` needs this rank's piece: of several copies it takes the first."""
        return bool(rank == self.shards[rank].copies[0])

    def join(self, pieces: Mapping[int, Array]) -> Array:
        """The whole tensor, from the piece of each rank that is a source."""
        reduced = {
            rank: np.asarray(functools.reduce(REDUCTIONS[own.reduce], [pieces[member] for member in own.pending]))
            for rank in pieces
            if rank == (own := self.shards[rank]).pending[0]
        }
        first = reduced[0]
        if len(reduced) == 1:
            return first
        whole = np.empty([self._extent(dim, reduced) for dim in range(first.ndim)], first.dtype)
        for rank, piece in reduced.items():
            whole[self._index(rank, whole.shape)] = piece
        return whole


def as_dtype(name: str, given: Any, dtype: np.dtype[Any]) -> Array:
    array = np.asarray(given)
    if array.dtype == np.dtype((np.void, dtype.itemsize)) and dtype.isbuiltin != 1:
        return array.view(dtype)  # As an .npz file holds bfloat16 and its like.
    # Python's own numbers have no width that the caller chose.
    is_plain = isinstance(given, list | tuple | int | float)
    if not np.can_cast(array.dtype, dtype, "same_kind" if is_plain else "safe"):
        raise Refusal(f"the input '{name}' is {array.dtype}, and the programs take {dtype}")
    return np.asarray(given if is_plain else array, dtype)


def check_shapes(arrays: Mapping[str, Array], ports: Mapping[str, Port]) -> dict[str, int]:
    """Returns the value of each symbol."""
    symbols: dict[str, tuple[int, str]] = {}
    for name, array in arrays.items():
        stated = ports[name].shape
        extents = list(zip(stated, array.shape, strict=False))
        if array.ndim != len(stated) or any(is_fixed(want) and want != found for want, found in extents):
            wanted = ", ".join(map(str, stated))
            raise Refusal(f"the input '{name}' has the shape {list(array.shape)}, and the programs take [{wanted}]")
        for symbol, found in extents:
            if isinstance(symbol, str):
                known, source = symbols.setdefault(symbol, (found, name))
                if known != found:
                    raise Refusal(f"{symbol} is {known} in the input '{source}' but {found} in '{name}'")
    return {symbol: value for symbol, (value, _) in symbols.items()}
