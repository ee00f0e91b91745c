"""What the races against PyTorch's own ways to split a model share: a small Llama, two ranks, and the timing.

The two sides take turns, and the figure is the median of the rounds' ratios. A race needs two idle cores.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import shardwright.torch
import torch
import torch.distributed as dist
import transformers
from torch import Tensor, nn
from torch.multiprocessing.spawn import start_processes

RANKS, LENGTH, WARM_UP = 2, 128, 2
SIZES = {
    "vocab_size": 2048, "hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 8,
    "num_key_value_heads": 4, "use_cache": False,
}  # fmt: skip
# One core, and gloo over loopback.
CLUSTER = {"device": {"flops": 3e10, "bandwidth": 1e10}, "links": {"default": {"bandwidth": 1e9, "latency": 2e-4}}}
Step = Callable[[], float]  # It gives the loss, on the last rank at least.


def llama_and_batch(layers: int, rows: int) -> tuple[Any, Tensor]:
    """The same at every call, and on every rank."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("llama", num_hidden_layers=layers, **SIZES)
    llama = transformers.AutoModelForCausalLM.from_config(config).train()
    return llama, torch.randint(config.vocab_size, (rows, LENGTH))


def own_rows(ids: Tensor) -> Tensor:
    return ids.chunk(RANKS)[dist.get_rank()]


def distributed(llama: Any, ids: Tensor, recipe: str) -> Any:
    example = {"input_ids": own_rows(ids), "labels": own_rows(ids)}
    return shardwright.torch.distribute(llama, example, recipe=recipe, cluster=CLUSTER, outputs=["loss"])


def stepping(passes: Step, model: nn.Module) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)

    def step() -> float:
        loss = passes()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def usual_step(model: Any, ids: Tensor) -> Step:
    def passes() -> float:
        loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        return float(loss.detach())

    return stepping(passes, model)


class Timing(NamedTuple):
    seconds: float  # Until the slower rank has ended.
    busy: float  # The ranks' processor time.
    losses: list[float]  # By rank.


def timed(step: Step) -> Timing:
    dist.barrier()
    start, used = time.perf_counter(), time.process_time()
    loss = step()
    by_rank: list[Any] = [None] * RANKS
    dist.all_gather_object(by_rank, (time.perf_counter() - start, time.process_time() - used, loss))
    seconds, busy, losses = zip(*by_rank, strict=True)
    return Timing(max(seconds), sum(busy), list(losses))


class Race(NamedTuple):
    ours: Step
    theirs: Step
    peer: str
    whole_loss: Callable[[Sequence[float]], float]  # From the peer's ranks' losses.


def run_race(label: str, race: Race, rounds: int) -> None:
    steps, timings = (race.ours, race.theirs), list[tuple[Timing, Timing]]()
    for turn in range(WARM_UP + rounds):
        results = {at: timed(steps[at]) for at in (turn % 2, 1 - turn % 2)}
        timings.append((results[0], results[1]))
    for mine, other in timings[:5]:
        assert abs(mine.losses[-1] / race.whole_loss(other.losses) - 1) < 1e-3, f"{label}: the losses differ"
    counted = timings[WARM_UP:]
    first, second = (1e3 * statistics.median(x.seconds for x in each) for each in zip(*counted, strict=True))
    ratio = statistics.median(mine.seconds / other.seconds for mine, other in counted)
    busy = statistics.median(mine.busy / other.busy for mine, other in counted)
    if dist.get_rank() == 0:
        times = f"distribute {first:6.1f} ms, {race.peer} {second:6.1f} ms"
        print(f"{label:12} {times}, ratio {ratio:.2f}, of processor time {busy:.2f}", flush=True)


def run_rank(rank: int, folder: str, make: Callable[[str], Race], labels: Sequence[str], rounds: int) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=RANKS, rank=rank)
    for label in labels:
        run_race(label, make(label), rounds)
    dist.destroy_process_group()


def main(description: str, make: Callable[[str], Race], labels: Collection[str], rounds: int) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=labels, action="append")
    parser.add_argument("--rounds", type=int, default=rounds)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        start_processes(run_rank, (folder, make, options.only or [*labels], options.rounds), RANKS, start_method="fork")
