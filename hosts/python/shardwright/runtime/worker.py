"""What a rank does for the leader. A team calls these methods by name, on every rank at once."""

import functools
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from mpi4py import MPI
from onnx import helper
from onnxruntime import OrtValue

from shardwright._arrays import Arrays
from shardwright._errors import Refusal
from shardwright._native import Json
from shardwright._running.manifest import Route
from shardwright.runtime import probes, transfers
from shardwright.runtime.devices import ACCELERATORS, Device, Settings, device_for, own_resources
from shardwright.runtime.interface import Interface
from shardwright.runtime.profile import Timing
from shardwright.runtime.program import Program
from shardwright.runtime.steps import Values
from shardwright.runtime.tensors import to_array, to_value


@dataclass
class LoadedProgram:
    """A program, and the carried tensors that its last call left on the device."""

    program: Program
    device: Device
    carry: dict[str, str]
    route: Route
    keepable: set[str]  # The carried inputs that an output without rows leaves as they were.
    carried: Values = field(default_factory=dict)  # By the input that each feeds.


def read_program(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise Refusal(f"{path} is cut short, or is not ONNX") from error
    if not model.graph.output:
        raise Refusal(f"{path} is not a program: it has no outputs")
    for port in (*model.graph.input, *model.graph.output):
        if port.type.tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise Refusal(f"{path}: '{port.name}' is not a tensor of numbers, and only those are passed in and out")
    return model


def has_rows(value: OrtValue) -> bool:
    return bool(value.shape()[:1] != [0])


def keepable_inputs(graph: onnx.GraphProto, carried: Collection[str]) -> set[str]:
    """Optimum's merged decoders give a tensor of no rows for a cache that their branch does not change.

    That is taken to be meant only where it could not be fed back: the rows are fixed, or are those of another input.
    """
    if not any(node.op_type == "If" for node in graph.node):
        return set()
    rows = {port.name: dims[0] for port in graph.input if (dims := port.type.tensor_type.shape.dim)}
    given = {dim.dim_param for name, dim in rows.items() if name not in carried} - {""}
    return {name for name, dim in rows.items() if name in carried and (dim.dim_value > 0 or dim.dim_param in given)}


class Worker:
    """One rank's loaded programs, each under its session's key. All ranks get the same calls in the same order."""

    def __init__(self, world: MPI.Intracomm) -> None:
        self._world = world
        self._loaded: dict[int, LoadedProgram] = {}
        self._communicator = functools.cache(lambda group: world.Create_group(world.group.Incl(group)))

    @functools.cached_property
    def _host(self) -> MPI.Intracomm:
        return MPI.Intracomm(self._world.Split_type(MPI.COMM_TYPE_SHARED))

    def _device(self, settings: Settings) -> Device:
        resources = self._host.allgather(own_resources(ACCELERATORS.get(settings.provider)))
        return device_for(settings, resources, self._host.rank)

    def load(self, key: int, path: Path, carry: dict[str, str], route: Route, settings: Settings) -> Interface:
        device = self._device(settings)
        model = read_program(path)
        program = Program(model, path.parent, device, carry)
        self._loaded[key] = LoadedProgram(program, device, carry, route, keepable_inputs(model.graph, carry.values()))
        kinds = {port.name: port.type.tensor_type.elem_type for port in model.graph.input}
        dtypes = {name: helper.tensor_dtype_to_np_dtype(kind) for name, kind in kinds.items()}
        return Interface(dtypes, program.outputs, program.collectives)

    def connect(self, key: int) -> None:
        self._loaded[key].program.connect(self._communicator)

    def unload(self, key: int) -> None:
        del self._loaded[key]

    def forget(self, key: int) -> None:
        self._loaded[key].carried.clear()

    def _run_stage(self, loaded: LoadedProgram, values: Values) -> Timing:
        """Turns `values` from the inputs into the outputs."""
        start = time.perf_counter()
        received, receiving = transfers.receive(self._world, loaded.route)
        values.update({name: to_value(received.pop(name)) for name in list(received)})
        idle = time.perf_counter() - start - receiving
        timing = loaded.program.run(values)
        sent = {name: loaded.device.fetch(values[name]) for names in loaded.route.sends.values() for name in names}
        transfers.send(self._world, loaded.route, sent)
        return timing._replace(receiving=receiving, idle=idle)

    def run(self, key: int, inputs: Arrays, wanted: Collection[str]) -> Arrays:
        loaded = self._loaded[key]
        given = {name: to_value(array) for name, array in inputs.items()}
        # The last call's tensors are let go, so that each is freed as soon as the program has read it.
        values, loaded.carried = loaded.carried | given, {}
        before = {name: values[name] for name in loaded.keepable}
        self._run_stage(loaded, values)
        # An output may be a weight, an input or another output, and the caller may write to what it gives or gets.
        callers = set(map(id, given.values()))
        for output, fed in loaded.carry.items():
            is_kept = fed in before and has_rows(before[fed]) and not has_rows(values[output])
            value = before[fed] if is_kept else values[output]
            loaded.carried[fed] = to_value(to_array(value).copy()) if id(value) in callers else value
        shared = callers | set(map(id, (*loaded.program.stored, *loaded.carried.values())))
        arrays = {name: loaded.device.fetch(values[name]) for name in wanted}
        return {name: array.copy() if id(values[name]) in shared else array for name, array in arrays.items()}

    def time(self, key: int, inputs: Arrays, calls: int) -> list[Timing]:
        """Leaves the carried tensors as they were."""
        loaded = self._loaded[key]
        values = loaded.carried | {name: to_value(array) for name, array in inputs.items()}
        timings = []
        for _ in range(1 + calls):
            self._world.Barrier()
            timings.append(self._run_stage(loaded, dict(values)))
        return timings[1:]  # The first call also fills the allocator and the caches.

    def calibrate(self, settings: Settings, seconds: float) -> Json:
        bench = probes.Bench(self._world, self._device(settings), self._communicator, seconds)
        return probes.measure_cluster(bench, self._host)
