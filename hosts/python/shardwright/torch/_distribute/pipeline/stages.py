"""A plan's stages, and the pipeline rank that holds each weight.

A pipeline rank is the ranks of one stage's mesh, and runs the stages whose number it is, modulo the pipeline's depth.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from shardwright._errors import Refusal
from shardwright._plan import Plan


class Received(NamedTuple):
    tensor: str
    source: int
    has_gradient: bool


class Stage(NamedTuple):
    """`inputs` and `outputs` are the model's, and `weights` includes buffers."""

    weights: Sequence[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    receives: Sequence[Received]


def depth_of(plan: Plan) -> int:
    """The number of pipeline ranks."""
    return int(plan.summary.get("pipeline", {}).get("ranks", 1))


def stages_of(plan: Plan) -> list[Stage]:
    if depth_of(plan) == 1:
        weights = [name for name, each in plan.tensors.items() if each.role in ("parameter", "constant")]
        return [Stage(weights, plan.summary["inputs"], plan.summary["outputs"], [])]
    return [
        Stage(
            each["weights"],
            each["inputs"],
            each["outputs"],
            [Received(x["tensor"], x["from"], x["has_gradient"]) for x in each["receives"]],
        )
        for each in plan.summary["pipeline"]["stages"]
    ]


def own_stages(plan: Plan, place: int) -> dict[int, Plan]:
    """The plans of those that this pipeline rank runs."""
    depth = depth_of(plan)
    return {0: plan} if depth == 1 else {at: plan.stage(at) for at in range(place, len(stages_of(plan)), depth)}


def readers_of(plan: Plan) -> dict[str, list[int]]:
    """For each parameter, the stages that read it."""
    readers: dict[str, list[int]] = {}
    for at, stage in enumerate(stages_of(plan)):
        for name in stage.weights:
            if plan.tensors[name].role == "parameter":
                readers.setdefault(name, []).append(at)
    return readers


def holders_of(plan: Plan, parameters: Mapping[str, Tensor]) -> dict[str, int]:
    """One pipeline rank holds each weight, and lends it to other readers. So no norm counts a tied weight twice.

    It is the first reader, which starts first and ends last. A weight that nothing reads stays beside its neighbour.
    """
    readers, depth = readers_of(plan), depth_of(plan)
    firsts = (readers[name][0] % depth if name in readers else None for name in parameters)
    places = list(itertools.accumulate(firsts, lambda before, own: before if own is None else own, initial=0))
    holders = {name: place or 0 for name, place in zip(parameters, places[1:], strict=True)}
    trained = [name for name in parameters if name in readers and plan.tensors[name].state_layout]
    return with_none_idle(holders, sorted(trained, key=lambda name: parameters[name].numel()), depth)


def with_none_idle(holders: dict[str, int], trained: Sequence[str], depth: int) -> dict[str, int]:
    """An optimiser refuses an empty list. So a pipeline rank that would train nothing takes the first spare weight."""
    for place in range(depth if trained else 0):
        places = [holders[name] for name in trained]
        if place not in places:
            spare = next((name for name in trained if places.count(holders[name]) > 1), None)
            if spare is None:
                raise Refusal(f"pp={depth} needs a trained weight for each, and the module has {len(trained)}")
            holders = holders | {spare: place}
    return holders
