"""Runs emitted programs in ONNX Runtime, a thread for each rank, with collectives as messages between the threads."""

import itertools
import math
import queue
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime
from layouts import Array, combine
from onnx import helper, numpy_helper

COLLECTIVE_DOMAIN = "ai.shardwright"
Tensors = dict[str, Any]  # Arrays, and lists of them for sequences.


class PeerGoneError(RuntimeError):
    pass


class Network:
    """A queue from each rank to each. Sending never blocks."""

    PATIENCE_SECONDS = 60

    def __init__(self, size: int) -> None:
        self.links: list[list[queue.SimpleQueue[Any]]] = [
            [queue.SimpleQueue() for _ in range(size)] for _ in range(size)
        ]

    def swap(self, rank: int, group: list[int], label: object, pieces: Sequence[Array]) -> list[Array]:
        """Sends each member its piece and returns theirs. All must give the same label."""
        for member, piece in zip(group, pieces, strict=True):
            self.links[rank][member].put((label, piece))
        received = []
        for member in group:
            message = self.links[member][rank].get(timeout=self.PATIENCE_SECONDS)
            if message is None:
                raise PeerGoneError(f"rank {rank} waits at {label} for rank {member}, which has stopped")
            assert message[0] == label, f"rank {rank} is at {label}, but rank {member} is at {message[0]}"
            received.append(message[1])
        return received

    def leave(self, rank: int) -> None:
        for link in self.links[rank]:
            link.put(None)


def cut(operand: Array, lengths: list[int], axis: int) -> list[Array]:
    assert sum(lengths) == operand.shape[axis], f"{lengths} do not add up to axis {axis} of {operand.shape}"
    ends = itertools.accumulate(lengths)
    return [operand.take(np.arange(end - length, end), axis) for length, end in zip(lengths, ends, strict=True)]


