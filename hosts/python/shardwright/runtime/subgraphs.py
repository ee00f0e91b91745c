"""Partitions a rank's program into its collectives, and the subgraphs between them, which ONNX Runtime can run."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper

from shardwright._errors import Refusal

COLLECTIVE_DOMAIN = "ai.shardwright"


@dataclass(frozen=True)
class Subgraph:
    """A maximal run of nodes with no collective among or inside them, as a model of its own.

    The model holds the weights that it reads, or refers to them in the program's data file. An input has no type if the
    program declares none. `outputs` are the results that are needed after it, or else its last.
    """

    model: onnx.ModelProto
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class Collective:
    """A node of the domain `ai.shardwright`: one operand, one result, and attributes that include its `group`."""

    op: str
    operand: str
    result: str
    attributes: dict[str, Any]
    result_shape: tuple[int | None, ...]  # Empty if the program does not declare it.

    @property
    def group(self) -> tuple[int, ...]:
        return tuple(self.attributes["group"])


@dataclass(frozen=True)
class Control:
    """An If or a Loop with a collective inside it, whose bodies are therefore partitioned too."""

    op: str
    operands: list[str]  # Empty where one is left out.
    results: list[str]
    captured: list[str]  # What its bodies read of the scopes around them, but for weights.
    bodies: dict[str, "Partition"]  # By the attribute's name.


Part = Subgraph | Collective | Control


@dataclass(frozen=True)
class Partition:
    """A program or a body, as parts in order of execution."""

    inputs: list[onnx.ValueInfoProto]
    outputs: list[onnx.ValueInfoProto]
    parts: list[Part]
    weights: list[onnx.TensorProto]  # Those that are read outside any subgraph.


def bodies_of(node: onnx.NodeProto) -> dict[str, onnx.GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Itself, and its bodies at any depth."""
    yield graph
    for node in graph.node:
        for body in bodies_of(node).values():
            yield from graphs_in(body)


def communicates(node: onnx.NodeProto) -> bool:
    inner = (each for body in bodies_of(node).values() for each in body.node)
    return node.domain == COLLECTIVE_DOMAIN or any(map(communicates, inner))


def names_captured(node: onnx.NodeProto) -> Iterator[str]:
    for body in bodies_of(node).values():
        own = {each.name for each in (*body.input, *body.initializer)}
        yield from (name for name in names_read(body.node, [port.name for port in body.output]) if name not in own)


def names_read(nodes: Iterable[onnx.NodeProto], afterwards: Iterable[str] = ()) -> list[str]:
    """Those that the nodes or their bodies read, or that are read `afterwards`, and that the nodes do not define."""
    defined, read = {""}, []
    for node in nodes:
        read += [name for name in (*node.input, *names_captured(node)) if name not in defined]
        defined.update(node.output)
    return list(dict.fromkeys([*read, *(name for name in afterwards if name not in defined)]))


def is_typed(info: onnx.ValueInfoProto) -> bool:
    return bool(info.type.tensor_type.elem_type) or info.type.WhichOneof("value") not in (None, "tensor_type")


@dataclass(frozen=True)
class Scope:
    """The weights and the declarations that one graph of a program sees."""

    program: onnx.ModelProto
    weights: Mapping[str, onnx.TensorProto]
    declared: Mapping[str, onnx.ValueInfoProto]

    def inside(self, graph: onnx.GraphProto) -> "Scope":
        stored = {tensor.name: tensor for tensor in graph.initializer}
        own = {*stored, *(port.name for port in graph.input), *(name for node in graph.node for name in node.output)}
        return Scope(
            self.program,
            {name: tensor for name, tensor in self.weights.items() if name not in own} | stored,
            {name: info for name, info in self.declared.items() if name not in own}
            | {info.name: info for info in (*graph.value_info, *graph.input, *graph.output) if is_typed(info)},
        )

    def declaration(self, name: str) -> onnx.ValueInfoProto:
        return self.declared.get(name) or onnx.ValueInfoProto(name=name)


def collective_from(node: onnx.NodeProto, scope: Scope) -> Collective:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
    dims = scope.declaration(node.output[0]).type.tensor_type.shape.dim
    shape = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in dims)
    return Collective(node.op_type, node.input[0], node.output[0], attributes, shape)


def control_from(node: onnx.NodeProto, scope: Scope) -> Control:
    if node.op_type not in ("If", "Loop"):
        raise Refusal(f"the {node.op_type} that gives '{node.output[0]}' has a collective; only If and Loop may")
    captured = [name for name in dict.fromkeys(names_captured(node)) if name not in scope.weights]
    bodies = {name: partition_graph(body, scope) for name, body in bodies_of(node).items()}
    return Control(node.op_type, list(node.input), list(node.output), captured, bodies)


def subgraph_from(nodes: list[onnx.NodeProto], outputs: list[str], title: str, scope: Scope) -> Subgraph:
    program, reads = scope.program, names_read(nodes)
    inputs = [name for name in reads if name not in scope.weights]
    graph = helper.make_graph(
        nodes,
        title,
        [scope.declaration(name) for name in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [scope.weights[name] for name in reads if name in scope.weights],
    )
    model = helper.make_model(
        graph,
        ir_version=max(program.ir_version, 4),  # Before 4, a weight had to be an input too.
        opset_imports=[opset for opset in program.opset_import if opset.domain != COLLECTIVE_DOMAIN],
        functions=program.functions,
    )
    return Subgraph(model, inputs, outputs)


def partition_graph(graph: onnx.GraphProto, outer: Scope) -> Partition:
    scope = outer.inside(graph)
    runs = [(kind, list(nodes)) for kind, nodes in itertools.groupby(graph.node, communicates)]
    last_read = {name: index for index, (_, nodes) in enumerate(runs) for name in names_read(nodes)}
    last_read |= {port.name: len(runs) for port in graph.output}
    parts: list[Part] = []
    read_outside = [port.name for port in graph.output]
    for index, (communicating, nodes) in enumerate(runs):
        if communicating:
            parts += [(control_from if bodies_of(node) else collective_from)(node, scope) for node in nodes]
            read_outside += [name for node in nodes for name in node.input]
        else:
            results = [name for node in nodes for name in node.output if name]
            # A run whose results nothing reads still runs: it may be a guard, which fails on a length that is unfit.
            outputs = [name for name in results if last_read.get(name, index) > index] or results[-1:]
            parts.append(subgraph_from(nodes, outputs, f"{graph.name}.{index}", scope))
    return Partition(
        [port for port in graph.input if port.name not in scope.weights],
        [scope.declaration(port.name) for port in graph.output],
        parts,
        [scope.weights[name] for name in dict.fromkeys(read_outside) if name in scope.weights],
    )


def partition(program: onnx.ModelProto) -> Partition:
    return partition_graph(program.graph, Scope(program, {}, {}))
