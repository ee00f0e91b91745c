"""Layouts as JAX's shardings, and the moves between them.

A sharding cannot say that a sum is pending. So a pending tensor is an array with one more dimension in front, which
holds the addends and is split on the pending axes.
"""

import functools
import math
import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from shardwright._layouts import layout_text
from shardwright.jax._routes import Axes, route

# What the engine is told. XLA itself does the work of a rule's steps.
EXPRESSIBLE = {"boundary": [], "inside": ["pending", "steps"]}


def spec_of(dims: tuple[Axes, ...]) -> PartitionSpec:
    return PartitionSpec(*(axes[0] if len(axes) == 1 else axes or None for axes in dims))


class Layout(NamedTuple):
    dims: tuple[Axes, ...]
    pending: Axes = ()  # Of a sum.

    @staticmethod
    @functools.cache
    def parse(text: str) -> "Layout":
        """Any pending reduction but a sum is left out, since XLA finishes it at once."""
        dims, _, rest = text[1:].partition("]")
        axes = tuple(() if dim == "_" else tuple(dim.split("*")) for dim in dims.split(", ") if dim)
        return Layout(axes, tuple(re.findall(r"[^ ,()]+", rest[4:])) if rest.startswith(" sum") else ())

    @staticmethod
    def of(spec: PartitionSpec, rank: int) -> "Layout":
        entries = [*spec, *[None] * (rank - len(spec))]
        return Layout(tuple(() if each is None else each if isinstance(each, tuple) else (each,) for each in entries))

    def __str__(self) -> str:
        return layout_text(self.dims)

    @property
    def spec(self) -> PartitionSpec:
        """Of the array that stands for the tensor."""
        return spec_of((self.pending, *self.dims) if self.pending else self.dims)

    @property
    def axes(self) -> set[str]:
        return {axis for axes in (self.pending, *self.dims) for axis in axes}


def constrained(array: Any, layout: Layout, mesh: Any) -> Any:
    return lax.with_sharding_constraint(array, NamedSharding(mesh, layout.spec)) if layout.spec else array


def sliced_towards(layout: Layout, target: Layout) -> Layout:
    """With those of the target's splits that need no communication."""
    dims = []
    for own, wanted in zip(layout.dims, target.dims, strict=True):
        while own == wanted[: len(own)] and own != wanted and wanted[len(own)] not in layout.axes:
            own = wanted[: len(own) + 1]
        dims.append(own)
    return Layout(tuple(dims), layout.pending)


def reduced(array: Any, layout: Layout, target: Layout, mesh: Any) -> tuple[Any, Layout]:
    """Sums over the axes that `target` does not leave pending, scattering where it has them.

    Left to XLA, that would be an all-reduce and a slice, which receives twice as much unless a later pass joins them.
    """
    layout = sliced_towards(layout, target)
    gone = [axis for axis in layout.pending if axis not in target.pending]
    scattered = []
    for extent, own, wanted in zip(array.shape[1:], layout.dims, target.dims, strict=True):
        axes = tuple(axis for axis in wanted if axis in gone)
        scattered.append(axes if extent % math.prod(mesh.shape[axis] for axis in own + axes) == 0 else ())
    dims = tuple(own + axes for own, axes in zip(layout.dims, scattered, strict=True))
    result = Layout(dims, tuple(axis for axis in layout.pending if axis not in gone))

    def on_a_rank(block: Any) -> Any:
        value = block[0]
        for dim, axes in enumerate(scattered):
            value = lax.psum_scatter(value, axes, scatter_dimension=dim, tiled=True) if axes else value
        value = lax.psum(value, tuple(axis for axis in gone if axis not in result.axes))
        return value[None] if result.pending else value

    return on_each_rank(on_a_rank, [array], [layout], result, mesh), result


def made_pending(array: Any, layout: Layout, pending: Axes, mesh: Any) -> Any:
    """Along the further axes, the first rank keeps its value and the others hold zeros."""

    def on_a_rank(block: Any) -> Any:
        is_first = lax.axis_index(tuple(axis for axis in pending if axis not in layout.pending)) == 0
        return jnp.where(is_first, block if layout.pending else block[None], 0)

    return on_each_rank(on_a_rank, [array], [layout], Layout(layout.dims, pending), mesh)


def on_each_rank(function: Any, arrays: list[Any], layouts: list[Layout], result: Layout, mesh: Any) -> Any:
    specs = tuple(layout.spec for layout in layouts)
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=result.spec, check_vma=False)(*arrays)


def moved(array: Any, layout: Layout, target: Layout, mesh: Any) -> Any:
    if not set(layout.pending) <= set(target.pending):
        array, layout = reduced(array, layout, target, mesh)
    if sliced_towards(layout, target).dims != target.dims:
        shape = array.shape[1:] if layout.pending else array.shape
        axes = tuple(each for each in mesh.shape.items() if each[1] > 1 and each[0] not in layout.pending)
        for dims in route(shape, layout.dims, target.dims, axes)[:-1]:
            step = Layout(dims, layout.pending)
            # Without the barrier, XLA would join the steps again.
            array = constrained(lax.optimization_barrier(constrained(array, step, mesh)), step, mesh)
    layout = Layout(target.dims, layout.pending)
    array = constrained(array, layout, mesh)
    return array if layout == target else made_pending(array, layout, target.pending, mesh)
