"""Holds the gradients of a strategy's programs against those of the whole call, as the PyTorch host would take them.

A rule can give right values and wrong gradients: it masks a result, say, and the kernel's backward pass leaves the
masked rows uninitialised. So fresh memory is full of NaN while this runs.
"""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shardwright import _rank_program as ir
from shardwright._native import Json
from shardwright.checking.calls import Call, Fault, are_close
from shardwright.checking.programs import collective, difference, run_in_lockstep
from shardwright.torch._collectives import REDUCTIONS
from shardwright.torch._kernels import primitive

Kernel = Callable[[Call, Sequence[Tensor | None]], list[Any]]  # Takes its operands in place of the call's.
CPU = torch.device("cpu")
FLOAT16_NOISE = 0.03  # A wider input's gradient may still be a sum of float16 terms.


@contextlib.contextmanager
def poisoned_memory() -> Iterator[None]:
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=only_warned)


def shard(whole: Tensor, indices: list[list[list[int]]]) -> Tensor:
    for dim, runs in enumerate(indices):
        if runs != [[0, whole.shape[dim]]]:
            whole = torch.cat([whole.narrow(dim, begin, end - begin) for begin, end in runs or [[0, 0]]], dim)
    return whole


def distribute(whole: Tensor, sharding: Json) -> list[Tensor]:
    """The addends of a partial input are unequal shares of it."""
    shares = torch.arange(1, len(sharding["pending"][0]) + 1)
    parts = [whole * share for share in (shares / shares.sum()).tolist()] if len(shares) > 1 else [whole]
    ranks = enumerate(zip(sharding["pending"], sharding["indices"], strict=True))
    return [shard(parts[group.index(rank)], indices) for rank, (group, indices) in ranks]


def combined(reduction: str, parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else REDUCTIONS[reduction](torch.stack(list(parts)), 0).to(parts[0].dtype)


class GradientCheck:
    """For one call. `leaves` has the inputs that the kernel can differentiate; if there is none, it checks nothing."""

    def __init__(self, call: Call, kernel: Kernel) -> None:
        self._call, self._kernel = call, kernel
        self._inputs = {i: torch.from_numpy(each.copy()) for i, each in enumerate(call.inputs) if each is not None}
        floats = [i for i, each in call.tensors().items() if each.dtype.kind in "fc"]
        self._has_float16 = any(each.dtype == torch.float16 for each in self._inputs.values())
        self.leaves: list[int] = []
        with poisoned_memory():
            if floats and not self._differentiate_whole(floats):  # Such as with a norm's running statistics.
                self._differentiate_whole([i for i in floats if self._differentiate_whole([i])])

    def _with_leaves(self, leaves: Sequence[int]) -> dict[int, Tensor]:
        return {i: each.detach().requires_grad_(i in leaves) for i, each in self._inputs.items()}

    def _invoke(self, call: Call, operands: Sequence[Tensor | None]) -> list[Any]:
        """On copies, since the kernel may change its operands or need them contiguous."""
        copies = [each if each is None else each.clone(memory_format=torch.contiguous_format) for each in operands]
        return [torch.as_tensor(each) for each in self._kernel(call, copies)[: call.outputs or None]]

    def _differentiate_whole(self, leaves: list[int]) -> bool:
        inputs, random = self._with_leaves(leaves), torch.Generator().manual_seed(0)
        try:
            outputs = self._invoke(self._call, [inputs.get(i) for i in range(len(self._call.inputs))])
            self._cotangents = {
                index: torch.randn(each.shape, dtype=each.dtype, generator=random)
                for index, each in enumerate(outputs)
                if each.requires_grad
            }
            pairs = [(outputs[index], each) for index, each in self._cotangents.items()]
            self._wanted = gradients(pairs, [inputs[i] for i in leaves])
        except RuntimeError:  # It has no derivative.
            self.leaves = []
        else:
            self.leaves = leaves if pairs else []
        return bool(self.leaves)

    def _run_rank(self, program: ir.RankProgram, inputs: Mapping[int, Tensor]) -> Generator[Tensor, Any, list[Tensor]]:
        values: dict[ir.ValueId, Any] = {id: inputs[index] for index, id in enumerate(program.inputs) if id is not None}
        for each in program.instructions:
            operation, operands = each.operation, [None if id is None else values[id] for id in each.operands]
            if isinstance(operation, ir.Invoke):
                results = self._invoke(replace(self._call, attrs=operation.attributes(self._call.attrs)), operands)
            elif isinstance(operation, ir.Collective):
                results = [collective(operation, (yield values[each.operands[0]]), combined, torch.cat)]
            else:
                results = [primitive(operation, program.value(each.results[0]), CPU)(*operands)]
            values.update(zip(each.results, results, strict=True))
        return [values[id] for id in program.outputs]

    def _seeds(self, trial: Json, results: Sequence[Sequence[Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each rank's piece of each output, with its share of that piece's cotangent."""
        for index, cotangent in self._cotangents.items():
            sharding = trial["outputs"][index]
            for group, indices in zip(sharding["pending"], sharding["indices"], strict=True):
                piece = combined(sharding["reduce"], [results[member][index] for member in group])
                yield piece, shard(cotangent, indices) / sharding["indices"].count(indices)

    def __call__(self, trial: Json, programs: Sequence[ir.RankProgram]) -> None:
        inputs = self._with_leaves(self.leaves)
        shards = {i: distribute(each, trial["inputs"][i]) for i, each in inputs.items()}
        ranks = [self._run_rank(each, {i: shards[i][rank] for i in shards}) for rank, each in enumerate(programs)]
        try:
            with poisoned_memory():
                found = gradients(list(self._seeds(trial, run_in_lockstep(ranks))), [inputs[i] for i in self.leaves])
        except RuntimeError as error:
            raise Fault(f"the whole call has a gradient, and the ranks' programs have none: {error}") from error
        for index, got, wanted in zip(self.leaves, found, self._wanted, strict=True):
            got = np.where(np.isfinite(wanted), got, wanted)  # Outside the function's domain, anything goes.
            is_noise = np.isclose(got, wanted, FLOAT16_NOISE, FLOAT16_NOISE) & self._has_float16
            if not (are_close(got, wanted) | is_noise).all():
                raise Fault(f"the gradient of input {index} {difference(got, wanted)}")


def gradients(seeds: Sequence[tuple[Tensor, Tensor]], leaves: Sequence[Tensor]) -> list[Any]:
    """As NumPy arrays. `seeds` pairs outputs with their cotangents."""
    seeds = [each for each in seeds if each[0].requires_grad]
    of = functools.partial(torch.autograd.grad, inputs=leaves, materialize_grads=True)
    found = of([y for y, _ in seeds], grad_outputs=[g for _, g in seeds]) if seeds else map(torch.zeros_like, leaves)
    return [each.detach().resolve_conj().resolve_neg().numpy() for each in found]
