"""Answers and plans as the arguments of `shard()`."""

import importlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright._errors import Refusal
from shardwright._layouts import Axis, shard
from shardwright._native import Json
from shardwright._plan import Plan

WHOLE = "None"
RESERVED_NAMES = (WHOLE, "interleaved_parallel")

Blocks = tuple[tuple[Axis, ...], ...]


class Layout(NamedTuple):
    """The arguments of `mindspore.parallel.Layout(device_matrix, alias_name)(*dims)`."""

    device_matrix: tuple[int, ...]
    alias_name: tuple[str, ...]
    dims: tuple[str | tuple[str, ...], ...]

    def build(self) -> Any:
        return importlib.import_module("mindspore.parallel").Layout(self.device_matrix, self.alias_name)(*self.dims)


def strategy(answer: Mapping[str, Json]) -> tuple[tuple[int, ...], ...]:
    """The `in_strategy` of `shard()`, from a query's answer, one of its `strategies`, or one of a plan's `nodes`."""
    require_one(answer)
    if "strategy" not in answer:
        raise Refusal("no tuples of counts say this, as it has an uneven, strided or pending layout, a halo, or steps")
    return tuple(map(tuple, answer["strategy"]))


def strategies(plan: Plan) -> dict[str, tuple[tuple[int, ...], ...]]:
    """The `in_strategy` of each of the plan's nodes that has one, by its name: for a MindIR model, its scope."""
    return {node["name"] or str(node["node"]): strategy(node) for node in plan.nodes if "strategy" in node}


def layouts(answer: Mapping[str, Json], mesh: Mapping[str, int] | None = None) -> tuple[Layout, ...]:
    """A layout for each tensor input, all on one device matrix. An answer by layout, and a node, need their `mesh`."""
    require_one(answer)
    if "device_matrix" in answer:
        matrix = tuple(answer["device_matrix"])
        names = tuple(f"d{index}" for index in range(len(matrix)))
        maps = [each["tensor_map"] for each in answer["inputs"] if "tensor_map" in each]
        return tuple(Layout(matrix, names, tuple(WHOLE if at < 0 else names[-1 - at] for at in each)) for each in maps)
    if mesh is None or "inputs" not in answer:
        raise Refusal("layouts need an answer to a query with a strategy, or else an answer by layout and its mesh")
    tensors = [each for each in answer["inputs"] if each and "local_value" not in each]
    # MindSpore itself sees to it that only one rank adds a bias, so what is pending on an input does not concern it.
    settled = "strategy" in answer
    return on_one_matrix([blocks_of(each["layout"], each["shape"], mesh, settled) for each in tensors], mesh)


def layout(text: str, shape: Sequence[int], mesh: Mapping[str, int]) -> Layout:
    """One tensor's, such as a weight's for the `parameter_plan` of `shard()`."""
    return on_one_matrix([blocks_of(text, shape, mesh)], mesh)[0]


def require_one(answer: Mapping[str, Json]) -> None:
    if "strategies" in answer:
        raise Refusal('this answer lists "strategies"; pass one of them')


def blocks_of(text: str, shape: Sequence[int], mesh: Mapping[str, int], settled: bool = False) -> Blocks:
    own = shard(text, shape, mesh)
    if own.blocks is None or not own.even or (len(own.pending) > 1 and not settled):
        raise Refusal(f"MindSpore has only equal blocks, and so no layout like {text} of the shape {list(shape)}")
    return own.blocks


def digits(mesh: Mapping[str, int], parts: Iterable[tuple[int, int]]) -> list[Axis]:
    """The mesh's axes, the outermost first, cut so that each part (stride, size) of a rank is a run of them."""
    cuts = {cut for stride, size in parts for cut in (stride, stride * size)}
    found, top = [], math.prod(mesh.values())
    for name, size in mesh.items():
        bottom = top // size
        points = [top, *sorted((cut for cut in cuts if bottom < cut < top), reverse=True), bottom]
        for span, stride in itertools.pairwise(points):
            if span % stride != 0:
                raise Refusal(f"its ranks are grouped in a way that does not fit the axis {name}={size}")
            suffix = (f"/{stride // bottom}" if stride > bottom else "") + (f"%{span // stride}" if span < top else "")
            found.append(Axis(name + suffix, span // stride, stride))
        top = bottom
    return found


def names_within(matrix: Sequence[Axis], stride: int, size: int) -> list[str]:
    return [digit.name for digit in matrix if digit.size > 1 and stride <= digit.stride < stride * size]


def on_one_matrix(tensors: Sequence[Blocks], mesh: Mapping[str, int]) -> tuple[Layout, ...]:
    for name in RESERVED_NAMES:
        if name in mesh:
            raise Refusal(f"an axis cannot be named {name}, which has a meaning of its own in MindSpore")
    matrix = digits(mesh, [(axis.stride, axis.size) for dims in tensors for axes in dims for axis in axes])

    def argument(axes: Sequence[Axis]) -> str | tuple[str, ...]:
        names = [name for axis in axes for name in names_within(matrix, axis.stride, axis.size)] or [WHOLE]
        return names[0] if len(names) == 1 else tuple(names)

    sizes, names = tuple(digit.size for digit in matrix), tuple(digit.name for digit in matrix)
    return tuple(Layout(sizes, names, tuple(map(argument, dims))) for dims in tensors)
