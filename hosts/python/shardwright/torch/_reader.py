"""Reads an exported module into the engine's graph."""

import inspect
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from shardwright._aten import described, name_of
from shardwright._engine import Engine, default_engine
from shardwright._errors import Refusal
from shardwright._graph import Graph, Result
from shardwright.torch._attention import with_attention_restored
from shardwright.torch._composites import opened
from shardwright.torch._export import TRACE, Trace, aten, export, without_cache
from shardwright.torch._gradient_ends import STOP_GRADIENT
from shardwright.torch._nodes import Node, is_random, needed_for, reached_by_gradient
from shardwright.torch._stored import first_names, stored_tensors

SAME_AS: dict[Any, Any] = {STOP_GRADIENT: aten.detach.default, aten.lift_fresh_copy.default: aten.clone.default}
# Gradients are always dense, since collectives and slices take no others.
SPARSE_GRADIENT = {aten.embedding.default: "sparse", aten.gather.default: "sparse_grad"}
# These read only their operand's dtype. With the operand, a mesh axis could not split both it and the result.
FACTORIES = {
    aten.new_empty.default: aten.empty.memory_format,
    aten.new_full.default: aten.full.default,
    aten.new_ones.default: aten.ones.default,
    aten.new_zeros.default: aten.zeros.default,
}
OUTPUT_KINDS = (OutputKind.USER_OUTPUT, OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)

Example = torch.Tensor | Sequence[Any] | Mapping[str, Any]  # A lone argument, positional ones, or ones by keyword.
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Model:
    """A graph, and what it takes to call it as the module was called. A `Result` stands for a tensor."""

    graph: Graph
    nodes: list[Node]
    signature: inspect.Signature
    inputs: dict[str, Any]  # By name. What is not a tensor is fixed in the graph.
    implied: dict[str, bool]  # The arguments that were added to the example's.
    outputs: list[Any]
    output_structure: pytree.TreeSpec
    updates: dict[str, str]  # For each buffer or parameter that a call changes, the output that is its next value.
    constants: dict[str, torch.Tensor]  # The stored tensors that are neither parameters nor buffers.
    frozen: list[str]  # The parameters that get no gradient.
    training: bool
    reaches: dict[str, frozenset[str]]  # For each output, the parameters that it has a gradient for, frozen or not.
    is_random: bool
    trace: Trace

    def returned(self, results: Mapping[str, Any]) -> Any:
        """What the module would return, from the graph's outputs by name."""
        leaves = [results[each.name] if isinstance(each, Result) else each for each in self.outputs]
        return self.output_structure.unflatten(leaves)


def arguments_of(example: Example) -> Arguments:
    if isinstance(example, Mapping):
        return (), dict(example)
    return (example,) if isinstance(example, torch.Tensor) else tuple(example), {}


def path_text(path: Iterable[Any]) -> list[str]:
    return [str(getattr(key, "key", getattr(key, "idx", getattr(key, "name", key)))) for key in path]


def named_inputs(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Each leaf of a call's arguments, in the call's order, under a name such as `x` or `batch.ids`."""
    formals = signature.parameters.values()
    names = [each.name for each in formals if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    names += [f"args.{index}" for index in range(len(args) - len(names))]
    leaves, _ = pytree.tree_flatten_with_path(dict(zip(names, args, strict=False)) | dict(kwargs))
    return {".".join(path_text(path)): leaf for path, leaf in leaves}


def result_of(name: str, value: Any) -> Result:
    if not isinstance(value, torch.Tensor) or not all(isinstance(extent, int) for extent in value.shape):
        raise Refusal("it gives a number or a shape that depends on the data, and a plan needs them fixed")
    return Result(name, tuple(value.shape), name_of(value.dtype))


def live_nodes(graph: fx.Graph) -> list[fx.Node]:
    """The nodes that the outputs depend on. That leaves out export's assertions."""
    needed = {graph.output_node()}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed and node.op == "call_function"]


