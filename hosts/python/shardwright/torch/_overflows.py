"""Has GradScaler skip a step, and lower its scale, on all ranks if the gradients overflow on any."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler

from shardwright.torch._process_groups import ProcessGroups

Flags = dict[torch.device, Tensor]  # Whether a gradient on that device is not finite.


def share_overflows(ranks_of: Callable[[Tensor], ProcessGroups | None]) -> None:
    """From now on. `ranks_of` gives the ranks that hold the rest of a weight's model, or None for any other tensor."""
    usual = GradScaler._unscale_grads_

    @functools.wraps(usual)
    def unscale(self: GradScaler, optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> Flags:
        flags = usual(self, optimizer, *args, **kwargs)
        weights = (each for group in optimizer.param_groups for each in group["params"])
        if (ranks := next(filter(None, map(ranks_of, weights)), None)) is None:
            return flags
        own = sum((each.to(ranks.device) for each in flags.values()), torch.zeros(1, device=ranks.device))
        return {ranks.device: ranks.all_gather_short(own).max()}

    GradScaler._unscale_grads_ = unscale  # type: ignore[method-assign]
