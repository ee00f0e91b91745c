"""What a rank does by itself: the engine's primitives, and the model's own calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import FakeTensor

from shardwright import _rank_program as ir
from shardwright._aten import arranged, bound_arguments, operator_named, value_named
from shardwright._errors import Refusal
from shardwright.torch._collectives import REDUCTIONS
from shardwright.torch._gradient_ends import can_have_gradient
from shardwright.torch._nodes import Node, is_random
from shardwright.torch._rng import ShardRng

aten = torch.ops.aten


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
    """Split causal queries get a mask. With grouped heads too, CUDA would fall back to making all the scores."""
    if mask is not None and kwargs.get("enable_gqa") and q.device.type != "cpu":
        k, v = (each.repeat_interleave(q.shape[-3] // each.shape[-3], -3) for each in (k, v))
        kwargs["enable_gqa"] = False
    return aten.scaled_dot_product_attention.default(q, k, v, mask, *args, **kwargs)


def scaled_product(a: Tensor, b: Tensor, *args: Any, **kwargs: Any) -> Any:
    """CUDA takes only `a` by rows and `b` by columns, and storing or moving a tensor does not keep its strides."""
    return aten._scaled_mm.default(a.contiguous(), b.T.contiguous().T, *args, **kwargs)


def recurrent(op: Any, x: Tensor, first: Any, *args: Any) -> Any:
    """CUDA's fused kernels for these cannot be traced, so PyTorch's definition by plain calls is."""
    if not (x.is_cuda and isinstance(x, FakeTensor)):
        return op(x, first, *args)
    y, *last = decomposition_table[op](x, first, *args)
    return y, *(each.flatten(0, -3) for each in last)  # That of an LSTM gives its states a dimension too many.


RECURRENT = (aten.lstm.input, aten.gru.input, aten.rnn_relu.input, aten.rnn_tanh.input)
SUBSTITUTE_KERNELS: dict[Any, Callable[..., Tensor]] = {
    aten.copy.default: lambda x, source, _: torch.empty_like(x).copy_(source),  # It has no derivative.
    aten.scaled_dot_product_attention.default: attention,
    aten._scaled_mm.default: scaled_product,
    **{op: functools.partial(recurrent, op) for op in RECURRENT},
    # A shard's strides may not allow the view that the whole tensor's did.
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    aten.view_as.default: aten.reshape_as.default,
    aten.view.dtype: lambda x, dtype: x.contiguous().view(dtype),
    aten.view_as_complex.default: lambda x: torch.view_as_complex(x.clone(memory_format=torch.contiguous_format)),
}
TORCH_NAMES = {"equal": "eq"}


def sliced(x: Tensor, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> Tensor:
    firsts = [min(start, start + step * (count - 1)) for start, step, count in zip(starts, steps, shape, strict=True)]
    walks = zip(firsts, map(abs, steps), shape, strict=True)
    x = x[tuple(slice(first, first + step * (count - 1) + 1, step) for first, step, count in walks)]
    backwards = [axis for axis, step in enumerate(steps) if step < 0]
    return x.flip(backwards) if backwards else x


def reduced(x: Tensor, reduction: str, axes: Sequence[int]) -> Tensor:
    for dims in [*axes] if reduction == "prod" else (axes,):  # A product takes one at a time.
        x = REDUCTIONS[reduction](x, dims, keepdim=True).to(x.dtype)
    return x


def without_gradient_at_zero(x: Tensor, is_root: Tensor | bool = True) -> Tensor:
    """A root's slope at 0 is infinite. PyTorch's norms give no gradient there, so a decomposed norm must not."""
    return torch.where((x == 0) & is_root, x.detach(), x) if x.requires_grad else x


def primitive(operation: ir.Operation, result: ir.Value, device: torch.device) -> Callable[..., Tensor]:
    shape, dtype = result.shape, value_named(result.dtype)
    match operation:
        case ir.Constant(elements):
            return torch.tensor(elements, dtype=dtype, device=device).reshape(shape).clone
        case ir.Iota(start):
            return lambda: torch.arange(start, start + shape[0], device=device)
        case ir.Slice(starts, steps):
            return lambda x: sliced(x, starts, steps, shape)
        case ir.Concat(axis):
            return lambda *pieces: torch.cat(pieces, axis)
        case ir.Reshape():
            return lambda x: x.reshape(shape)
        case ir.Transpose(permutation):
            return lambda x: x.permute(permutation)
        case ir.Broadcast():
            return lambda x: x.expand(shape)
        case ir.Cast():
            return lambda x: x.to(dtype)
        case ir.Elementwise("divide") if not can_have_gradient(dtype):
            return functools.partial(torch.div, rounding_mode="trunc")
        case ir.Elementwise("sqrt"):
            return lambda x: without_gradient_at_zero(x).sqrt()
        case ir.Elementwise("pow"):
            return lambda x, exponent: without_gradient_at_zero(x, exponent < 1).pow(exponent)
        case ir.Elementwise(function):
            return functools.partial(getattr(torch, TORCH_NAMES.get(function, function)))
        case ir.Reduce(reduction, axes):
            return lambda x: reduced(x, reduction, axes)
        case ir.Gather(axis, along=True):
            return lambda x, at: torch.take_along_dim(x, at, axis)
        case ir.Gather(axis):
            return lambda x, at: x.index_select(axis, at.reshape(-1)).reshape(shape)
    raise NotImplementedError(operation)


class OperandIndex(NamedTuple):
    """Stands for an operand in a call's arguments, so that they are bound only once."""

    operand: int


def filled(value: Any, operands: Sequence[Tensor | None]) -> Any:
    if isinstance(value, list):
        return [filled(each, operands) for each in value]
    return operands[value.operand] if isinstance(value, OperandIndex) else value


def invocation(
    invoke: ir.Invoke,
    operand_ids: Sequence[ir.ValueId],
    node: Node,
    device: torch.device,
    rng: ShardRng | None,
    paired_kernel: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """The node's ATen call, as a function of its local operands. Without `rng`, seeding it is the caller's job."""
    if invoke.paired and not paired_kernel:
        raise Refusal(f"{node.op} communicates inside its call in this plan, which only `distribute` can run")
    op = operator_named(node.op)
    indices = [None if id is None else OperandIndex(at) for at, id in enumerate(operand_ids)]
    template = bound_arguments(op._schema, invoke.attributes(node.attrs), indices)
    template |= {each.name: device for each in op._schema.arguments if "Device" in str(each.real_type)}
    args, kwargs = arranged(op._schema, template)
    kernel: Any = paired_kernel or SUBSTITUTE_KERNELS.get(op, op)

    def call(*operands: Tensor | None) -> Any:
        return kernel(*filled(args, operands), **{name: filled(value, operands) for name, value in kwargs.items()})

    def random_call(*operands: Tensor | None) -> Any:
        """Kernels assign numbers in memory order, so every replica must have the same strides."""
        return call(*(each if each is None else each.contiguous() for each in operands))

    if not is_random(node):
        return call
    return rng.seeded(random_call, invoke.node, invoke.random_shard or 0) if rng else random_call
