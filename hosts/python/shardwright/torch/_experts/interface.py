"""Has export record one operator for a layer that follows transformers' experts interface."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from shardwright.torch._experts.gates import gate_of
from shardwright.torch._experts.operator import EXPERTS

INTERFACE = "transformers.integrations.moe"
LAYOUT_FLAGS = ("has_gate", "has_bias", "is_transposed")
OTHER_MEANINGS = ("has_post_expert_norm", "_is_expert_parallel")


def as_one_operator(layer: Any, x: Tensor, choices: Tensor, scores: Tensor) -> Tensor | None:
    """None if the layer does something that the operator cannot say."""
    if not all(hasattr(layer, each) for each in LAYOUT_FLAGS) or any(getattr(layer, n, 0) for n in OTHER_MEANINGS):
        return None
    names = ("gate_up_proj" if layer.has_gate else "up_proj", "down_proj")
    up, down = (getattr(layer, name) for name in names)
    is_plain = x.ndim == choices.ndim == 2 and scores.shape == choices.shape and up.dtype == down.dtype
    if not is_plain or down.shape[2 if layer.is_transposed else 1] != x.shape[1]:
        return None
    function, parts = (layer._apply_gate, 2) if layer.has_gate else (layer.act_fn, 1)
    gate = gate_of(function, parts, up.shape[2 if layer.is_transposed else 1], up.dtype)
    if gate is None:
        return None
    biases = [cast(getattr(layer, f"{name}_bias"), up.dtype) for name in names if layer.has_bias]
    numbers = torch.arange(up.shape[0], device=x.device)
    form = {"gate": gate.calls, "parts": parts, "interleaved": gate.interleaved, "transposed": layer.is_transposed}
    y = EXPERTS(cast(x, up.dtype), choices, scores, numbers, up, down, *biases, experts=up.shape[0], **form)[0]
    return cast(y, x.dtype)


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else x.to(dtype)


def forward(plain: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
    given = [*args, *(kwargs.get(name) for name in ("hidden_states", "top_k_index", "top_k_weights")[len(args) :])]
    is_usual = len(args) + len(kwargs) == 3 and all(isinstance(each, Tensor) for each in given)
    result = as_one_operator(layer, *given) if is_usual else None
    return plain(layer, *args, **kwargs) if result is None else result


@contextlib.contextmanager
def experts_as_operators() -> Iterator[None]:
    """An implementation that the user has registered may mean anything, and is traced as it is."""
    functions = getattr(sys.modules.get(INTERFACE), "ALL_EXPERTS_FUNCTIONS", None)
    if functions is None:
        yield
        return
    look_up = functions.get_interface

    def get_interface(name: str, default: Callable[..., Any]) -> Any:
        found = look_up(name, default)
        is_known = found is default or getattr(found, "__module__", "").startswith("transformers.")
        return functools.partial(forward, found) if is_known else found

    with mock.patch.object(functions, "get_interface", get_interface):
        yield
