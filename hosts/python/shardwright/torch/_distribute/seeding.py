"""Random calls as pure functions of a seed, so that replicas, recomputation and compiled code draw the same numbers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from shardwright.torch._distribute.code import Call, Var, instances, substituted
from shardwright.torch._rng import drawing_from

KERNELS: dict[str, Call] = {}  # An operator cannot take another as an argument, so it takes a key of this table.


def is_random(call: Call) -> bool:
    if torch.Tag.nondeterministic_seeded not in call.target.tags:
        return False
    # Attention has the tag whether or not it drops anything.
    names = [each.name for each in call.target._schema.arguments]
    given = dict(zip(names, call.args, strict=False)) | dict(call.kwargs)
    return "dropout_p" not in names or bool(given.get("dropout_p"))


def run_kernel(kernel: str, operands: Sequence[Tensor]) -> list[Tensor]:
    call, remaining = KERNELS[kernel], iter(operands)
    written = call.written

    def operand(variable: Var) -> Tensor:
        return torch.empty_like(next(remaining)) if variable in written else next(remaining)

    args, kwargs = substituted([call.args, call.kwargs], Var, operand)
    results = call.target(*args, **kwargs)
    return [each for each, wanted in zip(results if call.unpacks else [results], call.results, strict=True) if wanted]


@torch.library.custom_op("shardwright::seeded", mutates_args=())
def seeded(kernel: str, operands: Sequence[Tensor], seed: Tensor, stream: int) -> list[Tensor]:
    """The user's generator is left as it was."""
    with drawing_from(operands[0].device if operands else KERNELS[kernel].kwargs["device"], int(seed), stream):
        return run_kernel(kernel, operands)


@seeded.register_fake
def _(kernel: str, operands: Sequence[Tensor], seed: Tensor, stream: int) -> list[Tensor]:
    return run_kernel(kernel, operands)


def seeded_call(call: Call, seed: Var, stream: Sequence[int]) -> Call:
    """A call that fills its operand, as `bernoulli_` does, gets a new tensor to fill."""
    described: Any = substituted([call.args, call.kwargs], Var, lambda each: each.type)
    kernel = f"{call.target}{described}"
    KERNELS.setdefault(kernel, call)
    args = [kernel, call.operands, seed, hash(tuple(stream))]
    return Call(torch.ops.shardwright.seeded.default, args, {}, list(instances(call.results, Var)), unpacks=True)
