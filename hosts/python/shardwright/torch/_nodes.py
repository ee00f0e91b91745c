"""The calls of a module's graph, and what follows from their order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from shardwright._aten import operator_named, value_named
from shardwright._graph import Result
from shardwright._native import Json
from shardwright.torch._gradient_ends import can_have_gradient

READ_ONLY_THE_TYPE = ("type_as", "expand_as", "view_as", "reshape_as")  # Of their second operand.


class Node(NamedTuple):
    """One call of an ATen operator. Programs refer to it by its position in `Model.nodes`."""

    op: str
    inputs: list[str | None]
    outputs: list[Result | None]
    attrs: dict[str, Json]
    module: str = ""

    @property
    def name(self) -> str:
        """Such as "add" for aten.add.Tensor. Empty for an operator of another library."""
        return self.op.split(".")[1] if self.op.startswith("aten.") else ""


def is_random(node: Node) -> bool:
    op = operator_named(node.op)
    switches = [each for each in op._schema.arguments if each.name in ("dropout_p", "dropout", "train")]
    is_switched_off = any(node.attrs.get(each.name, each.default_value) == 0 for each in switches)
    is_switched_off |= node.name.endswith("dropout") and node.attrs.get("p") == 0
    is_recurrent = any(each.name == "dropout" for each in switches)  # Not all of these have the tag.
    return (is_recurrent or torch.Tag.nondeterministic_seeded in op.tags) and not is_switched_off


def is_undefined(node: Node) -> bool:
    return "empty" in node.name


def needed_for(outputs: Iterable[str], nodes: Sequence[Node]) -> list[Node]:
    needed: set[str | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if any(each and each.name in needed for each in node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def differentiated_inputs(node: Node) -> list[str | None]:
    if node.name == "detach" or node.name.endswith("_like") or node.name.startswith("new_"):
        return []
    if node.name == "copy":  # It overwrites its first operand.
        return node.inputs[1:]
    return node.inputs[:1] if node.name in READ_ONLY_THE_TYPE else node.inputs


def reached_by_gradient(output: str, nodes: Sequence[Node]) -> set[str | None]:
    reached: set[str | None] = {output}
    for node in reversed(nodes):
        if any(each and each.name in reached and can_have_gradient(value_named(each.dtype)) for each in node.outputs):
            reached.update(differentiated_inputs(node))
    return reached
