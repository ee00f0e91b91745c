"""One rank's program, loaded and ready to be called any number of times.

Each subgraph between two collectives is an ONNX Runtime session, and all share one arena. Nothing is copied between
them, nor between calls. A collective copies only to pack or unpack an inner axis, or to receive a reduction's addends;
MPI itself sums 32- and 64-bit numbers in an AllReduce. A rank is sent only its slice of an input, and an output is
fetched only if it is asked for, from one of the ranks that hold the same.
"""

import time
from collections.abc import Callable, Collection
from pathlib import Path

import onnx
from mpi4py import MPI
from onnx import numpy_helper
from onnxruntime import OrtValue

from shardwright.runtime.control import Branch, Loop
from shardwright.runtime.devices import Device
from shardwright.runtime.profile import Timing
from shardwright.runtime.steps import Block, Communicate, Compute, Step, Values
from shardwright.runtime.subgraphs import Collective, Control, Partition, partition
from shardwright.runtime.tensors import to_value


class Program:
    """No state passes from one call to the next. A body is loaded when it first runs, so an idle branch costs little.

    `collectives` are in the order of the file. An output may be one of the inputs, or of the `stored` weights.
    """

    def __init__(
        self, model: onnx.ModelProto, data_folder: Path, device: Device, carried: Collection[str] = ()
    ) -> None:
        """The outputs named in `carried` stay on the device."""
        self._data_folder, self._device = data_folder, device
        self._communications: list[Communicate] = []
        self.stored: list[OrtValue] = []
        self.outputs = [port.name for port in model.graph.output]
        self._block = self._load(partition(model), set(self.outputs) - set(carried), is_body=False)
        self.collectives = [each.collective for each in self._communications]

    def _load(self, graph: Partition, on_host: set[str], is_body: bool) -> Block:
        on_host = on_host | {part.operand for part in graph.parts if isinstance(part, Collective)}
        steps: list[Step] = []
        for part in graph.parts:
            if isinstance(part, Collective):
                self._communications.append(Communicate(part, self._device))
                steps.append(self._communications[-1])
            elif isinstance(part, Control):
                first = len(self._communications)
                bodies = {name: self._load(body, set(), is_body=True) for name, body in part.bodies.items()}
                steps.append(
                    (Branch if part.op == "If" else Loop)(part, bodies, self._communications[first:], self._device)
                )
            else:
                steps.append(Compute(part, self._data_folder, self._device, on_host, deferred=is_body))
        stored = {each.name: to_value(numpy_helper.to_array(each, str(self._data_folder))) for each in graph.weights}
        self.stored += stored.values()
        return Block(graph, steps, stored)

    def connect(self, communicator: Callable[[tuple[int, ...]], MPI.Intracomm]) -> None:
        """Making a communicator blocks, but cannot deadlock: members reach their common collectives in one order."""
        for each in self._communications:
            each.connect(communicator(each.collective.group))

    def run(self, values: Values) -> Timing:
        """Turns `values` from the inputs into the outputs. A collective in a loop is timed over all its trips."""
        for each in self._communications:
            each.seconds = 0.0
        start = time.perf_counter()
        self._block.run(values)
        total, collectives = time.perf_counter() - start, [each.seconds for each in self._communications]
        return Timing(total - sum(collectives), collectives)
