"""Lets `torch.compile` around a distributed module take the generated code, which it would otherwise never see."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.eval_frame import innermost_fn
from torch._dynamo.symbolic_convert import InstructionTranslator

Compiler = Callable[[Any], Any]
BACKENDS: list[Any] = []  # A traced call can hold only a constant, so it names its backend by its place here.


def full_graphs(**options: Any) -> Compiler:
    return functools.partial(torch.compile, **{"dynamic": False, **options, "fullgraph": True})


@functools.cache
def compiler_at(place: int) -> Compiler:
    return full_graphs(backend=BACKENDS[place])


def place_of(wrapped: Any) -> int:
    """Of the backend that Dynamo has wrapped."""
    backend = innermost_fn(wrapped, "_torchdynamo_orig_backend")
    if backend not in BACKENDS:
        BACKENDS.append(backend)
    return BACKENDS.index(backend)


@torch.compiler.assume_constant_result  # type: ignore[misc]
def enclosing_backend() -> int:
    """Runs once, while `torch.compile` traces its caller."""
    return place_of(InstructionTranslator.current_tx().output.compiler_fn)


def compiler_for(enclosing: object) -> Compiler | None:
    """`enclosing` is what `enclosing_backend` gave, or Dynamo's callback for new frames, if it has one."""
    if callable(enclosing):
        return compiler_at(place_of(enclosing))
    return compiler_at(enclosing) if type(enclosing) is int else None
