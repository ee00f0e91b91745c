"""Exports a module once, with symbolic sizes, and reads that graph at any shapes for which its guards hold."""

import contextlib
import functools
import inspect
import types
from collections.abc import Collection, Mapping
from typing import Any
from unittest import mock

import sympy
import torch
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram, _trace
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from shardwright._errors import Refusal
from shardwright.torch._export import export, without_cache
from shardwright.torch._reader import Arguments, Model, live_nodes, named_inputs, read_exported

Shapes = Mapping[str, tuple[int, ...]]
Sizes = dict[sympy.Symbol, sympy.Integer]
SYMBOLIC = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


def sizes_for(exported: ExportedProgram, shapes: list[tuple[int, ...]], least: int) -> Sizes | None:
    """The symbols' values at those shapes of the inputs, or None if the trace does not hold there.

    Export takes every symbolic size to be at least 2. With a `least` of 1, that assumption is waived.
    """
    specs = zip(exported.graph.find_nodes(op="placeholder"), exported.graph_signature.input_specs, strict=True)
    inputs = [node for node, spec in specs if spec.kind is InputKind.USER_INPUT]
    traced = [each.meta["val"].shape for each in inputs if isinstance(each.meta.get("val"), Tensor)]
    pairs = [pair for both in zip(traced, shapes, strict=True) for pair in zip(*both, strict=True)]
    symbolic = [(old.node, new) for old, new in pairs if isinstance(old, torch.SymInt)]
    if any(old != new for old, new in pairs if isinstance(old, int)) or any(new < least for _, new in symbolic):
        return None
    sizes = {old.expr: sympy.Integer(new) for old, new in symbolic if old.expr.is_Symbol}
    if not symbolic:
        return sizes
    known = symbolic[0][0].shape_env
    facts = [each.expr for each in known.guards] + [sympy.Eq(old.expr, new) for old, new in symbolic]
    facts += [each.expr for each in known.deferred_runtime_asserts.get(None, ())]
    is_in_range = all(max(int(size), 2) in known.var_to_range[symbol] for symbol, size in sizes.items())
    return sizes if is_in_range and all(known.replace(each).xreplace(sizes) is sympy.true for each in facts) else None


def specialised(exported: ExportedProgram, sizes: Sizes) -> Any:
    """As much of an exported program as the reader needs, with numbers for the symbols."""

    @functools.cache
    def evaluated(expression: sympy.Basic) -> Any:
        return sympy.sympify(expression.xreplace(sizes))

    @functools.cache
    def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device="meta")

    def fixed(value: Any) -> Any:
        """What depends on the data stays symbolic, and the reader refuses it."""
        if type(value) in SYMBOLIC and not (number := evaluated(value.node.expr)).free_symbols:
            return SYMBOLIC[type(value)](number)
        if isinstance(value, Tensor):
            shape = tuple(map(fixed, value.shape))
            return empty(shape, value.dtype) if all(isinstance(each, int) for each in shape) else value
        return [fixed(each) for each in value] if isinstance(value, list | tuple) else value

    graph, copies = fx.Graph(), dict[fx.Node, Any]()
    for node in [
        *exported.graph.find_nodes(op="placeholder"),
        *live_nodes(exported.graph),
        exported.graph.output_node(),
    ]:
        value = fixed(node.meta.get("val"))
        if node.op == "call_function" and isinstance(value, int | float):
            copies[node] = value
        else:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta["val"] = value
    names = ("graph_signature", "graph_module", "constants", "call_spec")
    return types.SimpleNamespace(graph=graph, **{name: getattr(exported, name) for name in names})


def with_keywords_once(signature: inspect.Signature) -> contextlib.AbstractContextManager[Any]:
    """At its last check export lists what `**kwargs` takes twice, and then no `dynamic_shapes` can match."""
    rest = next((name for name, each in signature.parameters.items() if each.kind is each.VAR_KEYWORD), None)
    plain = vars(_trace)["make_constraints"]

    def make_constraints(mode: Any, graph: Any, arguments: Any, shapes: Any, *more: Any) -> Any:
        if rest in arguments and rest in shapes:
            arguments = {name: each for name, each in arguments.items() if name != rest}
            shapes = {name: (shapes | shapes[rest])[name] for name in arguments}
        return plain(mode, graph, arguments, shapes, *more)

    return mock.patch.object(_trace, "make_constraints", make_constraints)


class Exports:
    """The traces of a module for one form of call: the same arguments but for their tensors' shapes."""

    def __init__(self, arguments: Arguments, device: torch.device, train: bool) -> None:
        self._arguments = pytree.tree_map_only(Tensor, lambda each: each.to("meta"), arguments)
        self._device, self._train = device, train
        self._exported: list[ExportedProgram] = []
        self.is_checked = False  # Whether the outputs are known to grow with the batch.

    def _at(self, module: nn.Module, shapes: Shapes) -> Arguments:
        leaves, structure = pytree.tree_flatten(self._arguments)
        names = named_inputs(inspect.signature(module.forward), *self._arguments)
        pairs = zip(names, leaves, strict=True)
        arguments: Arguments = structure.unflatten(
            each.new_empty(shapes[name]) if isinstance(each, Tensor) else each for name, each in pairs
        )
        return arguments

    def _export(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ExportedProgram:
        def open_dims(value: Any) -> Any:
            return (
                {at: Dim.AUTO for at, size in enumerate(value.shape) if size > 1} if isinstance(value, Tensor) else None
            )

        kwargs = kwargs | without_cache(module, args, kwargs)
        trace = functools.partial(export, module, args, kwargs, self._train, device=self._device)
        signature = inspect.signature(module.forward)
        bound = signature.bind(*args, **kwargs).arguments
        # Some modules can be traced only with numbers.
        with contextlib.suppress(Refusal), with_keywords_once(signature):
            return trace(dynamic_shapes=pytree.tree_map(open_dims, dict(bound)))
        return trace()

    def read(self, module: nn.Module, shapes: Shapes, ones: Collection[str] = (), least: int = 2) -> Model:
        """`module` has whole tensors on the meta device. It is exported only if no earlier trace holds."""
        args, kwargs = self._at(module, shapes)
        given = [tuple(each.shape) for each in pytree.tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        for exported in self._exported:
            if (sizes := sizes_for(exported, given, least)) is not None:
                return read_exported(module, specialised(exported, sizes), args, kwargs, ones=ones)
        exported = self._export(module, args, kwargs)
        if (sizes := sizes_for(exported, given, least)) is None:
            kwargs_with_implied = kwargs | without_cache(module, args, kwargs)
            exported, sizes = export(module, args, kwargs_with_implied, self._train, device=self._device), {}
        self._exported.append(exported)
        return read_exported(module, specialised(exported, sizes), args, kwargs, ones=ones)
