"""The weights that other pipeline ranks hold. A module keeps a stand-in on the meta device for each, and lists none."""

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Iterator

import torch
import torch.distributed as dist
from torch import Tensor, nn

from shardwright._layouts import Shard
from shardwright.torch._collectives import as_bytes
from shardwright.torch._process_groups import ProcessGroups
from shardwright.torch._shard_spec import ShardSpec


@dataclasses.dataclass(frozen=True)
class StagedSpec(ShardSpec):
    """Of a weight that only the pipeline rank `holder` has. The others' shards are empty, so they read nothing."""

    holder: int
    everyone: ProcessGroups

    @property
    def is_here(self) -> bool:
        return self.everyone.rank // self.groups.size == self.holder

    @functools.cached_property
    def own(self) -> Shard:
        shard = self.shard_of(self.groups.rank)
        return shard if self.is_here else shard._replace(shape=(0,))

    def gather(self, local: Tensor, receiver: int | None = None) -> Tensor | None:
        """All ranks of all stages call it, and `receiver` counts through them."""
        everyone, first = self.everyone, self.holder * self.groups.size
        whole = super().gather(local, 0) if self.is_here else None
        if receiver is None:
            return everyone.broadcast(local.new_empty(self.shape, device="meta") if whole is None else whole, first)
        ranks, group = everyone.global_ranks, everyone.all_ranks.handle
        if receiver != first and whole is not None:
            dist.send(as_bytes(whole.contiguous()), ranks[receiver], group)
        elif receiver != first and everyone.rank == receiver:
            whole = torch.empty(self.shape, dtype=local.dtype, device=everyone.device)
            dist.recv(as_bytes(whole), ranks[first], group)
        return whole if everyone.rank == receiver else None


def hide(module: nn.Module, stand_ins: Collection[Tensor]) -> None:
    """Each stays in reach as an attribute, so that a script may read its shape, or freeze it, on every rank."""
    hidden = set(map(id, stand_ins))
    for each in module.modules():
        for name, parameter in each._parameters.items():
            if id(parameter) in hidden:
                vars(each)[name], each._parameters[name] = parameter, None


@contextlib.contextmanager
def listing_all(module: nn.Module) -> Iterator[None]:
    """Inside, the stand-ins are parameters."""
    slots = [(each, name) for each in module.modules() for name in each._parameters if name in vars(each)]
    for each, name in slots:
        each._parameters[name] = vars(each).pop(name)
    try:
        yield
    finally:
        for each, name in slots:
            vars(each)[name], each._parameters[name] = each._parameters[name], None


def follow_holders(module: nn.Module, everyone: ProcessGroups) -> None:
    """Every rank calls it. A loop over `parameters()` freezes or casts only a rank's own, so the stand-ins follow."""
    own = {name: (each.requires_grad, each.dtype) for name, each in module.named_parameters()}
    held = {name: facts for theirs in everyone.all_gather_object(own) for name, facts in theirs.items()}
    with listing_all(module):
        for name, each in module.named_parameters():
            if name not in own and name in held:
                each.requires_grad_(False).data = each.data.to(held[name][1])
                each.requires_grad_(held[name][0])
