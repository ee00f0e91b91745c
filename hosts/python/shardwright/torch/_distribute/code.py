"""Straight-line code of ATen calls, and its translation to FX."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

aten = torch.ops.aten
c10d = torch.ops._c10d_functional
COMMUNICATING = ("_c10d_functional", "shardwright")  # Namespaces. Ours has the kernels of paired calls.
# Code is traced with the strides that fake tensors predict. A reshape is right even where a real kernel gives others.
RESHAPES = (aten.view.default, aten._unsafe_view.default)

# The commonest calls. As methods they take a microsecond, and through `torch.ops` several.
METHODS = {getattr(aten, name).default: name for name in ("copy_", "mm", "neg", "reshape", "t", "unsqueeze")}
METHODS |= {getattr(aten, name).Tensor: name for name in ("add", "add_", "mul", "mul_")}
METHODS[aten.transpose.int] = "transpose"


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "TensorType":
        return TensorType(tuple(tensor.shape), tensor.stride(), tensor.dtype)

    @staticmethod
    def dense(shape: Sequence[int], dtype: torch.dtype) -> "TensorType":
        return TensorType.of(torch.empty(shape, dtype=dtype, device="meta"))


class Var:
    """A local tensor. It is an input of the code, or the result of one call."""

    __slots__ = ("type",)

    def __init__(self, type: TensorType) -> None:
        self.type = type


class Call(NamedTuple):
    """A tensor among the arguments is a constant. With `unpacks`, the target returns a sequence of results."""

    target: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    results: Sequence[Var | None]
    unpacks: bool = False

    @property
    def operands(self) -> list[Var]:
        return list(instances([*self.args, *self.kwargs.values()], Var))

    @property
    def is_view(self) -> bool:
        return bool(self.target.is_view) or self.target in RESHAPES

    @property
    def written(self) -> list[Var]:
        schema = self.target._schema
        if not schema.is_mutable:
            return []
        given = dict(zip((each.name for each in schema.arguments), self.args, strict=False)) | dict(self.kwargs)
        names = [each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        return list(instances([given.get(name) for name in names], Var))


def instances(value: Any, kind: type) -> Iterator[Any]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from instances(each, kind)


def substituted(value: Any, kind: Any, replace: Callable[[Any], Any]) -> Any:
    """The arguments of a call, with each instance of `kind` replaced."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple):
        return [substituted(each, kind, replace) for each in value]
    if isinstance(value, dict):
        return {name: substituted(each, kind, replace) for name, each in value.items()}
    return value


def storages(calls: Iterable[Call]) -> dict[Var, Var]:
    """For each view or result of a change in place, the tensor that owns its memory."""
    owners: dict[Var, Var] = {}
    for call in calls:
        for source in (call.operands if call.is_view else call.written)[:1]:
            owners.update((each, owners.get(source, source)) for each in call.results if each)
    return owners


def live_calls(calls: Sequence[Call], outputs: Iterable[Var]) -> list[Call]:
    """Those that the outputs need. Collectives all stay, since another rank may need this one's part."""
    owners, live, kept = storages(calls), set[Var](), []

    def need(variables: Iterable[Var]) -> None:
        for each in variables:
            live.update((each, owners.get(each, each)))

    need(outputs)
    for call in reversed(calls):
        changed = (owners.get(each, each) for each in call.written)
        if call.target.namespace in COMMUNICATING or not live.isdisjoint([*call.results, *changed]):
            kept.append(call)
            need(call.operands)
    return kept[::-1]


def free_variables(calls: Sequence[Call], outputs: Sequence[Var]) -> list[Var]:
    """What the code reads and does not make, in order."""
    made = {each for call in calls for each in call.results}
    read = [*(each for call in calls for each in call.operands), *outputs]
    return list(dict.fromkeys(each for each in read if each not in made))


def to_fx(calls: Sequence[Call], inputs: Sequence[Var], outputs: Sequence[Var], functional: bool) -> fx.GraphModule:
    """The module takes a list and empties it, so that each input is freed after its last use.

    With `functional` no collective works in place, which suits a compiler.
    """
    graph, constants = fx.Graph(), dict[str, Tensor]()
    box = graph.placeholder("inputs")
    nodes = {each: graph.call_function(operator.getitem, (box, at)) for at, each in enumerate(inputs)}
    graph.call_method("clear", (box,))
    targets = dict.fromkeys(RESHAPES, aten.reshape.default)
    if functional:
        targets[c10d.all_reduce_.default] = c10d.all_reduce.default

    def node_of(value: Var | Tensor) -> fx.Node:
        if isinstance(value, Var):
            return nodes[value]
        name = f"constant_{len(constants)}"
        constants[name] = value
        return graph.create_node("get_attr", name)

    for call in calls:
        args, kwargs = substituted([call.args, call.kwargs], (Var, Tensor), node_of)
        target = targets.get(call.target, call.target)
        if not functional and target in METHODS and isinstance(args[0], fx.Node):
            node = graph.call_method(METHODS[target], tuple(args), kwargs)
        else:
            node = graph.call_function(target, tuple(args), kwargs)
        for at, result in enumerate(call.results):
            if result:
                nodes[result] = graph.call_function(operator.getitem, (node, at)) if call.unpacks else node
    graph.output([nodes[each] for each in outputs])
    return fx.GraphModule(constants, graph)