def reads(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        names.update(node.input)
        for graph in (attribute.g for attribute in node.attribute):
            names.update(reads(graph.node), (output.name for output in graph.output))
    return names


def type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        dtype = value[0].dtype if value else np.dtype(np.float32)
        return helper.make_sequence_type_proto(
            helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), None)
        )
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def bodies(node: onnx.NodeProto) -> dict[str, onnx.GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    yield from (each for node in graph.node for body in bodies(node).values() for each in graphs(body))


def communicates(node: onnx.NodeProto) -> bool:
    inner = (each for body in bodies(node).values() for each in body.node)
    return node.domain == COLLECTIVE_DOMAIN or any(map(communicates, inner))


@dataclass
class Frame:
    """One run of a program or of a body. `values` and `weights` include those of the scopes around it."""

    graph: onnx.GraphProto
    values: Tensors
    weights: Tensors
    inner: dict[str, list["Frame"]] = field(default_factory=dict)  # By the first result of the If or Loop.

    def enter(self, graph: onnx.GraphProto, feeds: Tensors) -> "Frame":
        stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        outer = {name: weight for name, weight in self.weights.items() if name not in feeds}
        return Frame(graph, self.values | stored | feeds, outer | stored)

    def walk(self) -> Iterator["Frame"]:
        yield self
        yield from (each for frames in self.inner.values() for frame in frames for each in frame.walk())

    @property
    def results(self) -> list[Any]:
        return [self.values[port.name] for port in self.graph.output]

    def live_bytes(self, counted: set[str]) -> int:
        """The most that is live at any node, but for weights and for the names that are `counted` already."""
        graph = self.graph
        own = {port.name for port in graph.input} | {name for node in graph.node for name in node.output}
        own -= counted | self.weights.keys()
        live = {output.name for output in graph.output}
        peak = 0
        for node in reversed(graph.node):
            live |= reads([node])
            held = sum(getattr(self.values[name], "nbytes", 0) for name in (live | set(node.output)) & own - {""})
            live -= set(node.output)
            peak = max(peak, held + self.bytes_inside(node))
        return peak

    def bytes_inside(self, node: onnx.NodeProto) -> int:
        """Beyond the node's own operands and results, which a branch's results are."""
        frames = self.inner.get(node.output[0], [])
        given = ({port.name for port in each.graph.output} if node.op_type == "If" else set() for each in frames)
        return max(map(Frame.live_bytes, frames, given), default=0)


class Device:
    """One program's run: every value that it computed, and what that cost.

    An If or a Loop is ONNX Runtime's, and what it holds inside is unseen, unless there is a collective in it.
    """

    def __init__(self, model: onnx.ModelProto, feeds: Tensors, rank: int, network: Network) -> None:
        self.model, self.rank, self.network = model, rank, network
        self.frame = Frame(model.graph, {}, {}).enter(model.graph, feeds)
        self.values, self.weights = self.frame.values, self.frame.weights
        self.received_bytes = 0.0  # By the branches that were taken, and in every trip.

    def run(self) -> None:
        try:
            self.run_graph(self.frame)
        finally:
            self.network.leave(self.rank)

    def run_graph(self, frame: Frame) -> None:
        for communicating, nodes in itertools.groupby(frame.graph.node, communicates):
            if not communicating:
                self.compute(list(nodes), frame)
                continue
            for node in nodes:
                step = {"If": self.branch, "Loop": self.loop}.get(node.op_type, self.communicate)
                frame.values.update(
                    (name, value) for name, value in zip(node.output, step(node, frame), strict=True) if name
                )

    def run_body(self, node: onnx.NodeProto, name: str, arguments: list[Any], frame: Frame) -> list[Any]:
        body = bodies(node)[name]
        inner = frame.enter(body, {port.name: value for port, value in zip(body.input, arguments, strict=True)})
        frame.inner.setdefault(node.output[0], []).append(inner)
        self.run_graph(inner)
        return inner.results

    def branch(self, node: onnx.NodeProto, frame: Frame) -> list[Any]:
        return self.run_body(node, "then_branch" if frame.values[node.input[0]].item() else "else_branch", [], frame)

    def loop(self, node: onnx.NodeProto, frame: Frame) -> list[Any]:
        limit, going, *state = (frame.values[name] if name else None for name in node.input)
        limit, going = math.inf if limit is None else limit.item(), going is None or going.item()
        body = bodies(node)["body"]
        shapes = [[1] * len(port.type.tensor_type.shape.dim) for port in body.input[:2]]
        trips: list[list[Array]] = []
        while going and len(trips) < limit:
            counters = [np.full(shapes[0], len(trips), np.int64), np.full(shapes[1], True)]
            more, *results = self.run_body(node, "body", counters + state, frame)
            going, state = more.item(), results[: len(state)]
            trips.append(results[len(state) :])
        if trips:
            return state + [np.stack(rows) for rows in zip(*trips, strict=True)]
        declared = [port.type.tensor_type for port in body.output[1 + len(state) :]]
        return state + [
            np.empty([0, *(dim.dim_value for dim in each.shape.dim)], helper.tensor_dtype_to_np_dtype(each.elem_type))
            for each in declared
        ]

    def compute(self, nodes: list[onnx.NodeProto], frame: Frame) -> None:
        results = [name for node in nodes for name in node.output if name]
        read = (reads(nodes) & frame.values.keys()) - set(results)
        # ONNX Runtime takes int4, and other dtypes that NumPy lacks, only as initializers.
        inlined = {name for name in read if name in frame.weights and frame.weights[name].dtype.kind == "V"}
        needed = sorted(read - inlined)
        stretch = onnx.ModelProto(
            ir_version=max(self.model.ir_version, 4),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        stretch.graph.node.extend(nodes)
        stretch.graph.initializer.extend(numpy_helper.from_array(frame.weights[name], name) for name in inlined)
        stretch.graph.input.extend(helper.make_value_info(name, type_of(frame.values[name])) for name in needed)
        stretch.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in results)

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(stretch.SerializeToString(), options)
        computed = session.run(results, {name: frame.values[name] for name in needed})
        frame.values.update(zip(results, computed, strict=True))

    def communicate(self, node: onnx.NodeProto, frame: Frame) -> list[Array]:
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        kind, group, operand = node.op_type, given["group"], frame.values[node.input[0]]
        send, receive = given.pop("send", None), given.pop("receive", None)
        if kind == "Exchange":
            outgoing = cut(operand, send, 0)
        elif "sizes" in given:
            outgoing = cut(operand, given["sizes"], given["split_axis" if kind == "AllToAll" else "axis"])
        else:
            outgoing = [operand] * len(group)

        pieces = self.network.swap(self.rank, group, (kind, operand.dtype, given), outgoing)
        assert receive is None or [piece.shape for piece in pieces] == [(count,) for count in receive]
        if "reduce" in given:
            result = combine(given["reduce"].decode(), pieces)
        else:
            result = np.concatenate(pieces, given.get("concat_axis", given.get("axis", 0)))

        from_others = sum(piece.nbytes for member, piece in zip(group, pieces, strict=True) if member != self.rank)
        # A ring does an AllReduce in two passes, each over a share of what was sent here.
        self.received_bytes += from_others * 2 / len(group) if kind == "AllReduce" else from_others
        return [result]

    @property
    def weight_bytes(self) -> int:
        """Those of the bodies too."""
        stored = (tensor for graph in graphs(self.model.graph) for tensor in graph.initializer)
        return sum(numpy_helper.to_array(tensor).nbytes for tensor in stored)

    @property
    def peak_bytes(self) -> int:
        """The weights, and the most that is live at any node."""
        return self.weight_bytes + self.frame.live_bytes(set())


def run(models: Sequence[onnx.ModelProto], feeds: Sequence[Tensors]) -> list[Device]:
    network = Network(len(models))
    devices = [Device(model, feeds[rank], rank, network) for rank, model in enumerate(models)]
    with ThreadPoolExecutor(len(devices)) as pool:
        runs = [pool.submit(device.run) for device in devices]
    errors = [error for each in runs if (error := each.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PeerGoneError))  # The cause, not its consequence.
    return devices
