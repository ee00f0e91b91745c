"""Cuts tensors whose rows are all equal down to one, so that a mask can be worked out for a batch of any size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from shardwright._aten import operator_named
from shardwright._graph import Result
from shardwright.torch._nodes import Node

ALONG_A_DIMENSION = {"slice": 0, "diff": -1, "cumsum": 0}  # With the default one.
ELEMENTWISE = {"__and__", "alias", "contiguous", "detach", "to", "_to_copy"}  # Beside those with PyTorch's tag.
Shapes = Mapping[Any, Sequence[Any]]


def with_one_row(result: Result) -> Result:
    return result._replace(shape=(1, *result.shape[1:]))


def for_one_row(node: Node, result: Result, shapes: Shapes, cut: set[str | None]) -> list[Node]:
    """The calls that make the result's first row from operands of which `cut` have only that. Empty if rows differ."""
    rank, small = len(result.shape), node._replace(outputs=[with_one_row(result)])

    def is_uniform(name: str | None) -> bool:
        return len(shapes[name]) == rank if name in cut else len(shapes[name]) < rank or shapes[name][0] == 1

    if node.name == "index" and node.inputs[0] in cut and None not in node.inputs:
        source, rows, *others = node.inputs
        if len(others) + 1 == len(shapes[source]) and all(map(is_uniform, others)) and len(shapes[rows]) == rank:
            first = Result(f"{result.name}/row", (1, *shapes[rows][1:]), "int64")
            zeros = Node("aten.zeros.default", [], [first], {"size": [*first.shape], "dtype": "int64", "device": "cpu"})
            return [zeros, small._replace(inputs=[source, first.name, *others])]
    if not all(is_uniform(each) for each in node.inputs if each):
        return []
    if node.name == "expand":
        return [small._replace(attrs=node.attrs | {"size": [1, *result.shape[1:]]})]
    if node.name in ALONG_A_DIMENSION:
        return [small] if node.attrs.get("dim", ALONG_A_DIMENSION[node.name]) % rank else []
    return [small] if node.name in ELEMENTWISE or torch.Tag.pointwise in operator_named(node.op).tags else []


def one_row_nodes(nodes: Sequence[Node], given: Iterable[Result], uniform: Iterable[str]) -> list[Node]:
    """`uniform` are given tensors that are cut already. A node that needs other rows is left out, with its readers."""
    shapes: dict[str | None, Sequence[Any]] = {None: (), **{each.name: each.shape for each in given}}
    cut, kept = set[str | None](uniform), []
    for node in nodes:
        if not shapes.keys() >= set(node.inputs):
            continue
        result, reads_cut = node.outputs[0], not cut.isdisjoint(node.inputs)
        may_cut = result and result.shape and len(node.outputs) == 1 and (reads_cut or node.name == "expand")
        if result and may_cut and (small := for_one_row(node, result, shapes, cut)):
            kept += small
            cut.add(result.name)
        elif reads_cut:
            continue
        else:
            kept.append(node)
        shapes |= {each.name: each.shape for each in node.outputs if each}
    return kept
