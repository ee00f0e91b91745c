"""The steps that a rank takes between branches and loops: subgraphs in ONNX Runtime, and collectives in MPI."""

import copy
import re
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import onnx
from mpi4py import MPI
from onnx import helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data
from onnxruntime import InferenceSession, OrtValue, RunOptions
from onnxruntime.capi.onnxruntime_pybind11_state import OrtValueVector

from shardwright._errors import Refusal
from shardwright.runtime.collectives import MpiCollective
from shardwright.runtime.devices import Device
from shardwright.runtime.subgraphs import Collective, Partition, Subgraph, graphs_in, is_typed
from shardwright.runtime.tensors import to_value

Values = dict[str, OrtValue]

RUN_OPTIONS = RunOptions()


class Step(Protocol):
    """Reads its `inputs` from the values of its scope, and adds its `outputs` to them."""

    inputs: list[str]
    outputs: list[str]

    def run(self, values: Values) -> None: ...


def type_of(name: str, value: OrtValue) -> onnx.TypeProto:
    found = re.fullmatch(r"(seq\()?tensor\((\w+)\)+", value.data_type())
    if not found:
        raise Refusal(
            f"the program does not give the type of '{name}', a {value.data_type()} that outlives a collective"
        )
    tensor = helper.make_tensor_type_proto(onnx.TensorProto.DataType.Value(found[2].upper()), None)
    return helper.make_sequence_type_proto(tensor) if found[1] else tensor


def version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


class Compute:
    """A subgraph as an ONNX Runtime session. Its results stay on the device, except those named in `on_host`.

    The session is opened when it is first run if it is `deferred`, or if only the values can tell its inputs' types.
    """

    def __init__(
        self, subgraph: Subgraph, data_folder: Path, device: Device, on_host: Collection[str], deferred: bool
    ) -> None:
        self.inputs, self.outputs = subgraph.inputs, subgraph.outputs
        self._places = [device.place(on_host=name in on_host) for name in subgraph.outputs]
        self._model, self._data_folder, self._device = subgraph.model, data_folder, device
        weights = (tensor for graph in graphs_in(subgraph.model.graph) for tensor in graph.initializer)
        files = {data_folder / ExternalDataInfo(tensor).location for tensor in weights if uses_external_data(tensor)}
        self._files = {path: version_of(path) for path in files}
        self._session = None if deferred or not all(map(is_typed, subgraph.model.graph.input)) else self._open({})

    def _open(self, values: Values) -> InferenceSession:
        for path, version in self._files.items():
            if not path.exists() or version_of(path) != version:
                raise Refusal(f"{path} has changed since its program was loaded, and a part that now runs needs it")
        for port in self._model.graph.input:
            if not is_typed(port):
                port.type.CopyFrom(type_of(port.name, values[port.name]))
        session = self._device.open(self._model, self._data_folder)
        del self._model  # It may hold weights.
        return session

    def run(self, values: Values) -> None:
        self._session = self._session or self._open(values)
        # Not by an IOBinding, whose many calls in Python count when there is only one token to compute.
        operands, results = OrtValueVector(), OrtValueVector()
        for name in self.inputs:
            operands.push_back(values[name]._get_c_value())
        self._session.run_with_ortvaluevector(RUN_OPTIONS, self.inputs, operands, self.outputs, results, self._places)
        # Taken by index: those of an iterator would keep all the results alive.
        for index, name in enumerate(self.outputs):
            values[name] = OrtValue(results[index])


class Communicate:
    """A collective, whose operand and result are in host memory. It can run only after `connect`."""

    def __init__(self, collective: Collective, device: Device) -> None:
        self.collective, self._device = collective, device
        self.inputs, self.outputs = [collective.operand], [collective.result]
        self.seconds = 0.0  # Each run adds to them.

    def connect(self, members: MPI.Intracomm) -> None:
        self.members = members
        self._call = MpiCollective(self.collective, members)

    def run(self, values: Values) -> None:
        start = time.perf_counter()
        operand = self._device.fetch(values[self.collective.operand])
        values[self.collective.result] = to_value(self._call.run(operand))
        self.seconds += time.perf_counter() - start


class Block:
    """The steps of a program or of a body. `stored` has the weights that they read outside any subgraph."""

    def __init__(self, graph: Partition, steps: Sequence[Step], stored: Values) -> None:
        # Copies, since a part of a message keeps all of it in memory.
        self.inputs, self.outputs = copy.deepcopy(graph.inputs), copy.deepcopy(graph.outputs)
        self._stored, self._results = stored, [port.name for port in graph.outputs]
        kept = set(self._results)
        last_use = {name: step for step in steps for name in (*step.inputs, *step.outputs) if name not in kept}
        self._steps = [
            (step, {name for name in (*step.inputs, *step.outputs) if last_use.get(name) is step}) for step in steps
        ]

    def run(self, values: Values) -> list[OrtValue]:
        """Turns `values` from the inputs into the outputs, and frees each other value after its last use."""
        values.update(self._stored)
        for step, last_uses in self._steps:
            step.run(values)
            for name in last_uses:
                del values[name]
        return [values[name] for name in self._results]
