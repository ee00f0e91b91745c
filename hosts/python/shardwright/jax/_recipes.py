"""A recipe as pins on a step's arguments.

The engine's recipes expect a forward pass with weights, and a step spells out its backward pass and its optimiser. So
the engine places `tp` and the batch with the state taken as stored tensors, and `zero` is then added here.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from shardwright._errors import Refusal
from shardwright._plan import Plan
from shardwright._recipes import Recipe
from shardwright.jax._layouts import Layout
from shardwright.jax._program import Block, Cond, Equation, Scan, While
from shardwright.jax._reader import graph_of
from shardwright.jax._tracing import Trace

KEYS = ("dp", "cp", "tp", "zero", "sequence_parallel")
# The function has already decided these, so a recipe may only agree.
FIXED = {"pp": 1, "ep": 1}
PRODUCTS = {"conv_general_dilated", "dot_general", "gather", "ragged_dot_general"}


def checked_for_jax(recipe: Recipe) -> Recipe:
    for key, value in recipe.items():
        if key not in KEYS and FIXED.get(key) != value:
            raise Refusal(
                f"a recipe for JAX cannot have {key}={value}: it takes {', '.join(KEYS)}. Stages, microbatches and "
                "recomputation are written in the function"
            )
    return {**recipe, **FIXED}


def stored_of(trace: Trace) -> list[str]:
    """What is no batch: the first of several arguments, and any whose arrays differ in their first extent."""
    stored = []
    for position, group in enumerate(trace.groups):
        rows = {shape[0] for name in group if (shape := trace.program.types[name].shape)}
        if len(rows) > 1 or (position == 0 and len(trace.groups) > 1):
            stored += group
    return stored


def add_multiplied(block: Block, found: set[str]) -> None:
    """Adds the tensors from which a product's operands are made. That takes in weights, and no optimiser's state."""

    def follow(pairs: Iterable[tuple[str, str]]) -> None:
        found.update([source for name, source in pairs if name in found])

    for statement in reversed(block.statements):
        match statement:
            case Equation(source, inputs, outputs):
                if source.primitive.name in PRODUCTS or not found.isdisjoint(outputs):
                    found.update(inputs)
            case Scan(inits=inits, body=body, results=results) | While(inits=inits, body=body, results=results):
                follow(zip(results, body.outputs, strict=True))
                add_multiplied(body, found)
                follow((inits | (statement.sliced if isinstance(statement, Scan) else {})).items())
            case Cond(_, branches, results):
                for branch in branches:
                    follow(zip(results, branch.outputs, strict=True))
                    add_multiplied(branch, found)


def sharded(layout: Layout, local_shape: tuple[int, ...], axes: Mapping[str, int]) -> Layout:
    """With those axes on the longest dimension that they divide, if there is one."""
    fitting = [dim for dim, extent in enumerate(local_shape) if extent % math.prod(axes.values()) == 0]
    longest = max(fitting, key=lambda dim: (not layout.dims[dim], local_shape[dim], dim), default=None)
    return Layout(tuple(own + tuple(axes) if dim == longest else own for dim, own in enumerate(layout.dims)))


class PinnedRecipe(NamedTuple):
    recipe: Recipe  # With every key set.
    mesh: dict[str, int]
    pins: dict[str, str]


def recipe_pins(trace: Trace, recipe: Recipe, search: Callable[..., Plan]) -> list[PinnedRecipe]:
    """One for each `zero` that may be meant."""
    stored = set(stored_of(trace))
    counts = {key: value for key, value in recipe.items() if key != "zero"}
    weights: set[str] = set()
    add_multiplied(trace.program.main, weights)
    roles = {name: "parameter" if name in weights else "constant" for name in stored}
    base = search(graph_of(trace.program, trace.results, (), roles), recipe=counts)
    data = {axis: size for axis, size in base.mesh.items() if axis != "tp" and size > 1}

    def pin(name: str, zero: int) -> str:
        layout, is_sharded = Layout.parse(base.tensors[name].layout), zero >= (3 if name in weights else 1)
        return str(sharded(layout, base.tensors[name].local_shape, data) if name in stored and is_sharded else layout)

    names = [name for name in trace.program.inputs if name in base.tensors]
    levels = [int(recipe["zero"])] if "zero" in recipe else [0, 1, 3] if data else [0]
    return [
        PinnedRecipe({**(base.recipe or {}), "zero": zero}, base.mesh, {name: pin(name, zero) for name in names})
        for zero in levels
    ]
