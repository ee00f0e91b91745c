"""Puts the steps together: the config, the graph, the search and the settings."""

import dataclasses
import math
import os

from shardwright._engine import Cluster, Engine
from shardwright._errors import Refusal
from shardwright._native import Json, Path
from shardwright._plan import Plan, plan
from shardwright._recipes import GivenRecipe, Recipe, recipe_from
from shardwright.advice.answer import Advice, Estimate
from shardwright.advice.configs import read_config
from shardwright.advice.megatron import MEGATRON
from shardwright.advice.search import best_for, found_in, is_ulysses, layers_by_stage, seconds_of
from shardwright.advice.torchtitan import TORCHTITAN
from shardwright.advice.trainers import Choices, Facts, Trainer

TRAINERS = {"megatron": MEGATRON, "torchtitan": TORCHTITAN}
MOST = {"devices": 1 << 20, "batch": 1 << 20, "length": 1 << 24, "count": 1 << 20}


def check_counts(**counts: int) -> None:
    for name, value in counts.items():
        if not isinstance(value, int) or not 1 <= value <= MOST[name]:
            raise Refusal(f"{name} must be a count from 1 to {MOST[name]}, not {value!r}")


def estimate_from(figures: Json, tokens: int) -> Estimate:
    recipe, seconds, peak, utilisation = (figures[key] for key in ("recipe", "seconds", "peak_bytes", "utilisation"))
    return Estimate(recipe, seconds, peak, utilisation, tokens / seconds)


def with_settings(advice: Advice, trainer: Trainer, facts: Facts, best: Plan) -> Advice:
    facts = {**facts, **best.summary["recipe"], "is_ulysses": is_ulysses(best)}
    settings = trainer.settings(facts, layers_by_stage(best, facts["layers"]))
    notes = advice.notes + trainer.caveats(facts)
    return dataclasses.replace(
        advice, trainer=trainer.name, settings=settings, text=trainer.text(settings), notes=notes
    )


def advise(
    model: Path,
    *,
    devices: int,
    batch: int,
    length: int,
    cluster: Cluster | None = None,
    memory: int | str | None = None,
    recipe: GivenRecipe | None = None,
    trainer: str | None = None,
    count: int = 5,
    engine: Engine | None = None,
) -> Advice:
    """The `count` best recipes for training a language model on `batch` rows of `length` tokens in each step.

    `model` is a name on Hugging Face, a folder or a config.json. `recipe` fixes some keys. With a `trainer`, "megatron"
    or "torchtitan", only what it can run is searched, and the answer has its settings for the best.
    """
    if trainer is not None and trainer not in TRAINERS:
        raise Refusal(f"there is no trainer '{trainer}'; there are {' and '.join(TRAINERS)}")
    given = {} if recipe is None else recipe_from(recipe, engine)
    check_counts(devices=devices, batch=batch, length=length, count=count)
    entries = read_config(os.fspath(model))
    from shardwright.advice import models  # Last, since PyTorch and transformers take seconds to import.

    built = models.build(entries)
    if trainer and not built.is_decoder:
        raise Refusal(f"settings are written only for a causal language model, and a {entries['model_type']} is none")
    traced = models.graph_of(built, batch, length, engine)
    facts = models.dimensions(built) | {"devices": devices, "batch": batch, "length": length}

    machines: Json = {"devices": devices, "cluster": cluster, "memory": memory, "engine": engine}
    training: Json = {"train": True, "frozen": traced.frozen, "execution": {"loops": False}}

    def planner(keys: Recipe, choices: Choices) -> Plan:
        return plan(traced.graph, recipe=keys or "any", choices=choices or None, **machines, **training)

    if trainer:
        found = best_for(TRAINERS[trainer], facts, given, planner, count)
    else:
        found = sorted(found_in(planner(given, {})), key=seconds_of)[:count]
    best = found[0].plan or planner(found[0].figures["recipe"], {})
    advice = Advice(
        architecture=str(facts["architecture"]),
        parameters=sum(math.prod(each.shape) for each in built.module.parameters()),
        devices=devices,
        cluster=best.summary["cluster"],
        batch=batch,
        length=length,
        recipes=[estimate_from(each.figures, batch * length) for each in (next(found_in(best)), *found[1:])],
        notes=models.caveats(entries, built, length) + best.summary["warnings"],
    )
    return with_settings(advice, TRAINERS[trainer], facts, best) if trainer else advice
