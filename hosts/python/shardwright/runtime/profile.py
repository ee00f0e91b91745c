"""Measured times, beside those that the planner predicted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shardwright._arrays import Array
from shardwright._running.manifest import Estimate
from shardwright.runtime.subgraphs import Collective


class Timing(NamedTuple):
    """The seconds of one call on one rank."""

    compute: float
    collectives: list[float]
    receiving: float = 0.0  # The tensors of earlier stages.
    idle: float = 0.0  # Until those were ready.


class StageTimings(NamedTuple):
    """`timings` is by rank, then by call. Every rank has the same sequence of collectives, over its own groups."""

    timings: list[list[Timing]]
    collectives: list[Collective]
    estimate: Estimate | None


@dataclass(frozen=True)
class Row:
    """In seconds. Nothing is predicted for waiting or receiving, or by a manifest without an estimate."""

    name: str
    predicted: float | None
    measured: float


@dataclass(frozen=True)
class Profile:
    """Each measure is the median over the calls.

    `compute` is the slowest rank's. A collective's time is that of the rank which came last, and so waited for no one.
    `waiting` is what they leave of the `total`: it arises when the slowest rank is not always the same one.

    With a pipeline, `compute` is the sum of the rows in `stages`, and `collectives` also has what each stage receives.
    """

    compute: Row
    collectives: list[Row]
    waiting: Row
    total: Row
    stages: list[Row] = field(default_factory=list)

    def __str__(self) -> str:
        def cells(row: Row) -> tuple[str, ...]:
            predicted = "" if row.predicted is None else f"{row.predicted * 1e3:.3f}"
            ratio = f"{row.measured / row.predicted:.2f}" if row.predicted else ""
            return row.name, predicted, f"{row.measured * 1e3:.3f}", ratio

        rows = [self.compute, *self.stages, *self.collectives, self.waiting, self.total]
        table = [("", "predicted ms", "measured ms", "ratio"), *map(cells, rows)]
        width = max(len(name) for name, *_ in table)
        return "\n".join("{:{width}} {:>13} {:>12} {:>7}".format(*line, width=width).rstrip() for line in table)


def label(index: int, collective: Collective) -> str:
    shape = "x".join("?" if extent is None else str(extent) for extent in collective.result_shape)
    return f"{index} {collective.op} {shape or 'scalar'} among {len(collective.group)}"


class Series(NamedTuple):
    """A row before its median is taken: the seconds in each call."""

    name: str
    predicted: float | None
    measured: Array

    def row(self) -> Row:
        return Row(self.name, self.predicted, float(np.median(self.measured)))


def compute_of(index: int, stage: StageTimings) -> Series:
    slowest = np.max([[call.compute for call in calls] for calls in stage.timings], axis=0)
    return Series(f"  in stage {index}", stage.estimate.compute_seconds if stage.estimate else None, slowest)


def communication_of(index: int, stage: StageTimings, prefix: str) -> Iterator[Series]:
    timings, collectives, estimate = stage
    if index:
        receiving = np.max([[call.receiving for call in calls] for calls in timings], axis=0)
        yield Series(f"{prefix}receives", None, receiving)
    quickest = np.min([[call.collectives for call in calls] for calls in timings], axis=0)
    predicted: list[float | None] = [None] * len(collectives)
    if estimate and [op for op, _ in estimate.collectives] == [each.op for each in collectives]:
        predicted = [seconds for _, seconds in estimate.collectives]
    for at, each in enumerate(collectives):
        yield Series(prefix + label(at, each), predicted[at], quickest[:, at])


def predicted_total(estimate: Estimate) -> float:
    return estimate.compute_seconds + sum(each for _, each in estimate.collectives)


def profile_from(stages: list[StageTimings]) -> Profile:
    """All ranks start each call together, and the stages then run in turn."""
    is_pipeline = len(stages) > 1
    compute = [compute_of(index, stage) for index, stage in enumerate(stages)]
    communication = [
        series
        for index, stage in enumerate(stages)
        for series in communication_of(index, stage, f"stage {index}: " if is_pipeline else "")
    ]
    ranks = [calls for stage in stages for calls in stage.timings]
    ends = [[call.idle + call.receiving + call.compute + sum(call.collectives) for call in calls] for calls in ranks]
    total, computing = np.max(ends, axis=0), np.sum([each.measured for each in compute], axis=0)
    waiting = total - computing - sum(each.measured for each in communication)

    estimates = [stage.estimate for stage in stages if stage.estimate]
    is_estimated = len(estimates) == len(stages)
    predicted = sum(each.compute_seconds for each in estimates) if is_estimated else None
    return Profile(
        compute=Series("compute", predicted, computing).row(),
        collectives=[each.row() for each in communication],
        waiting=Series("waiting", None, np.maximum(waiting, 0)).row(),
        total=Series("total", sum(map(predicted_total, estimates)) if is_estimated else None, total).row(),
        stages=[each.row() for each in compute if is_pipeline],
    )
