"""Divides a reshard into steps that XLA makes with one collective each.

Asked for more at once, as from [tp*dp, _] to [_, tp], XLA gathers the whole tensor on every device.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Mapping

Axes = tuple[str, ...]
Dims = tuple[Axes, ...]

STEP = 1e-6  # Of routes that receive as much, the shortest wins.


def replaced(dims: Dims, changes: Mapping[int, Axes]) -> Dims:
    return tuple(changes.get(dim, axes) for dim, axes in enumerate(dims))


def steps_from(dims: Dims, goal: Dims, sizes: Mapping[str, int]) -> Iterator[tuple[float, Dims]]:
    """Each with the part of the tensor that a device receives. Only the last axes of a dimension come and go."""

    def count(axes: Axes) -> int:
        return math.prod(sizes[axis] for axis in axes)

    used = sum(dims, ())
    held = 1 / count(used)
    open_dims = [dim for dim in range(len(dims)) if dims[dim] or goal[dim]]
    for dim, axis in itertools.product(open_dims, sizes):
        if axis not in used:
            yield 0, replaced(dims, {dim: (*dims[dim], axis)})  # A slice.
    for dim in open_dims:
        for at in range(len(dims[dim])):
            kept, last = dims[dim][:at], dims[dim][at:]
            yield held * (count(last) - 1), replaced(dims, {dim: kept})  # An all-gather.
            for other in open_dims:
                if other != dim:  # An all-to-all.
                    yield held * (1 - 1 / count(last)), replaced(dims, {dim: kept, other: dims[other] + last})
        for order in itertools.permutations(dims[dim]):
            yield held, replaced(dims, {dim: order})  # A permutation of the shards, as is the next.
    if list(map(count, dims)) == list(map(count, goal)):
        yield held, goal


@functools.cache
def route(shape: tuple[int, ...], start: Dims, goal: Dims, axes: tuple[tuple[str, int], ...]) -> tuple[Dims, ...]:
    """The layouts after `start` on the way that receives least. `axes` are those that it may use, with their sizes."""
    sizes = dict(axes)
    queue: list[tuple[float, tuple[Dims, ...]]] = [(0, (start,))]
    seen = set()
    while True:
        cost, path = heapq.heappop(queue)
        if path[-1] == goal:
            return path[1:]
        if path[-1] in seen:
            continue
        seen.add(path[-1])
        for received, dims in steps_from(path[-1], goal, sizes):
            if all(
                extent % math.prod(map(sizes.__getitem__, own)) == 0 for extent, own in zip(shape, dims, strict=True)
            ):
                heapq.heappush(queue, (cost + received + STEP, (*path, dims)))
