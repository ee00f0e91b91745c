"""Takes each rank's own rows to the stages that read them, and the outputs' rows back."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from shardwright.torch._collectives import as_bytes
from shardwright.torch._distribute.executables import Tensors
from shardwright.torch._process_groups import ProcessGroups


class Output(NamedTuple):
    """`shape` is that of what a rank gets: its own rows, or else the whole tensor."""

    place: int  # The pipeline rank that makes it.
    shape: tuple[int, ...]
    dtype: torch.dtype
    has_rows: bool


class Rows:
    """A stage of `width` ranks holds the batch in `pieces` consecutive runs, each on as many adjacent ranks.

    With 8 ranks, a width of 4 and 2 pieces, the rows of ranks 0 to 3 go to ranks 0 and 1, or 4 and 5, or all of those.
    """

    def __init__(self, everyone: ProcessGroups, width: int, pieces: int) -> None:
        self._everyone, self._width, self._copies = everyone, width, width // pieces
        self._share = everyone.size // pieces  # The ranks whose rows make a piece.
        self._place, within = divmod(everyone.rank, width)
        first = within // self._copies * self._share
        self._owners = range(first, first + self._share)

    def _first_holder(self, place: int, owner: int) -> int:
        return place * self._width + owner // self._share * self._copies

    def _exchange(self, sends: list[tuple[int, Tensor]], receives: list[tuple[int, Tensor]]) -> None:
        own, group, operations = self._everyone.rank, self._everyone.all_ranks.handle, list[Any]()
        kept = iter([each for rank, each in sends if rank == own])
        for operation, pairs in ((dist.irecv, receives), (dist.isend, sends)):
            operations += [
                dist.P2POp(operation, as_bytes(each), self._everyone.global_ranks[rank], group)
                for rank, each in pairs
                if rank != own and each.numel()
            ]
        works = dist.batch_isend_irecv(operations) if operations else []
        for each in (each for rank, each in receives if rank == own):
            each.copy_(next(kept))
        for work in works:
            work.wait()

    def spread(self, tensors: Tensors, readers: Mapping[str, Collection[int]]) -> Tensors:
        """`readers` has the pipeline ranks that need each input. This rank gets its piece of those that it needs."""
        if self._share == 1:
            return {name: tensors[name] for name in readers}
        sends, receives, pieces = list[tuple[int, Tensor]](), list[tuple[int, Tensor]](), dict[str, Tensor]()
        for name, places in readers.items():
            own = tensors[name]
            firsts = [self._first_holder(place, self._everyone.rank) for place in places]
            sends += [(first + copy, own) for first in firsts for copy in range(self._copies)]
            if self._place in places:
                parts = own.new_empty(self._share, *own.shape)
                receives += zip(self._owners, parts.unbind(), strict=True)
                pieces[name] = parts.flatten(0, 1)
        self._exchange(sends, receives)
        return pieces

    def collect(self, made: Tensors, outputs: Mapping[str, Output]) -> Tensors:
        """`made` has this rank's piece of the outputs that its stages make."""
        if self._share == 1:
            return made
        own, device = self._everyone.rank, self._everyone.device
        sends, receives, results = list[tuple[int, Tensor]](), list[tuple[int, Tensor]](), dict[str, Tensor]()
        for name, each in outputs.items():
            results[name] = torch.empty(each.shape, dtype=each.dtype, device=device)
            receives.append((self._source(each, own), results[name]))
            if each.place != self._place:
                continue
            piece = made[name].contiguous()
            if each.has_rows:
                parts = zip(self._owners, piece.view(self._share, *each.shape).unbind(), strict=True)
                sends += [(owner, part) for owner, part in parts if self._source(each, owner) == own]
            else:
                sends += [(owner, piece) for owner in range(own % self._width, self._everyone.size, self._width)]
        self._exchange(sends, receives)
        return results

    def _source(self, output: Output, owner: int) -> int:
        """The copies take turns."""
        if output.has_rows:
            return self._first_holder(output.place, owner) + owner % self._copies
        return output.place * self._width + owner % self._width
