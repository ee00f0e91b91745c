"""A distributed module beside a plain copy, which takes all the ranks' rows."""

import copy
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import ranks
import torch
import torch.distributed as dist
from shardwright.torch import distribute
from torch import Tensor, nn
from torch.distributed.tensor import DTensor
from torch.nn import functional

Batch = Mapping[str, Tensor]


def on_two_ranks(work: Callable[[], object]) -> None:
    with mock.patch.object(ranks, "RANKS", 2):
        ranks.on_ranks(work)


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Any:
        return x + self.down(self.dropout(self.up(self.norm(x)).tanh()))


class Tagger(nn.Module):
    """Labels each token. The head is the table, whose odd size no ranks divide."""

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(13, 8)
        self.blocks = nn.Sequential(Block(8, dropout), Block(8, dropout))

    def forward(self, ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits = functional.linear(self.blocks(self.table(ids)), self.table.weight)
        return {"loss": functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten()), "logits": logits}


def tokens(seed: int, rows: int = 8, length: int = 6) -> dict[str, Tensor]:
    """Later rows have fewer labels, so a mean of means would be wrong."""
    ids, labels = torch.randint(13, (2, rows, length), generator=torch.Generator().manual_seed(seed))
    is_kept = torch.arange(length) < (length - torch.arange(rows)).clamp(1)[:, None]
    return {"ids": ids, "labels": labels.masked_fill(~is_kept, -100)}


def own_rows(whole: Tensor) -> Tensor:
    return whole.chunk(dist.get_world_size())[dist.get_rank()] if whole.ndim else whole


def own(batch: Batch) -> dict[str, Tensor]:
    return {name: own_rows(each) for name, each in batch.items()}


def check_close(name: str, got: Tensor | None, wanted: Tensor | None, tolerance: float = 1e-4) -> None:
    if got is None or wanted is None:
        assert got is wanted, name
        return
    got = got.full_tensor() if isinstance(got, DTensor) else got
    noise = tolerance * wanted.detach().abs().max().item() + 1e-7 if wanted.numel() else 0
    torch.testing.assert_close(got, wanted, rtol=0, atol=noise, check_dtype=False, msg=lambda text: f"{name}: {text}")


def check_gradients(model: nn.Module, plain: nn.Module, tolerance: float = 1e-4) -> None:
    for name, each in model.named_parameters():
        check_close(f"the gradient of {name}", each.grad, plain.get_parameter(name).grad, tolerance)


def check_weights(model: Any, plain: nn.Module, tolerance: float = 1e-4) -> None:
    held, wanted = model.state_dict(), plain.state_dict()
    lists: list[Any] = [list(held)] * dist.get_world_size()
    if hasattr(model, "plan") and "pipeline" in model.plan.summary:
        dist.all_gather_object(lists, list(held))
    assert set().union(*lists) == wanted.keys(), "some rank must list each weight"
    for name, each in held.items():
        check_close(name, each, wanted[name], tolerance)


def pair(module: nn.Module, example: Batch, **options: Any) -> tuple[Any, Any]:
    return distribute(module, own(example), **{"cluster": ranks.EAGER_TO_SPLIT} | options), copy.deepcopy(module)


def check_step(model: nn.Module, plain: nn.Module, batch: Batch) -> None:
    """Holds the outputs, the gradients and the stepped weights against the plain module's."""
    got, wanted = model(**own(batch)), plain(**batch)
    for name, each in got.items():
        if each is not None:
            check_close(name, each, own_rows(wanted[name]))
    for each in (got, wanted):
        (3 * each["loss"]).backward()
    check_gradients(model, plain)
    for each in (model, plain):
        torch.optim.SGD(each.parameters(), 0.02).step()
        each.zero_grad()
    check_weights(model, plain)
