"""Has PyTorch's Adam and AdamW step the shards themselves, since DTensor's dispatch costs 10 to 25 us for each call.

Their `step` first lists a group's parameters, gradients and moments, and then works on those lists. Only the lists
change here, so the optimiser's own state stays in DTensors.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from shardwright.torch._distribute.elementwise import is_local

LISTS = 5  # Parameters, gradients and three moments. The counts of steps come after them.


def listing_shards(optimizer: Adam, group: dict[str, Any], *lists: list[Any]) -> Any:
    has_complex = type(optimizer)._init_group(optimizer, group, *lists)
    columns: Sequence[list[Any]] = [each for each in lists[:LISTS] if each]
    is_plain = not group["differentiable"] and all(type(each) is Tensor for each in lists[LISTS])
    if columns and is_plain and all(is_local(first, others) for first, *others in zip(*columns, strict=True)):
        torch.autograd.graph.increment_version(columns[0])  # So that a pending backward pass notices the step.
        for column in columns:
            column[:] = [each._local_tensor for each in column]
    return has_complex


def before_step(optimizer: Optimizer, *_: Any) -> None:
    if not torch.compiler.is_compiling() and type(optimizer) in (Adam, AdamW):
        vars(optimizer).setdefault("_init_group", functools.partial(listing_shards, optimizer))  # type: ignore[arg-type]


def after_step(optimizer: Optimizer, *_: Any) -> None:
    if not torch.compiler.is_compiling() and getattr(vars(optimizer).get("_init_group"), "func", 0) is listing_shards:
        del vars(optimizer)["_init_group"]


@functools.cache
def step_on_shards() -> None:
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
