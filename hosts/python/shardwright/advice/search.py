"""The best recipes of a graph, among all or among those that a trainer can run."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shardwright._errors import Refusal
from shardwright._native import Json
from shardwright._plan import Plan
from shardwright._recipes import Recipe
from shardwright.advice.answer import SWITCHES
from shardwright.advice.trainers import MESH_KEYS, Choices, Facts, Trainer, divisors

LAYER_NUMBER = re.compile(r"\.(\d+)\.")

Planner = Callable[[Recipe, Choices], Plan]


class Found(NamedTuple):
    """`figures` is an entry of a summary's `meshes`. Only the best mesh of a search has its `plan`."""

    figures: Json
    plan: Plan | None


def found_in(plan: Plan) -> Iterator[Found]:
    yield Found(plan.summary, plan)
    for entry in plan.summary.get("meshes", ()):
        if "seconds" in entry and mesh_of(entry["recipe"]) != mesh_of(plan.summary["recipe"]):
            yield Found(entry, None)


def mesh_of(recipe: Recipe) -> Recipe:
    return {key: recipe[key] for key in MESH_KEYS}


def seconds_of(found: Found) -> float:
    return float(found.figures["seconds"])


def plan_within(trainer: Trainer, facts: Facts, recipe: Recipe, planner: Planner) -> Plan:
    """The plan may still break a rule that joins several open keys."""
    known = {**facts, **recipe}
    objection, choices = trainer.objection(known), trainer.choices(known)
    for key in (key for key, values in choices.items() if not values):
        objection = objection or trainer.objection(known | {key: trainer.values.get(key, [1])[0]})
    if objection:
        raise Refusal(f"{trainer.name} cannot run this: {objection}")
    return planner(recipe, choices)


def with_best_microbatch(trainer: Trainer, facts: Facts, recipe: Recipe, planner: Planner) -> list[Found]:
    """One, or none. The engine cannot be told which sizes to try, so they are tried from the least while that gains."""
    sizes = [recipe["microbatch"]] if "microbatch" in recipe else divisors(facts["batch"] // int(recipe["dp"]))
    best: list[Found] = []
    with contextlib.suppress(Refusal):  # Mostly it does not fit, and then no larger one does.
        for keys in (recipe | {"microbatch": size} for size in sizes):
            if not trainer.objection({**facts, **keys}):
                found = next(found_in(plan_within(trainer, facts, keys, planner)))
                if best and seconds_of(found) >= seconds_of(best[0]):
                    break
                best = [found]
    return best


def best_on_mesh(trainer: Trainer, facts: Facts, recipe: Recipe, planner: Planner) -> list[Found]:
    """One, or none. Once the mesh, the schedule and the microbatch are known, each rule is about one open key."""
    schedules = trainer.values["schedule"] if recipe["pp"] != 1 else ["1f1b"]
    found = [
        each
        for schedule in ([recipe["schedule"]] if "schedule" in recipe else schedules)
        for each in with_best_microbatch(trainer, facts, recipe | {"schedule": schedule}, planner)
        if not trainer.objection({**facts, **each.figures["recipe"]})
    ]
    return sorted(found, key=seconds_of)[:1]


def best_for(trainer: Trainer, facts: Facts, given: Recipe, planner: Planner, count: int) -> list[Found]:
    """A mesh whose recipe breaks a rule is searched again. That can only slow it, so the slowest need not be."""
    given = {key: trainer.values[key][0] for key in SWITCHES} | given
    waiting = list(found_in(plan_within(trainer, facts, given, planner)))
    best: list[Found] = []
    objections = []
    while waiting and len(best) < count:
        first, *waiting = sorted(waiting, key=seconds_of)
        recipe = first.figures["recipe"]
        if objection := trainer.objection({**facts, **recipe}):
            objections.append(objection)
            waiting += best_on_mesh(trainer, facts, given | mesh_of(recipe), planner)
        else:
            best.append(first)
    if not best:
        raise Refusal(f"{trainer.name} can run no recipe that fits. For the fastest, {objections[0]}", "out_of_memory")
    return best


def layers_by_stage(plan: Plan, layers: int) -> list[int]:
    if "pipeline" not in plan.summary:
        return [layers]
    numbers = [
        sorted({int(match[1]) for name in stage["weights"] if (match := LAYER_NUMBER.search(name))})
        for stage in plan.summary["pipeline"]["stages"]
    ]
    if [number for each in numbers for number in each] != list(range(layers)):
        raise Refusal("the best plan's stages are not runs of whole layers, so no trainer can state them. Try pp=1")
    return list(map(len, numbers))


def is_ulysses(plan: Plan) -> bool:
    """Whether `cp` splits attention's heads, which are the second dimension of its queries."""
    layouts = (node["inputs"][0]["layout"] for node in plan.nodes if "scaled_dot_product_attention" in node["op"])
    return any("cp" in layout.split(",")[1] for layout in layouts)
