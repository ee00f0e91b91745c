"""What a program costs one device, by XLA's own account of it. Nothing here comes from shardwright's estimates."""

import math
import re
from typing import Any, NamedTuple

COLLECTIVE = re.compile(r" = (.+) (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(-start)?\((.*)")
ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")  # Such as f32[4,8].


class Costs(NamedTuple):
    flops: float
    collectives: int
    received_bytes: float
    peak_bytes: int


def bytes_in(types: str) -> int:
    arrays = ARRAY.findall(types)
    return sum(int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in arrays)


def members(attributes: str) -> int:
    """Of a collective's group. HLO lists the groups, or gives them as the rows of a grid, or as axes of a mesh."""
    groups = attributes.partition("replica_groups=")[2]
    if groups.startswith("{{"):
        return len(groups.partition("}")[0].split(","))
    if groups.startswith("["):
        return int(groups.partition("]")[0].split(",")[1])
    mesh, _, rest = groups.partition("]")
    sizes, axes = dict(re.findall(r"('\w+')=(\d+)", mesh)), rest[rest.index("{") + 1 : rest.index("}")].split(",")
    # A part of an axis is written 'name':(outer)size.
    return math.prod(int(axis.rpartition(")")[2] if ":" in axis else sizes[axis.strip()]) for axis in axes)


def received(op: str, result_bytes: int, attributes: str) -> float:
    """As on a ring."""
    if op == "collective-permute":
        return result_bytes
    count = members(attributes)
    piece = result_bytes if op == "reduce-scatter" else result_bytes / count
    return (2 if op == "all-reduce" else 1) * (count - 1) * piece


def costs_of(compiled: Any) -> Costs:
    inner, _, entry = compiled.as_text().partition("\nENTRY ")
    found = COLLECTIVE.findall(entry)
    if COLLECTIVE.search(inner) or any(is_started for _, _, is_started, _ in found):
        raise NotImplementedError("a collective in a loop, or an asynchronous one, cannot be counted")
    traffic = sum(received(op, bytes_in(types), attributes) for types, op, _, attributes in found)
    memory = compiled.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return Costs(compiled.cost_analysis()["flops"], len(found), traffic, peak - memory.alias_size_in_bytes)
