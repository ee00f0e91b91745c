"""A small Llama's step in two pipeline ranks, through `distribute` and through `torch.distributed.pipelining`.

Both have the same schedule, cut, microbatches and optimiser, and must give the same losses. They take turns, and the
figure is the median of the rounds' ratios. It needs two idle cores.
"""

import argparse
import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import shardwright.torch
import torch
import torch.distributed as dist
import transformers
from torch import Tensor, nn
from torch.distributed import pipelining
from torch.multiprocessing.spawn import start_processes

RANKS, ROWS, LENGTH, WARM_UP = 2, 8, 128, 2
SIZES = {
    "vocab_size": 2048, "hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 4,
    "num_attention_heads": 8, "num_key_value_heads": 4, "use_cache": False,
}  # fmt: skip
# One core, and gloo over loopback.
CLUSTER = {"device": {"flops": 3e10, "bandwidth": 1e10}, "links": {"default": {"bandwidth": 1e9, "latency": 2e-4}}}
# With the stages of each rank. PyTorch has nothing like zb-2p.
SCHEDULES: dict[str, tuple[Any, int]] = {
    "1f1b": (pipelining.Schedule1F1B, 1),
    "interleaved": (pipelining.ScheduleInterleaved1F1B, 2),
    "zb-1p": (pipelining.ScheduleInterleavedZeroBubble, 1),
}
Step = Callable[[], float]  # It gives the loss, on the last rank at least.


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


def stepping(passes: Step, model: nn.Module) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)

    def step() -> float:
        loss = passes()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def ours(model: Any, ids: Tensor) -> Step:
    def passes() -> float:
        loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        return float(loss.detach())

    return stepping(passes, model)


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
        schedule.step(ids) if rank == 0 else schedule.step(target=ids, losses=losses, return_outputs=False)
        return sum(float(each.detach()) for each in losses) / ROWS

    return stepping(passes, nn.ModuleList(slices.values()))


class Timing(NamedTuple):
    seconds: float  # Until the slower rank has ended.
    busy: float  # The ranks' processor time.
    loss: float


def timed(step: Step) -> Timing:
    dist.barrier()
    start, used = time.perf_counter(), time.process_time()
    loss = step()
    by_rank: list[Any] = [None] * RANKS
    dist.all_gather_object(by_rank, Timing(time.perf_counter() - start, time.process_time() - used, loss))
    return Timing(max(each.seconds for each in by_rank), sum(each.busy for each in by_rank), by_rank[-1].loss)


def report(schedule: str, rounds: Sequence[tuple[Timing, Timing]]) -> None:
    first, second = (1e3 * statistics.median(x.seconds for x in each) for each in zip(*rounds, strict=True))
    ratio = statistics.median(mine.seconds / other.seconds for mine, other in rounds)
    busy = statistics.median(mine.busy / other.busy for mine, other in rounds)
    times = f"distribute {first:6.1f} ms, pipelining {second:6.1f} ms"
    print(f"{schedule:12} {times}, ratio {ratio:.2f}, of processor time {busy:.2f}", flush=True)


def race(schedule: str, rounds: int) -> None:
    torch.manual_seed(0)
    kind, virtual = SCHEDULES[schedule]
    llama = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model("llama", **SIZES)).train()
    ids = torch.randint(llama.config.vocab_size, (ROWS, LENGTH))
    own = ids.chunk(RANKS)[dist.get_rank()]
    recipe = f"pp={RANKS},microbatch=1,recompute=none,schedule={schedule},virtual_stages={virtual}"
    example = {"input_ids": own, "labels": own}
    model = shardwright.torch.distribute(llama, example, recipe=recipe, cluster=CLUSTER, outputs=["loss"])
    cuts = [each["weights"] for each in model.plan.summary["pipeline"]["stages"]]
    steps, timings = [ours(model, own), theirs(copy.deepcopy(llama), ids, kind, cuts)], list[tuple[Timing, Timing]]()
    for turn in range(WARM_UP + rounds):
        results = {at: timed(steps[at]) for at in (turn % 2, 1 - turn % 2)}
        timings.append((results[0], results[1]))
    assert all(abs(mine.loss / other.loss - 1) < 1e-3 for mine, other in timings[:5]), "the losses differ"
    if dist.get_rank() == 0:
        report(schedule, timings[WARM_UP:])


def run(rank: int, folder: str, schedules: Sequence[str], rounds: int) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=RANKS, rank=rank)
    for each in schedules:
        race(each, rounds)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedule", choices=SCHEDULES, action="append")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        start_processes(run, (folder, options.schedule or [*SCHEDULES], options.rounds), RANKS, start_method="fork")


if __name__ == "__main__":
    main()
