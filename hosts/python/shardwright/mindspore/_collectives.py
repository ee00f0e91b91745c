"""What MindSpore's collectives compute, in NumPy, for those that its CPU backend lacks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright._arrays import REDUCTIONS, Array

NAMES = ("AllGather", "AllReduce", "AlltoAll", "AlltoAllV", "ReduceScatter")


@dataclass(frozen=True)
class Collective:
    op: str
    ranks: tuple[int, ...]
    attributes: dict[str, Any]  # An AlltoAllV's counts of elements are here too, as "send".
    dtype: np.dtype[Any]

    def runs_on_cpu(self, world: Sequence[int]) -> bool:
        is_sum = self.op == "AllReduce" and self.attributes["op"] == "sum"
        return (is_sum or self.op == "AllGather") and self.dtype == np.float32 and self.ranks == tuple(world)

    def pieces(self, operand: Array) -> list[Array]:
        """What this rank gives to each member."""
        count = len(self.ranks)
        if self.op == "AlltoAllV":
            return np.split(operand, np.cumsum(self.attributes["send"])[:-1])
        if self.op in ("AlltoAll", "ReduceScatter"):
            return np.split(operand, count, self.attributes.get("split_dim", 0))
        return [operand] * count

    def joined(self, pieces: Sequence[Array]) -> Array:
        """This rank's result, from what each member gave it."""
        if self.op in ("AllReduce", "ReduceScatter"):
            return np.asarray(functools.reduce(REDUCTIONS[self.attributes["op"]], pieces))
        return np.concatenate(pieces, self.attributes.get("concat_dim", 0))
