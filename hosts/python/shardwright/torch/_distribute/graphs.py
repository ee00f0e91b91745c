"""Edits of a module's graph."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from shardwright._graph import Result
from shardwright.torch._attention import Facts
from shardwright.torch._nodes import Node, needed_for
from shardwright.torch._reader import Model, graph_of


def results_in(values: Collection[Any]) -> dict[str, Result]:
    return {each.name: each for each in values if isinstance(each, Result)}


def rebuilt(
    model: Model, stored: Mapping[str, Tensor], nodes: Sequence[Node], inputs: Mapping[str, Any], outputs: Sequence[Any]
) -> Model:
    """The model with those parts. Of the nodes it keeps the ones that its outputs and updates need."""
    wanted = [*results_in(outputs), *model.updates.values()]
    nodes = needed_for(wanted, nodes)
    graph = graph_of(inputs, stored, model.constants, nodes, wanted)
    reaches = {name: model.reaches.get(name, frozenset()) for name in results_in(outputs)}
    unreached = frozenset[str]().union(*model.reaches.values()).difference(*reaches.values())
    frozen = sorted(unreached.union(model.frozen))
    return dataclasses.replace(
        model, graph=graph, nodes=nodes, inputs=dict(inputs), outputs=list(outputs), reaches=reaches, frozen=frozen
    )


def is_named(output: str, names: Collection[str]) -> bool:
    """A name also stands for the parts of a tuple or a mapping."""
    return any(output == name or output.startswith(f"{name}.") for name in names)


def with_only(model: Model, stored: Mapping[str, Tensor], names: Collection[str]) -> Model:
    """The other outputs are None. A call that makes none of those, as one without labels makes no loss, keeps all."""
    if not any(is_named(each, names) for each in results_in(model.outputs)):
        return model
    outputs = [None if isinstance(each, Result) and not is_named(each.name, names) else each for each in model.outputs]
    return rebuilt(model, stored, model.nodes, model.inputs, outputs)


def takes_all_in_order(node: Node, shape: Sequence[int], facts: Facts) -> bool:
    """Whether a call of `index` only reshapes its operand: each index counts along a dimension of its own."""
    indices, places = [facts.value(each) for each in node.inputs[1:]], []
    if len(indices) != len(shape) or len({each.ndim if each is not None else -1 for each in indices}) != 1:
        return False
    for index, size in zip(indices, shape, strict=True):
        if index is None or index.dtype != torch.int64 or index.flatten().tolist() != list(range(size)):
            return False
        if size > 1:
            places.append(index.shape.index(size) if size in index.shape else -1)
    return -1 not in places and places == sorted(set(places))


def with_plain_reshapes(model: Model, stored: Mapping[str, Tensor]) -> Model:
    """Libraries broadcast a mask as `mask[rows, columns]`. As a reshape it keeps the batch, so no rank gathers it."""
    facts, nodes = Facts(model.nodes, results_in(model.inputs.values()).values(), {}), list(model.nodes)
    for at, node in enumerate(nodes):
        source, result = facts.results.get(node.inputs[0] or "") if node.name == "index" else None, node.outputs[0]
        if source and result and takes_all_in_order(node, [int(each) for each in source.shape], facts):
            nodes[at] = node._replace(op="aten.reshape.default", inputs=[source.name], attrs={"shape": [*result.shape]})
    return model if nodes == model.nodes else rebuilt(model, stored, nodes, model.inputs, model.outputs)


def trained_by(model: Model, output: str) -> frozenset[str]:
    return model.reaches[output].difference(model.frozen)
