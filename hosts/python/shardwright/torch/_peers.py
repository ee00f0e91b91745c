"""The ranks with which a paired call communicates from inside its kernel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor


class Peers(NamedTuple):
    """A process group by its name, which an operator's schema can hold. Without one, this rank is alone."""

    name: str = ""

    @property
    def handle(self) -> dist.ProcessGroup:
        return torch._C._distributed_c10d._resolve_process_group(dist.distributed_c10d.GroupName(self.name))

    @property
    def size(self) -> int:
        return self.handle.size() if self.name else 1

    @property
    def rank(self) -> int:
        return self.handle.rank() if self.name else 0

    def send(self, rows: Tensor, outgoing: Sequence[int], incoming: Sequence[int]) -> Callable[[], Tensor]:
        """Starts an all-to-all with those counts of rows for each rank. The result waits for what arrives."""
        if not self.name:
            return lambda: rows
        arriving = rows.new_empty(sum(incoming), *rows.shape[1:])
        work = dist.all_to_all_single(arriving, rows.contiguous(), [*incoming], [*outgoing], self.handle, True)

        def arrived() -> Tensor:
            work.wait()
            return arriving

        return arrived

    def gather(self, x: Tensor) -> Tensor:
        """Every rank's tensor, stacked."""
        ones = [1] * self.size
        return self.send(x.expand(self.size, *x.shape), ones, ones)()
