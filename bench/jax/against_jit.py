"""Training steps on eight CPU devices, through `parallelize` and through `jax.jit` with the usual shardings.

Those are given for the arguments, and XLA propagates them. Both sides are measured by what XLA compiled and by the
clock, and must give the same losses. The devices share the cores, so the time is that of all their work together.
"""

import argparse
import statistics
import time
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import shardwright.jax
from compiled_costs import Costs, costs_of
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jax_models import ADAM, Classifier, Llama, Mixture, training_step

DEVICES, WARM_UP = 8, 1
MEMORY_MARGIN = 1.25  # The search may take this many times the memory of the usual shardings.
# One core, and copies between threads.
CLUSTER = {"device": {"flops": 3e10, "bandwidth": 1e10}, "links": {"default": {"bandwidth": 2e9, "latency": 2e-5}}}

RANDOM = np.random.default_rng(0)
LLAMA = Llama(layers=2, width=256, hidden=768, heads=8, kv_heads=4, vocabulary=512)
TOKENS = RANDOM.integers(LLAMA.vocabulary, size=(8, 65), dtype=np.int32)
IMAGES = RANDOM.standard_normal((64, 32, 32, 3), np.float32), RANDOM.integers(10, size=64, dtype=np.int32)
COLUMNS, ROWS = ("q", "k", "v", "gate", "up", "head"), ("o", "down", "table")


class Case(NamedTuple):
    """`specs` has a weight's axes by its own name, and others are whole. The mesh's first axis splits the batch."""

    model: Llama | Classifier | Mixture
    batch: tuple[Any, ...]
    mesh: dict[str, int]
    specs: dict[str, tuple[str | None, ...]]


CASES = {
    "megatron": Case(
        LLAMA, (TOKENS,), {"dp": 2, "tp": 4}, dict.fromkeys(COLUMNS, (None, "tp")) | dict.fromkeys(ROWS, ("tp",))
    ),
    "fsdp": Case(replace(LLAMA, recomputes=True), (TOKENS,), {"dp": 8}, dict.fromkeys(COLUMNS + ROWS, ("dp",))),
    "data": Case(Classifier((3, 32, 64, 128), classes=10), IMAGES, {"dp": 8}, {}),
    "experts": Case(
        Mixture(experts=8, width=128, hidden=512),
        tuple(RANDOM.standard_normal((2, 8, 128, 128), np.float32)),
        {"ep": 8},
        {"widen": ("ep",), "narrow": ("ep",)},
    ),
}


def first_state(case: Case) -> Any:
    random = np.random.default_rng(1)

    def drawn(like: Any) -> Any:
        return random.standard_normal(like.shape, np.float32) / 16 if like.ndim > 1 else np.ones(like.shape, np.float32)

    weights = jax.tree.map(drawn, case.model.weights())
    return weights, jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(ADAM.init, weights))


def with_usual_shardings(case: Case, mesh: Any, state: Any) -> Any:
    def sharding(path: Any, _: Any) -> NamedSharding:
        """Adam's moments lie as their weight does."""
        return NamedSharding(mesh, PartitionSpec(*case.specs.get(getattr(path[-1], "key", ""), ())))

    held, rows = jax.tree.map_with_path(sharding, state), NamedSharding(mesh, PartitionSpec(mesh.axis_names[0]))
    step, inputs = training_step(case.model.loss), (held, *[rows] * len(case.batch))
    return jax.jit(step, in_shardings=inputs, out_shardings=(held, None), donate_argnums=0)


class Side:
    """A compiled step, with its state."""

    def __init__(self, step: Any, state: Any, batch: tuple[Any, ...]) -> None:
        self._compiled = step.lower(state, *batch).compile()
        self._state, *self._batch = jax.device_put((state, *batch), self._compiled.input_shardings[0])
        self.costs, self.seconds, self.losses = costs_of(self._compiled), list[float](), list[float]()

    def step(self) -> None:
        start = time.perf_counter()
        self._state, loss = jax.block_until_ready(self._compiled(self._state, *self._batch))
        self.seconds.append(time.perf_counter() - start)
        self.losses.append(float(loss))


def row(label: str, costs: Costs, seconds: list[float]) -> str:
    figures = f"{costs.flops / 1e6:9.0f}{costs.collectives:13}{costs.received_bytes / 1e6:13.2f}"
    return f"{label:24}{figures}{costs.peak_bytes / 1e6:9.1f}{1e3 * statistics.median(seconds[WARM_UP:]):8.0f}"


def race(name: str, rounds: int) -> None:
    case = CASES[name]
    mesh = jax.make_mesh(tuple(case.mesh.values()), tuple(case.mesh), (AxisType.Auto,) * len(case.mesh))
    theirs = Side(with_usual_shardings(case, mesh, first_state(case)), first_state(case), case.batch)
    memory = int(MEMORY_MARGIN * theirs.costs.peak_bytes)
    searched = shardwright.jax.parallelize(training_step(case.model.loss), mesh, CLUSTER, memory, donate_argnums=0)
    ours = Side(searched, first_state(case), case.batch)
    for turn in range(WARM_UP + rounds):
        for side in (ours, theirs) if turn % 2 else (theirs, ours):
            side.step()
    np.testing.assert_allclose(ours.losses[:3], theirs.losses[:3], rtol=1e-3, err_msg=name)
    ratio = statistics.median(np.divide(ours.seconds, theirs.seconds)[WARM_UP:])
    print(row(f"{name}, jax.jit", theirs.costs, theirs.seconds))
    print(row(f"{name}, parallelize", ours.costs, ours.seconds), f"  ratio {ratio:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    print(f"{'For one device':24}{'Mflop':>9}{'collectives':>13}{'MB received':>13}{'MB held':>9}{'ms':>8}")
    for name in options.only or CASES:
        race(name, options.rounds)


if __name__ == "__main__":
    main()
