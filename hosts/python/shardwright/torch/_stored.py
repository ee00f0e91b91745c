"""A module's parameters and buffers, by name."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


def stored_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers under all their names."""
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


def first_names(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """A tied weight goes by the first of its names."""
    firsts: dict[int, str] = {}
    return {name: firsts.setdefault(id(tensor), name) for name, tensor in tensors.items()}


def distinct_tensors(module: nn.Module) -> dict[str, Tensor]:
    """A tied weight is listed once."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def like(tensor: Tensor, value: Tensor) -> Tensor:
    """The value as a parameter that learns or not as `tensor` does, or else as it is."""
    return nn.Parameter(value, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else value


def held_dtype(dtype: torch.dtype, is_trained: bool) -> torch.dtype:
    """A weight that is trained has a float32 copy, since small updates would vanish in 16 bits."""
    return torch.float32 if is_trained and dtype.is_floating_point and dtype.itemsize < 4 else dtype
