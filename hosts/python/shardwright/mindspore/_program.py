"""One rank's MindIR file, run as stretches between the collectives that the backend cannot make."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import mindspore
import numpy as np
from mindspore.train import mind_ir_pb2

from shardwright._arrays import Array
from shardwright._errors import Refusal
from shardwright.mindspore._collectives import NAMES, Collective

Message = Any
Stored = mind_ir_pb2.AttributeProto

CPU_WORLD = b"mccl_world_group"
DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool", 10: "float16",
    11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128",
}  # fmt: skip


def own_name(name: str) -> str:
    """Without its graph's name."""
    return name.partition(":")[2]


def input_names(path: Path) -> list[str]:
    """In the order in which that model takes them."""
    return [own_name(each.name) for each in mind_ir_pb2.ModelProto.FromString(path.read_bytes()).graph.input]


def value_of(stored: Message) -> Any:
    if stored.type == Stored.TUPLE:
        return tuple(item.ints[0] for item in stored.values)
    return stored.s.decode() if stored.type == Stored.STRING else stored.i


def dtype_of(tensor: Message) -> np.dtype[Any]:
    if tensor.data_type not in DTYPES:
        raise Refusal(f"NumPy has no {mind_ir_pb2.TensorProto.DataType.Name(tensor.data_type).lower()} to run it with")
    return np.dtype(DTYPES[tensor.data_type])


class Program:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = mind_ir_pb2.ModelProto.FromString(path.read_bytes())
        self.graph = self.model.graph
        self.primitives = {f"REF::{each.name}": each for each in self.model.primitives}
        self.nodes = {node.output[0]: node for node in self.graph.node}
        self.parameters = {each.name: each for each in self.graph.parameter}
        self.types = {each.name: each.tensor[0] for each in self.graph.input} | self.parameters
        self.types |= {name: tensor for name, node in self.nodes.items() for tensor in node.attribute[0].tensors}

        # The output is a tensor or a tuple, which may wait for the last collective.
        last, self.awaited = self.graph.output[0].name, []
        if self.op_of(last) == "Depend":
            last, *self.awaited = self.nodes[last].input
        self.outputs: list[str] = list(self.nodes[last].input) if self.op_of(last) == "MakeTuple" else [last]

    def op_of(self, name: str) -> str:
        """Empty for an input or a weight."""
        if name not in self.nodes:
            return ""
        op = self.nodes[name].op_type
        return str(op if op == "Constant" else self.primitives[op].op_type)

    def collective(self, name: str) -> Collective:
        node = self.nodes[name]
        attributes = {each.name: value_of(each) for each in self.primitives[node.op_type].attribute}
        if self.op_of(name) == "AlltoAllV":
            attributes["send"] = value_of(self.nodes[node.input[1]].attribute[0])
        return Collective(self.op_of(name), attributes["group_rank_ids"], attributes, dtype_of(self.types[name]))

    def run(
        self, inputs: Mapping[str, Array], is_native: Callable[[Collective], bool]
    ) -> Generator[tuple[Collective, Array], Array, dict[str, Array]]:
        """Yields each collective that is not native, with its operand, and must be sent its result."""
        known = {each.name: self.checked(each.name, inputs[own_name(each.name)]) for each in self.graph.input}
        known |= {name: np.empty(each.dims, dtype_of(each)) for name, each in self.types.items() if 0 in each.dims}
        order = self.needed([*self.outputs, *self.awaited], ())
        last_reader = {read: at for at, name in enumerate(order) for read in self.nodes[name].input}
        last_reader |= dict.fromkeys([*self.outputs, *self.awaited], len(order))
        cuts = [
            at for at, name in enumerate(order) if self.op_of(name) in NAMES and not is_native(self.collective(name))
        ]

        for start, end in zip([-1, *cuts], [*cuts, len(order)], strict=True):
            wanted = self.outputs if end == len(order) else [self.nodes[order[end]].input[0]]
            made = [name for name in order[start + 1 : end] if self.op_of(name) != "Constant"]
            wanted = [*wanted, *(name for name in made if name in self.types and last_reader[name] >= end)]
            known |= self.computed([name for name in dict.fromkeys(wanted) if name not in known], known)
            if end < len(order):
                known[order[end]] = yield self.collective(order[end]), known[wanted[0]]
                known = {name: array for name, array in known.items() if last_reader.get(name, 0) > end}
        return {own_name(name): known[name] for name in self.outputs}

    def checked(self, name: str, array: Array) -> Array:
        if array.dtype != dtype_of(self.types[name]):
            raise Refusal(
                f"the input '{own_name(name)}' is {array.dtype}, and the model takes {dtype_of(self.types[name])}"
            )
        return array

    def needed(self, wanted: Iterable[str], known: Iterable[str]) -> list[str]:
        """The nodes, in order, that lead from what is known to what is wanted."""
        live, known, found = set(wanted), set(known), []
        for name, node in reversed(self.nodes.items()):
            if name in live and name not in known:
                found.append(name)
                live.update(node.input)
        return found[::-1]

    def computed(self, wanted: Sequence[str], known: Mapping[str, Array]) -> dict[str, Array]:
        if not wanted:
            return {}
        model = self.stretch(wanted, known)
        with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
            for location in {each.external_data.location for each in model.graph.parameter} - {""}:
                Path(folder, Path(location).name).symlink_to(self.path.resolve().parent / location)
            path = Path(folder, "stretch.mindir")
            path.write_bytes(model.SerializeToString())
            cell = mindspore.nn.GraphCell(mindspore.load(str(path)))
        results = cell(*(mindspore.Tensor(known[each.name]) for each in model.graph.input))
        return {name: np.array(result.asnumpy()) for name, result in zip(wanted, results, strict=True)}

    def stretch(self, wanted: Sequence[str], known: Mapping[str, Array]) -> Message:
        """A model that takes some of what is known, and gives a tuple of what is wanted."""
        model = mind_ir_pb2.ModelProto(primitives=self.model.primitives)
        for field in ("ir_version", "producer_name", "model_version", "little_endian", "mind_ir_version"):
            setattr(model, field, getattr(self.model, field))
        collectives = [each for each in model.primitives if each.op_type in NAMES]
        for attribute in (attribute for each in collectives for attribute in each.attribute):
            if attribute.name == "group":  # Only collectives of all ranks are left in a stretch.
                attribute.s = CPU_WORLD
        graph = model.graph
        graph.name = self.graph.name
        graph.node.extend(self.nodes[name] for name in self.needed(wanted, known))
        for node in graph.node:
            if self.op_of(node.name) == "Depend" and node.input[1] in known:  # There is nothing left to wait for.
                node.input[1] = node.input[0]

        model.primitives.add(name="results", op_type="MakeTuple", prim_type=mind_ir_pb2.PrimitiveProto.PRIMITIVE)
        shape = Stored(name="shape", type=Stored.TUPLE)
        for name in wanted:
            shape.values.add(type=Stored.TENSORS, tensors=[self.declaration(name)])
        results = f"{graph.name}:%results"
        graph.node.add(name=results, op_type="REF::results", input=wanted, output=[results], attribute=[shape])
        graph.output.add(name=results, attr_info=shape)
        for name in dict.fromkeys(name for node in graph.node for name in node.input):
            if name in known:
                graph.input.add(name=name, tensor=[self.declaration(name)])
            elif name in self.parameters:
                graph.parameter.append(self.parameters[name])
        return model

    def declaration(self, name: str) -> Message:
        return mind_ir_pb2.TensorProto(dims=self.types[name].dims, data_type=self.types[name].data_type)