class Reader:
    """Collects the nodes of an exported program, and gives each new tensor a name that no other has."""

    def __init__(self, taken: Iterable[str], device: str, engine: Engine) -> None:
        self.nodes: list[Node] = []
        self._taken, self._device, self._engine = set(taken), device, engine

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def read(self, graph: fx.Graph, operands: Sequence[Any], within: fx.Node | None = None) -> Any:
        """`within` is the call that the graph defines, if it is not the module's own."""
        values: dict[fx.Node, Any] = dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))

        def look_up(arguments: Any) -> Any:
            return fx.node.map_arg(arguments, values.__getitem__)

        for node in live_nodes(graph):
            if node.target is operator.getitem:
                values[node] = operator.getitem(*look_up(node.args))
            else:
                module = [("",), *(within or node).meta.get("nn_module_stack", {}).values()][-1][0]
                try:
                    values[node] = self._call(node, look_up, module, f"{within.name}." if within else "")
                except Refusal as refusal:
                    raise Refusal(f"cannot plan {node.target} in {module or 'forward'}: {refusal}") from None
        return look_up(graph.output_node().args[0])

    def _call(self, node: fx.Node, look_up: Any, module: str, prefix: str) -> Any:
        op = SAME_AS.get(node.target, node.target)
        if not isinstance(op, torch._ops.OpOverload):
            raise Refusal("it is not an operator on tensors")
        if "as_strided" in str(op):
            raise Refusal("its result depends on how its operand lies in memory")
        arguments = look_up(node.args), dict(look_up(node.kwargs))
        value: Any = node.meta.get("val")
        if op is aten._native_batch_norm_legit_no_training.default and self._device != "cpu":
            value = value[0], None, None  # Nothing reads these. Its rule has them empty, as they are only on the CPU.
        several = isinstance(value, tuple | list)
        named = {f"{node.name}.{index}": each for index, each in enumerate(value)} if several else {node.name: value}
        results = [None if each is None else result_of(self.fresh(prefix + name), each) for name, each in named.items()]
        if definition := opened(op, arguments, self._device, self._engine):
            made = self.read(*definition, node)
            for each, result in zip(made if several else [made], results, strict=True):
                self.nodes.append(Node("aten.alias.default", [each.name], [result], {}, module))
        else:
            inputs, attrs = described(op._schema, *arguments, Result)
            attrs.pop(SPARSE_GRADIENT.get(op, ""), None)
            if op in FACTORIES:
                op, inputs, attrs = FACTORIES[op], [], attrs | {"dtype": name_of(value.dtype), "device": "cpu"}
            self.nodes.append(Node(str(op), [each and each.name for each in inputs], results, attrs, module))
        return results if several else results[0]

    def rename(self, wanted: Sequence[tuple[str, Any]]) -> list[Any]:
        """Gives each tensor that name. One that has a name of the user's already is passed through an alias."""
        computed = {each.name for node in self.nodes for each in node.outputs if each}
        names: dict[str, str] = {}
        for name, value in wanted:
            if isinstance(value, Result) and value.name in computed and value.name not in names:
                names[value.name] = name
            elif isinstance(value, Result):
                self.nodes.append(Node("aten.alias.default", [value.name], [value._replace(name=name)], {}))
        for node in self.nodes:
            node.inputs[:] = [each and names.get(each, each) for each in node.inputs]
            node.outputs[:] = [each and each._replace(name=names.get(each.name, each.name)) for each in node.outputs]
        return [value._replace(name=name) if isinstance(value, Result) else value for name, value in wanted]


def output_names(structure: pytree.TreeSpec) -> list[str]:
    """`logits` for a field or a key, `output` for a lone tensor, and `output.0` for the first of a tuple."""
    leaves, _ = pytree.tree_flatten_with_path(structure.unflatten(range(structure.num_leaves)))
    paths = [path_text(path) for path, _ in leaves]
    return [".".join(path if path and not path[0].isdigit() else ["output", *path]) for path in paths]


def graph_of(
    inputs: Mapping[str, Any],
    stored: Mapping[str, torch.Tensor],
    constants: Mapping[str, torch.Tensor],
    nodes: Iterable[Node],
    outputs: Iterable[str],
) -> Graph:
    if clashes := inputs.keys() & stored.keys():
        raise Refusal(f"{min(clashes)} names both an argument and a tensor of the module")
    graph = Graph()
    for each in inputs.values():
        if isinstance(each, Result):
            graph.input(*each)
    for name in dict.fromkeys(first_names(stored).values()):
        add = graph.parameter if isinstance(stored[name], nn.Parameter) else graph.constant
        add(name, tuple(stored[name].shape), name_of(stored[name].dtype))
    for name, each in constants.items():
        graph.constant(name, tuple(each.shape), name_of(each.dtype))
    for node in nodes:
        graph.node(node.op, node.inputs, node.outputs, attrs=node.attrs, module=node.module)
    graph.output(*outputs)
    return graph


