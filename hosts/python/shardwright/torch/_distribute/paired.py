"""The kernels for a call whose rule pairs two factors, so that it communicates by itself."""

import functools
from collections.abc import Callable
from typing import Any

from shardwright import _rank_program as ir
from shardwright._errors import Refusal
from shardwright.torch._attention import ATTENTION
from shardwright.torch._collectives import Group
from shardwright.torch._experts.operator import EXPERTS, routed_experts
from shardwright.torch._ring.attention import ring_attention


def paired_kernel(op: str, paired: ir.Paired, group: Group) -> Callable[..., Any]:
    """It takes the operator's own arguments."""
    peers = group.handle.group_name
    if (op, paired.by) == (ATTENTION, "ring"):
        return functools.partial(ring_attention, peers=peers, members=group.members, blocks=paired.blocks)
    if (op, paired.by) == (str(EXPERTS), "dispatch"):
        return functools.partial(routed_experts, peers=peers)
    raise Refusal(f"its rule pairs two factors by {paired.by}, and the PyTorch host has no such kernel for it")
