"""A small Llama's step in two pipeline ranks, through `distribute` and through `torch.distributed.pipelining`.

Both have the same schedule, cut, microbatches and optimiser, and must give the same losses.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from racing import LENGTH, RANKS, Race, Step, distributed, llama_and_batch, main, own_rows, stepping, usual_step
from torch import Tensor, nn
from torch.distributed import pipelining

LAYERS, ROWS = 4, 8
# With the stages of each rank. PyTorch has nothing like zb-2p.
SCHEDULES: dict[str, tuple[Any, int]] = {
    "1f1b": (pipelining.Schedule1F1B, 1),
    "interleaved": (pipelining.ScheduleInterleaved1F1B, 2),
    "zb-1p": (pipelining.ScheduleInterleavedZeroBubble, 1),
}


class Slice(nn.Module):
    """The parts of a Llama that have those weights, cut by hand as torchtitan does."""

    def __init__(self, llama: Any, weights: Sequence[str]) -> None:
        super().__init__()

        def kept(prefix: str) -> Any:
            return llama.get_submodule(prefix) if any(each.startswith(f"{prefix}.") for each in weights) else None

        layers = [kept(f"model.layers.{at}") for at in range(len(llama.model.layers))]
        self.table, self.layers = kept("model.embed_tokens"), nn.ModuleList(filter(None, layers))
        self.norm, self.head = kept("model.norm"), kept("lm_head")
        self.angles = llama.model.rotary_emb(torch.empty(0), torch.arange(LENGTH)[None])

    def forward(self, x: Tensor) -> Tensor:
        x = self.table(x) if self.table else x
        for layer in self.layers:
            x = layer(x, position_embeddings=self.angles)
        x = self.norm(x) if self.norm else x
        return self.head(x) if self.head else x


def theirs(llama: Any, ids: Tensor, kind: Any, cuts: Sequence[Sequence[str]]) -> Step:
    """Each rank is given the whole batch, for nothing."""
    rank, device = dist.get_rank(), torch.device("cpu")
    slices = {at: Slice(llama, cuts[at]) for at in range(rank, len(cuts), RANKS)}
    stages = [pipelining.PipelineStage(each, at, len(cuts), device) for at, each in slices.items()]

    def loss_of(logits: Tensor, labels: Tensor) -> Any:
        return llama.loss_function(logits, labels, llama.config.vocab_size)

    schedule = kind(stages[0] if kind is pipelining.Schedule1F1B else stages, ROWS, loss_of)

    def passes() -> float:
        losses: list[Tensor] = []
        if rank == 0:
            schedule.step(ids)
        else:
            schedule.step(target=ids, losses=losses, return_outputs=False)
        return sum(float(each.detach()) for each in losses) / ROWS

    return stepping(passes, nn.ModuleList(slices.values()))


def race(schedule: str) -> Race:
    kind, virtual = SCHEDULES[schedule]
    llama, ids = llama_and_batch(LAYERS, ROWS)
    model = distributed(
        llama, ids, f"pp={RANKS},microbatch=1,recompute=none,schedule={schedule},virtual_stages={virtual}"
    )
    cuts = [each["weights"] for each in model.plan.summary["pipeline"]["stages"]]
    other = theirs(*llama_and_batch(LAYERS, ROWS), kind, cuts)
    return Race(usual_step(model, own_rows(ids)), other, "pipelining", whole_loss=lambda by_rank: by_rank[-1])


if __name__ == "__main__":
    main(__doc__, race, SCHEDULES, rounds=21)