def operands_of(
    exported: ExportedProgram, inputs: Iterable[Any], stored: Mapping[str, torch.Tensor], reader: Reader
) -> tuple[list[Any], dict[str, torch.Tensor]]:
    """What stands for each placeholder, and the constants among them."""
    firsts, given, operands, constants = first_names(stored), iter(inputs), [], {}
    for spec in exported.graph_signature.input_specs:
        target = spec.target or ""
        if spec.kind is InputKind.USER_INPUT:
            operands.append(next(given))
        elif target in stored:
            operands.append(result_of(firsts[target], stored[target]))
        elif isinstance(value := exported.constants.get(target), torch.Tensor):
            operands.append(result_of(name := reader.fresh(target), value))
            is_fake = isinstance(value, FakeTensor)
            constants[name] = torch.empty(value.shape, dtype=value.dtype, device="meta") if is_fake else value
        else:
            raise Refusal(f"cannot plan a module that holds {spec.arg.name}, which is not a tensor")
    return operands, constants


def named_outputs(
    exported: ExportedProgram, firsts: Mapping[str, str], reader: Reader
) -> tuple[list[str], dict[str, str]]:
    """The name of each of the graph's outputs, and `Model.updates`."""
    returned, names, updates = iter(output_names(exported.call_spec.out_spec)), [], {}
    for each in exported.graph_signature.output_specs:
        if each.kind not in OUTPUT_KINDS or (each.target is not None and each.target not in firsts):
            remedy = "only a buffer or a parameter may change"
            raise Refusal(f"cannot plan a module that changes {each.target} in place; {remedy}")
        names.append(reader.fresh(next(returned) if each.target is None else f"{each.target}.next"))
        if each.target is not None:
            updates[firsts[each.target]] = names[-1]
    return names, updates


def read_exported(
    module: nn.Module,
    exported: ExportedProgram,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    *,
    ones: Collection[str] = (),
    engine: Engine | None = None,
) -> Model:
    """`ones` names inputs that will hold only ones, as a mask without padding does: attention need not read them."""
    trace = exported.graph_module.meta.get(TRACE, Trace())
    signature, implied = inspect.signature(module.forward), without_cache(module, args, kwargs)
    stored, given = stored_tensors(module), named_inputs(signature, args, {**kwargs, **implied})
    inputs = {name: result_of(name, each) if isinstance(each, torch.Tensor) else each for name, each in given.items()}
    reader = Reader([*inputs, *stored], trace.device, engine or default_engine())
    operands, constants = operands_of(exported, inputs.values(), stored, reader)
    names, updates = named_outputs(exported, first_names(stored), reader)
    results = reader.rename(list(zip(names, reader.read(exported.graph, operands), strict=True)))
    wanted = [each.name for each in results if isinstance(each, Result)]

    known = {name: each.cpu() for name, each in constants.items() if not each.is_meta}
    known |= {name: torch.ones((), dtype=given[name].dtype, device="cpu").expand(given[name].shape) for name in ones}
    sources = [each for each in operands if isinstance(each, Result)]
    nodes = needed_for(wanted, with_attention_restored(reader.nodes, sources, known))

    outputs = [result for result, name in zip(results, names, strict=True) if name not in updates.values()]
    weights = dict(module.named_parameters())
    reaches = {
        each.name: frozenset(weights.keys() & reached_by_gradient(each.name, nodes))
        for each in outputs
        if isinstance(each, Result)
    }
    reached = frozenset[str]().union(*reaches.values())
    return Model(
        graph=graph_of(inputs, stored, constants, nodes, wanted),
        nodes=nodes,
        signature=signature,
        inputs=inputs,
        implied=implied,
        outputs=outputs,
        output_structure=exported.call_spec.out_spec,
        updates=updates,
        constants=constants,
        frozen=[name for name, each in weights.items() if not (each.requires_grad and name in reached)],
        training=module.training,
        reaches=reaches,
        is_random=any(map(is_random, nodes)),
        trace=trace,
    )


def read_model(
    module: nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    train: bool,
    *,
    device: torch.device | str = "cpu",
    ones: Collection[str] = (),
    engine: Engine | None = None,
) -> Model:
    exported = export(module, args, {**kwargs, **without_cache(module, args, kwargs)}, train, device=device)
    return read_exported(module, exported, args, kwargs, ones=ones, engine=engine)
