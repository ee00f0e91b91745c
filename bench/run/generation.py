"""The time of a token on ranks of one thread, against the whole model's on one thread and on as many as the ranks.

It takes the folder that examples/generate/shard.py wrote, and needs an idle core for each rank. The three take turns.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from shardwright.runtime import Session

PROMPT, TOKENS = 56, 16

Arrays = dict[str, Any]


class Whole:
    """The whole model, which carries its cache as a session does."""

    def __init__(self, folder: Path, threads: int, ranks: Session) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Leaves the cores to the next in turn.
        self._session, self._ranks = onnxruntime.InferenceSession(folder / "model.onnx", options), ranks
        self._cache: Arrays = {}

    def reset(self) -> None:
        for name in self._ranks.carry.values():
            shape = [extent if isinstance(extent, int) else 0 for extent in self._ranks.inputs[name]]
            self._cache[name] = np.zeros(shape, np.float32)

    def run(self, inputs: Arrays) -> None:
        _, *cache = self._session.run(["logits", *self._ranks.carry], inputs | self._cache)
        self._cache = dict(zip(self._ranks.carry.values(), cache, strict=True))


def step(new: int, total: int) -> Arrays:
    return {"input_ids": np.ones((1, new), np.int64), "attention_mask": np.ones((1, total), np.int64)}


def token_seconds(run: Callable[[Arrays], object]) -> list[float]:
    run(step(PROMPT, PROMPT))
    times = []
    for inputs in [step(1, PROMPT + 1 + index) for index in range(TOKENS)]:
        start = time.perf_counter()
        run(inputs)
        times.append(time.perf_counter() - start)
    return times


def measure(runners: dict[str, Whole | Session], rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            runner.reset()
            times[name] += token_seconds(runner.run)
    medians = [statistics.median(each) for each in times.values()]
    for name, median in zip(times, medians, strict=True):
        print(f"{name:20} {median * 1e3:6.2f} ms a token, {medians[0] / median:.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    count = len(list(options.folder.glob("rank*.onnx")))
    with Session(options.folder, threads=1) as ranks:
        wholes = {f"whole, threads: {threads}": Whole(options.folder, threads, ranks) for threads in (1, count)}
        measure({**wholes, f"ranks: {count}": ranks}, options.rounds)
        print(f"\n{ranks.profile(step(1, PROMPT + TOKENS + 1))}")


if __name__ == "__main__":
    main()
