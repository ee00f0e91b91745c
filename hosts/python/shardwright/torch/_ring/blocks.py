"""One block of attention by the device's fused kernel, with each query's log-sum-exp.

Tensors are [batch, heads, positions, width]. Keys and values may have fewer heads than queries.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from shardwright._errors import Refusal

aten = torch.ops.aten
WIDTH_UNIT = 8
MOST_FLASH_WIDTH = 192  # Above it, some cards lack the backward kernel.
EFFICIENT_ROWS = 32  # That kernel pads the log-sum-exps to a multiple of this.


def cpu_forward(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Sequence[Tensor]:
    return tuple(aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, causal, scale=scale))


def cpu_backward(tensors: Sequence[Tensor], lse: Tensor, causal: bool, scale: float) -> Sequence[Tensor]:
    return tuple(aten._scaled_dot_product_flash_attention_for_cpu_backward(*tensors, lse, 0.0, causal, scale=scale))


def flash_forward(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Sequence[Tensor]:
    return tuple(aten._scaled_dot_product_flash_attention(q, k, v, 0.0, causal, scale=scale)[:2])


def flash_backward(tensors: Sequence[Tensor], lse: Tensor, causal: bool, scale: float) -> Sequence[Tensor]:
    """Without dropout the generator's state is not read, and a dense batch has no offsets."""
    (_, q, k, _, _), kernel = tensors, aten._scaled_dot_product_flash_attention_backward
    seed, offset = (torch.empty(shape, dtype=torch.uint64, device=q.device) for shape in ((2,), ()))
    lengths = q.shape[2], k.shape[2]
    return tuple(kernel(*tensors, lse.contiguous(), None, None, *lengths, 0.0, causal, seed, offset, scale=scale))


def for_each_head(x: Tensor, q: Tensor) -> Tensor:
    return x if x.shape[1] == q.shape[1] else x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def efficient_forward(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Sequence[Tensor]:
    k, v = for_each_head(k, q), for_each_head(v, q)
    out, lse, _, _ = aten._scaled_dot_product_efficient_attention(q, k, v, None, True, 0.0, causal, scale=scale)
    return out, lse[..., : q.shape[2]]


def efficient_backward(tensors: Sequence[Tensor], lse: Tensor, causal: bool, scale: float) -> Sequence[Tensor]:
    (d_out, q, k, v, out), kernel = tensors, aten._scaled_dot_product_efficient_attention_backward
    lse = functional.pad(lse, (0, -q.shape[2] % EFFICIENT_ROWS), value=torch.inf).contiguous()
    out = out.transpose(1, 2).contiguous().transpose(1, 2)  # The kernel takes it to lie as it wrote it.
    unused, wanted = torch.empty((), dtype=torch.int64, device="cpu"), [True, True, True, False]
    operands = d_out, q, for_each_head(k, q), for_each_head(v, q), None, out, lse
    dq, dk, dv, _ = kernel(*operands, unused, unused, 0.0, wanted, causal, scale=scale)
    return dq, *(each.unflatten(1, (k.shape[1], -1)).sum(2) for each in (dk, dv))


class Kernel(NamedTuple):
    """It takes one width for queries and values, so the narrower are padded with zeros."""

    forward: Callable[..., Sequence[Tensor]]
    backward: Callable[..., Sequence[Tensor]]
    width: int

    def _padded(self, *tensors: Tensor) -> list[Tensor]:
        wide = (x if x.shape[3] == self.width else functional.pad(x, (0, self.width - x.shape[3])) for x in tensors)
        return [x if x.stride(3) == 1 else x.clone(memory_format=torch.contiguous_format) for x in wide]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> tuple[Tensor, Tensor]:
        out, lse = self.forward(*self._padded(q, k, v), causal, scale)
        return out[..., : v.shape[3]], lse

    def gradients(self, tensors: Sequence[Tensor], lse: Tensor, causal: bool, scale: float) -> list[Tensor]:
        """Of q, k and v. `tensors` is the result's gradient, those three, and the result over all blocks."""
        found = self.backward(self._padded(*tensors), lse, causal, scale)
        return [each[..., : x.shape[3]] for each, x in zip(found, tensors[1:4], strict=True)]


def kernel_for(q: Tensor, v: Tensor) -> Kernel:
    width = max(q.shape[3], v.shape[3])
    if q.device.type == "cpu":
        return Kernel(cpu_forward, cpu_backward, width)
    if q.device.type != "cuda" or q.dtype == torch.float64:
        raise Refusal(f"ring attention has no fused kernel for {q.dtype} on {q.device.type}")
    width += -width % WIDTH_UNIT
    if q.itemsize == 2 and width <= MOST_FLASH_WIDTH and torch.cuda.get_device_capability(q.device) >= (8, 0):
        return Kernel(flash_forward, flash_backward, width)
    return Kernel(efficient_forward, efficient_backward, width)
