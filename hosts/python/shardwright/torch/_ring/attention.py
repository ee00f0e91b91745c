"""Ring attention, forward and backward, as two operators that communicate inside.

Member i of n holds piece i of each of `blocks` equal blocks of the sequence. It meets the keys and values of members
i, i - 1, ... in turn, and passes each on while it computes with them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shardwright._errors import Refusal
from shardwright.torch._peers import Peers
from shardwright.torch._ring.blocks import kernel_for


class Tile(NamedTuple):
    """One call of the kernel, on those local positions. A causal one is square."""

    queries: slice
    keys: slice
    is_causal: bool


def causal_tiles(own: int, other: int, length: int, blocks: int) -> list[Tile]:
    """What the queries of the member `own` see of the keys of `other`."""
    everything, piece = slice(None), length // blocks
    if own == other or (piece == 1 and other < own):
        return [Tile(everything, everything, True)]
    if piece == 1:
        return [Tile(slice(1, None), slice(None, -1), True)] if length > 1 else []
    seen = [(start, start + piece if other < own else start) for start in range(0, length, piece)]
    return [Tile(slice(start, start + piece), slice(end), False) for start, end in seen if end]


class Ring:
    """`members` has, for each rank of the process group, its place in the ring."""

    def __init__(self, causal: bool, peers: str, members: Sequence[int], blocks: int) -> None:
        self._causal, self._peers, self._members, self._blocks = causal, Peers(peers), members, blocks
        self._own, self._size = members[self._peers.rank], len(members)

    def send(self, pair: Sequence[Tensor], distance: int) -> Callable[[], list[Tensor]]:
        """To the member that far ahead. The result waits for the pair of the member that far behind."""
        flat = torch.cat([each.reshape(-1) for each in pair])
        shapes, places = [each.shape for each in pair], (self._own + distance, self._own - distance)
        counts = ([len(flat) * (member == place % self._size) for member in self._members] for place in places)
        arrived = self._peers.send(flat, *counts)
        return lambda: [
            each.view(shape) for each, shape in zip(arrived().split([*map(math.prod, shapes)]), shapes, strict=True)
        ]

    def turns(self, k: Tensor, v: Tensor) -> Iterator[tuple[Tensor, Tensor, list[Tile]]]:
        whole = [Tile(slice(None), slice(None), False)]
        for turn in range(self._size):
            arriving = self.send([k, v], 1) if turn + 1 < self._size else None
            other = (self._own - turn) % self._size
            yield k, v, causal_tiles(self._own, other, k.shape[2], self._blocks) if self._causal else whole
            if arriving:
                k, v = arriving()


def by_position(like: Tensor, width: int, dtype: torch.dtype | None = None) -> Tensor:
    """Zeros that lie as the fused kernels' results do, so that joining the heads is a view."""
    batch, heads, length, _ = like.shape
    return like.new_zeros(batch, length, heads, width, dtype=dtype).transpose(1, 2)


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


@torch.library.custom_op("shardwright::ring_forward", mutates_args=())
def ring_forward(
    q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, peers: str, members: Sequence[int], blocks: int
) -> tuple[Tensor, Tensor]:
    kernel, out = kernel_for(q, v), by_position(q, v.shape[3], widened(q.dtype))
    lse = out.new_full(q.shape[:3], -torch.inf)
    for keys, values, tiles in Ring(causal, peers, members, blocks).turns(k, v):
        for rows, columns, is_causal in tiles:
            part, own = kernel.attend(q[:, :, rows], keys[:, :, columns], values[:, :, columns], is_causal, scale)
            out[:, :, rows].lerp_(part.to(out.dtype), torch.sigmoid(own - lse[:, :, rows])[..., None])
            lse[:, :, rows] = torch.logaddexp(lse[:, :, rows], own)
    return out.to(q.dtype), lse


@torch.library.custom_op("shardwright::ring_backward", mutates_args=())
def ring_backward(
    tensors: Sequence[Tensor], scale: float, causal: bool, peers: str, members: Sequence[int], blocks: int
) -> list[Tensor]:
    """A turn's gradients of keys and values go straight to their owner, so no sum is rounded on its way round."""
    d_out, q, k, v, out, lse = tensors
    kernel, ring = kernel_for(q, v), Ring(causal, peers, members, blocks)
    dq, dk, dv = (by_position(each, each.shape[3], lse.dtype) for each in (q, k, v))
    arriving: Callable[[], list[Tensor]] | None = None

    def add_arrivals() -> None:
        for total, each in zip((dk, dv), arriving() if arriving else (), strict=False):
            total += each

    for turn, (keys, values, tiles) in enumerate(ring.turns(k, v)):
        sums = [each.new_zeros(each.shape) for each in (dk, dv)] if turn else [dk, dv]
        for rows, columns, is_causal in tiles:
            operands = d_out[:, :, rows], q[:, :, rows], keys[:, :, columns], values[:, :, columns], out[:, :, rows]
            found = kernel.gradients(operands, lse[:, :, rows], is_causal, scale)
            for total, at, each in zip((dq, *sums), (rows, columns, columns), found, strict=True):
                total[:, :, at].add_(each)
        add_arrivals()
        arriving = ring.send([each.to(k.dtype) for each in sums], -turn) if turn else None
    add_arrivals()
    return [each.to(q.dtype) for each in (dq, dk, dv)]


def fake_forward(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return by_position(q, v.shape[3]), q.new_empty(q.shape[:3], dtype=widened(q.dtype))


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.settings = inputs[3:]
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*inputs[:3], *output)


def differentiate(ctx: Any, d_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
    return *ring_backward([d_out, *ctx.saved_tensors], *ctx.settings), *(None for _ in ctx.settings)


ring_forward.register_fake(fake_forward)
ring_backward.register_fake(lambda tensors, *_: [by_position(each, each.shape[3]) for each in tensors[1:4]])
ring_forward.register_autograd(differentiate, setup_context=save)


def ring_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    peers: str,
    members: Sequence[int],
    blocks: int,
) -> Tensor:
    """`scaled_dot_product_attention` over all the members' positions, for this one's queries."""
    if mask is not None or dropout_p:
        raise Refusal("ring attention takes neither a mask nor dropout")
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    q, k, v = (each.expand(*batch, *each.shape[-3:]).reshape(-1, *each.shape[-3:]) for each in (q, k, v))
    scale = q.shape[3] ** -0.5 if scale is None else scale
    out: Tensor = ring_forward(q, k, v, scale, is_causal, peers, members, blocks)[0]
    return out.reshape(*batch, *out.shape[1:])
