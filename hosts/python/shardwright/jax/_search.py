"""From a trace to its plan."""

import fnmatch
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

import shardwright
from shardwright._engine import Cluster, Engine
from shardwright._errors import Refusal
from shardwright._native import Path
from shardwright._recipes import Recipe
from shardwright.jax._layouts import EXPRESSIBLE, Layout
from shardwright.jax._plan import Plan
from shardwright.jax._program import Program
from shardwright.jax._reader import graph_of
from shardwright.jax._recipes import PinnedRecipe, recipe_pins
from shardwright.jax._tracing import Function, Trace

Pins = Mapping[str, str | PartitionSpec] | Path

UNLIMITED = 1 << 50
MOST_ATTEMPTS = 6
# A plan whose own peak is so many times the limit is not worth compiling.
HOPELESS = 3


@dataclass(frozen=True)
class Request:
    """Without a mesh, the engine arranges `devices`."""

    mesh: Any
    devices: list[Any]
    cluster: Cluster | None
    memory: int | str | None
    pins: Pins | None
    recipe: Recipe | None
    seconds: float | None
    engine: Engine | None


def own_pins(program: Program, mesh: Any) -> dict[str, PartitionSpec]:
    """Those of the function's own constraints that are complete and even, and on a mesh like this one."""

    def suits(sharding: Any, shape: tuple[int, ...]) -> bool:
        if not isinstance(sharding, NamedSharding) or sharding.mesh.shape != mesh.shape:
            return False
        return PartitionSpec.UNCONSTRAINED not in sharding.spec and all(
            extent % math.prod(mesh.shape[axis] for axis in axes) == 0
            for extent, axes in zip(shape, Layout.of(sharding.spec, len(shape)).dims, strict=True)
        )

    return {name: each.spec for name, each in program.annotations.items() if suits(each, program.types[name].shape)}


def all_pins(request: Request, trace: Trace) -> Any:
    """As layouts, which unlike a `PartitionSpec` have an entry for every dimension."""
    if not isinstance(request.pins, Mapping | None):
        return request.pins
    pins = {**({} if request.mesh is None else own_pins(trace.program, request.mesh)), **(request.pins or {})}
    types = trace.program.types | dict(zip(trace.results, jax.tree.leaves(trace.result), strict=True))

    def text(pattern: str, pin: str | PartitionSpec) -> str:
        if isinstance(pin, str):
            return pin
        names = [pattern] if pattern in types else fnmatch.filter(types, pattern)
        return str(Layout.of(pin, len(types[names[0]].shape) if names else 0))

    return {pattern: text(pattern, pin) for pattern, pin in pins.items()}


def bytes_in(memory: int | str) -> int:
    """As the engine reads such a text as "40GiB"."""
    graph = shardwright.Graph()
    graph.output(graph.input("nothing", [0]))
    return int(shardwright.plan(graph, "a=1", memory=memory).summary["memory_bytes"])


def compiled_bytes(plan: Plan) -> int:
    """What XLA allocates on one device."""
    memory = plan._lowered.compile().memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return int(held - memory.alias_size_in_bytes)


def fitted(search: Callable[[int], Plan], memory: int) -> Plan:
    """XLA fuses and schedules in its own way. So the engine's limit is moved until the compiled program fits."""
    limit, too_low, too_high, least = UNLIMITED, 0, UNLIMITED, UNLIMITED
    for attempt in range(MOST_ATTEMPTS):
        try:
            plan = search(limit)
        except Refusal as refusal:
            if refusal.code != "out_of_memory" or limit == UNLIMITED:
                raise
            too_low, limit = limit, (limit + min(too_high, HOPELESS * memory)) // 2
            continue
        used = plan.peak_bytes if plan.peak_bytes > HOPELESS * memory else compiled_bytes(plan)
        if used <= memory:
            return plan
        too_high, least = plan.peak_bytes, min(least, used)
        margin = 0.01 * 2**attempt  # It grows, since a small cut may fall where XLA's peak is not.
        scaled = int((1 - margin) * too_high * memory / used)
        limit = scaled if scaled > too_low else (too_low + too_high) // 2
    raise Refusal(
        f"no plan was found that fits in {memory:,} bytes a device; the least found takes {least:,}. Donate the state, "
        "recompute with jax.checkpoint, or use a smaller batch",
        "out_of_memory",
    )


class Search:
    def __init__(self, request: Request, function: Function, trace: Trace) -> None:
        self._request = request
        self._function = function
        self._trace = trace
        self._graph = graph_of(trace.program, trace.results, trace.kept)
        self._pins = all_pins(request, trace)
        self._ask = functools.partial(
            shardwright.plan,
            cluster=request.cluster,
            expressible=EXPRESSIBLE,
            seconds=request.seconds,
            engine=request.engine,
        )

    def best(self) -> Plan:
        memory = self._request.memory
        if memory is None or isinstance(self._request.mesh, AbstractMesh):
            return self._within(memory)
        return fitted(self._within, bytes_in(memory))

    @functools.cached_property
    def _recipes(self) -> list[PinnedRecipe]:
        ask = functools.partial(self._ask, devices=len(self._request.devices), memory=UNLIMITED)
        return recipe_pins(self._trace, self._request.recipe or {}, ask)

    def _within(self, memory: int | str | None) -> Plan:
        request = self._request
        ask = functools.partial(self._ask, self._graph, carry=self._trace.carry, memory=memory)
        if request.mesh is not None:
            return Plan(ask(dict(request.mesh.shape), pins=self._pins), self._function, self._trace, request.mesh)
        found = ask(devices=len(request.devices), pins=self._pins) if request.recipe is None else self._by_recipe(ask)
        kinds = (AxisType.Auto,) * len(found.mesh)
        mesh = jax.make_mesh(tuple(found.mesh.values()), tuple(found.mesh), kinds, devices=request.devices)
        return Plan(found, self._function, self._trace, mesh)

    def _by_recipe(self, ask: Callable[..., shardwright.Plan]) -> shardwright.Plan:
        plans, refusals = [], []
        for recipe, mesh, pins in self._recipes:
            try:
                plans.append(ask(mesh, pins=pins))
                plans[-1].recipe = recipe
            except Refusal as refusal:
                refusals.append(refusal)
        if not plans:
            raise refusals[-1]
        return min(plans, key=lambda plan: plan.seconds)
