"""The way of each token to its experts and back. A row is one token's copy for one of its choices."""

from collections.abc import Callable

import torch
from torch import Tensor

from shardwright.torch._peers import Peers


def valid(choices: Tensor, experts: int) -> Tensor:
    """Flat, with `experts` for a choice that names none."""
    flat = choices.reshape(-1).long()
    return flat.where((flat >= 0) & (flat < experts), experts)


def census(choices: Tensor, numbers: Tensor, experts: int, peers: Peers) -> Tensor:
    """For each rank and expert: how many rows the rank has for it, and its place among the rank's experts or -1.

    The result is on the host, which must know the counts to start an all-to-all.
    """
    flat = valid(choices, experts)
    counts = flat.new_zeros(experts + 1).index_add_(0, flat, torch.ones_like(flat))[:experts]
    places = torch.full_like(counts, -1).index_copy_(0, numbers, torch.arange(len(numbers), device=flat.device))
    return peers.gather(torch.stack([counts, places])).cpu()


def inverse(order: Tensor) -> Tensor:
    return torch.empty_like(order).index_copy_(0, order, torch.arange(len(order), device=order.device))


class Routes:
    """Rows leave in the order of the ranks and their experts. Those for an expert that no peer holds stay behind."""

    def __init__(self, choices: Tensor, table: Tensor, peers: Peers) -> None:
        counts, places = table.unbind(1)
        held = [(each >= 0).nonzero()[:, 0] for each in places]
        held = [numbers[each[numbers].argsort()] for numbers, each in zip(held, places, strict=True)]
        arriving = counts[:, held[peers.rank]]
        self._peers, self._shape = peers, choices.shape
        self._outgoing = [int(counts[peers.rank, numbers].sum()) for numbers in held]
        self._incoming: list[int] = arriving.sum(1).tolist()
        self.counts: list[int] = arriving.sum(0).tolist()  # Of the rows for each of this rank's experts.

        experts, everyone = counts.shape[1], torch.cat(held)
        turns = everyone.new_full([experts + 1], experts).index_copy_(0, everyone, torch.arange(len(everyone)))
        order = turns.to(choices.device)[valid(choices, experts)].argsort(stable=True)
        self._leaving, self._places = order[: sum(self._outgoing)], inverse(order).view(choices.shape)
        self._by_expert = None
        if peers.size > 1:  # Rows arrive in the order of their senders.
            owners = torch.arange(arriving.shape[1], device=choices.device).repeat(peers.size)
            owners = owners.repeat_interleave(arriving.flatten().to(choices.device), output_size=sum(self.counts))
            self._by_expert = owners.argsort(stable=True)

    def _dispatch(self, rows: Tensor) -> Callable[[], Tensor]:
        arrived, order = self._peers.send(rows, self._outgoing, self._incoming), self._by_expert
        return arrived if order is None else lambda: arrived().index_select(0, order)

    def send_tokens(self, tokens: Tensor) -> Callable[[], Tensor]:
        """The result waits for the rows of this rank's experts, in their order."""
        return self._dispatch(tokens.index_select(0, self._leaving // self._shape[1]))

    def send_scores(self, scores: Tensor) -> Callable[[], Tensor]:
        """Likewise, of one number for each choice."""
        return self._dispatch(scores.reshape(-1, 1).index_select(0, self._leaving))

    def send_back(self, rows: Tensor) -> Callable[[], Tensor]:
        """The result waits for this rank's own rows, for `summed` or `by_choice`."""
        if self._by_expert is not None:
            rows = torch.empty_like(rows).index_copy_(0, self._by_expert, rows)
        return self._peers.send(rows, self._incoming, self._outgoing)

    def _lookup(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A row that stayed behind reads zeros."""
        if len(rows) == self._shape.numel():
            return rows, self._places
        return torch.cat([rows, rows.new_zeros(1, rows.shape[1])]), self._places.clamp(max=len(rows))

    def by_choice(self, numbers: Tensor) -> Tensor:
        numbers, places = self._lookup(numbers)
        return numbers[places, 0]

    def summed(self, rows: Tensor, scores: Tensor | None = None) -> Tensor:
        """Over each token's choices, in at least float32, and in a fixed order as atomic additions are not."""
        rows, places = self._lookup(rows)
        total = rows.new_zeros(len(places), rows.shape[1], dtype=torch.promote_types(rows.dtype, torch.float32))
        for choice in range(places.shape[1]):
            each = rows.index_select(0, places[:, choice])
            total.add_(each) if scores is None else total.addcmul_(each, scores[:, choice, None])
        return total.to(rows.dtype)
