"""Measures a cluster with small programs that run as emitted ones do, on all ranks at once, so that they contend.

Probes are in float32 unless said, and their tensors stay on the device.

    flops, sustained.products    Products with a stored weight, from 512 x 512 up to a size that keeps the device busy
    sustained.attention          Causal Attention, with heads of 64
    sustained.dtypes             The largest product again, in float16, bfloat16 and float64
    sustained.latency, launch    A chain of kernels on one number
    bandwidth                    Sums of tensors of 64 MiB
    memory                       The machine's, divided among its ranks
    A link's latency             An AllReduce of one number
    Its hop_latency              The same in pairs, against the whole group, which must be even and of four or more
    Its bandwidth and shares     4 MiB by AllReduce, by ReduceScatter and AllGather, and by AllToAll
"""

import contextlib
import itertools
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from shardwright._arrays import Array
from shardwright._calibration import Traffic, beyond
from shardwright._native import Json
from shardwright.runtime.devices import Device
from shardwright.runtime.program import Program
from shardwright.runtime.subgraphs import COLLECTIVE_DOMAIN
from shardwright.runtime.tensors import to_value

REPEATS = 4  # Of a probe's nodes in one call.
STREAMED_ELEMENTS = 16 << 20  # Of each tensor: with three of them, more than a rank's share of any cache.
MESSAGE_ELEMENTS = 1 << 20
TINY_KERNELS = 64
OTHER_DTYPES = {"float16": TensorProto.FLOAT16, "bfloat16": TensorProto.BFLOAT16, "float64": TensorProto.DOUBLE}
# What ONNX Runtime raises when it has no kernel for a node.
NO_KERNEL = (ort_errors.NotImplemented, ort_errors.InvalidGraph, ort_errors.Fail)

Node = Callable[[str, str], NodeProto]  # From the name of its operand and that of its result.


class Probe(NamedTuple):
    """Nodes that run in turn, again and again. Each may read a stored weight."""

    nodes: Sequence[Node]
    shapes: Sequence[Sequence[int]]  # Of their operands, repeated as far as needed.
    weight: Array | None = None
    dtype: int = TensorProto.FLOAT
    opset: int = 17

    def model(self) -> ModelProto:
        names = [f"x{index}" for index in range(len(self.nodes) * REPEATS + 1)]
        shapes = zip(names, itertools.cycle(self.shapes))
        ports = [helper.make_tensor_value_info(name, self.dtype, shape) for name, shape in shapes]
        chain = [node(*ends) for node, ends in zip(itertools.cycle(self.nodes), itertools.pairwise(names))]
        weights = [] if self.weight is None else [numpy_helper.from_array(self.typed(self.weight), "weight")]
        graph = helper.make_graph(chain, "probe", ports[:1], ports[-1:], weights, value_info=ports[1:-1])
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])

    def typed(self, array: Array) -> Array:
        return array.astype(helper.tensor_dtype_to_np_dtype(self.dtype), copy=False)


@dataclass(frozen=True)
class Bench:
    """Times small programs. Every rank of `world` must time the same ones in the same order."""

    world: MPI.Intracomm
    device: Device
    communicator: Callable[[tuple[int, ...]], MPI.Intracomm]
    seconds: float  # For each probe.

    def time(self, probe: Probe) -> float:
        """The slowest rank's median seconds for the nodes in turn."""
        return self._time(probe, self._load(probe))

    def time_if_able(self, probe: Probe) -> float | None:
        """None if some rank has no kernel for it."""
        program = None
        with contextlib.suppress(*NO_KERNEL):
            program = self._load(probe)
        all_are_able = self.world.allreduce(program is not None, MPI.LAND)
        return self._time(probe, program) if program and all_are_able else None

    def _load(self, probe: Probe) -> Program:
        """Its result stays on the device."""
        model = probe.model()
        return Program(model, Path(), self.device, carried=[model.graph.output[0].name])

    def _time(self, probe: Probe, program: Program) -> float:
        program.connect(self.communicator)
        # The first call warms up, and its result is the others' input, so that they copy nothing to the device.
        values = {"x0": to_value(probe.typed(np.ones(probe.shapes[0], np.float32)))}
        program.run(values)
        start = values[program.outputs[0]]

        def call() -> float:
            timing = program.run({"x0": start})
            return float(self.world.allreduce(timing.compute + sum(timing.collectives), MPI.MAX))

        times: list[float] = []
        spent = 0.0
        while len(times) < 3 or spent < self.seconds:
            times.append(call())
            spent += times[-1]
        return statistics.median(times) / REPEATS


def with_weight(op: str) -> Node:
    return lambda operand, result: helper.make_node(op, [operand, "weight"], [result])


def negate(operand: str, result: str) -> NodeProto:
    return helper.make_node("Neg", [operand], [result])


def attend(operand: str, result: str) -> NodeProto:
    return helper.make_node("Attention", [operand] * 3, [result], is_causal=1)


def collective(op: str, group: list[int], **attributes: Any) -> Node:
    return lambda operand, result: helper.make_node(
        op, [operand], [result], domain=COLLECTIVE_DOMAIN, group=group, **attributes
    )


def product(size: int, dtype: int = TensorProto.FLOAT) -> Probe:
    """It does size**3 operations, and touches 2 * size**2 elements."""
    return Probe([with_weight("MatMul")], [[size // 2, size]], np.full((size, size), 1 / size, np.float32), dtype)


def measure_traffic(bench: Bench) -> Traffic:
    weight = np.ones(STREAMED_ELEMENTS, np.float32)
    streamed = bench.time(Probe([with_weight("Add")], [weight.shape], weight))
    return Traffic(bench.time(Probe([negate] * TINY_KERNELS, [[1]])) / TINY_KERNELS, 3 * weight.nbytes / streamed)


def measure_products(bench: Bench, traffic: Traffic) -> dict[int, float]:
    """The rate of float32 arithmetic by size, up to a size that keeps the device busy."""
    rates = {}
    for size in (512, 1024, 2048, 4096, 8192):
        seconds = bench.time(product(size))
        rates[size] = size**3 / traffic.arithmetic(seconds, 8 * size**2)
        if size >= 1024 and seconds > 2e-3:
            break
    return rates


def measure_device(bench: Bench, unmeasured: list[str]) -> Json:
    """Its `flops` are the best rate of float32 that is seen, and what it sustains are shares of them."""
    traffic = measure_traffic(bench)
    rates = measure_products(bench, traffic)
    size = max(rates)
    # Each size counts by its work, as it would in a model.
    sustained = sum(each**3 for each in rates) / sum(each**3 / rate for each, rate in rates.items())
    kernels = {"products": sustained}

    heads, length, width = size // 128, size // 2, 64
    if seconds := bench.time_if_able(Probe([attend], [[1, heads, length, width]], opset=23)):
        operand = heads * length * width
        kernels["attention"] = 2 * operand * length / traffic.arithmetic(seconds, 4 * 4 * operand)
    else:
        unmeasured.append("attention, for which the provider has no fused kernel")

    dtypes = {}
    for name, dtype in OTHER_DTYPES.items():
        if seconds := bench.time_if_able(product(size, dtype)):
            touched_bytes = 2 * size**2 * helper.tensor_dtype_to_np_dtype(dtype).itemsize
            dtypes[name] = size**3 / traffic.arithmetic(seconds, touched_bytes) / rates[size]
        else:
            unmeasured.append(f"products in {name}, for which the provider has no kernel")

    flops = max(*rates.values(), *kernels.values())
    shares = {name: rate / flops for name, rate in kernels.items()}
    return {
        "flops": flops,
        "bandwidth": traffic.bandwidth,
        "sustained": shares | {"latency": traffic.latency, "dtypes": dtypes},
    }


def measure_latency(bench: Bench, group: list[int]) -> float:
    """All that a collective adds to a program, so it includes leaving ONNX Runtime and coming back."""
    return bench.time(Probe([negate, collective("AllReduce", group, reduce="sum")], [[1]]))


def measure_link(bench: Bench, group: list[int], name: str, unmeasured: list[str]) -> dict[str, float]:
    """Its bandwidth is that of the fastest kind of collective."""
    count, piece = len(group), MESSAGE_ELEMENTS // len(group)
    whole, pieces = [piece * count], [piece] * count
    scatter = collective("ReduceScatter", group, axis=0, sizes=pieces, reduce="sum")
    swap = collective("AllToAll", group, split_axis=0, concat_axis=0, sizes=pieces)
    probes = {  # Each with how often a rank receives the others' pieces.
        "all_reduce": (Probe([collective("AllReduce", group, reduce="sum")], [whole]), 2),
        "all_gather": (Probe([scatter, collective("AllGather", group, axis=0)], [whole, [piece]]), 2),
        "all_to_all": (Probe([swap], [whole]), 1),
    }
    latency = measure_latency(bench, group)
    rates = {
        kind: passes * 4 * piece * (count - 1) / beyond(bench.time(probe), len(probe.nodes) * latency)
        for kind, (probe, passes) in probes.items()
    }
    link = {"bandwidth": max(rates.values()), "latency": latency}
    if count >= 4 and count % 2 == 0:
        first = group.index(bench.world.rank) // 2 * 2
        extra = latency - measure_latency(bench, group[first : first + 2])
        hops = 2 * (count - 1)  # Of which a pair makes two.
        link["hop_latency"] = min(max(extra, 0.0) / (hops - 2), latency / hops)
        link["latency"] = max(latency - hops * link["hop_latency"], 0.0)
    else:
        unmeasured.append(f"{name}.hop_latency, which needs an even group of four or more")
    return link | {kind: rate / link["bandwidth"] for kind, rate in rates.items()}


def host_memory() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = Path("/sys/fs/cgroup/memory.max")  # A container's.
    text = limit.read_text().strip() if limit.exists() else ""
    return min(physical, int(text)) if text.isdigit() else physical


def measure_cluster(bench: Bench, host: MPI.Intracomm) -> Json:
    """The `cluster` in the form of its file, and what is left `unmeasured`. It is the same on every rank."""
    world = bench.world
    unmeasured = ["products in 8 bits", "runtime, but for launch: the rest belongs to the framework that trains"]
    device = measure_device(bench, unmeasured)
    device["memory"] = world.allreduce(host_memory() // host.size, MPI.MIN)
    # A chain of kernels with nothing to do goes as fast as the host can issue them.
    cluster: dict[str, Any] = {"device": device, "runtime": {"launch": device["sustained"]["latency"]}}

    neighbours = host.allgather(world.rank)
    per_host = world.bcast(host.size)
    first = world.rank - world.rank % per_host
    # A cluster file can describe only hosts of equally many consecutive ranks.
    is_regular = world.allreduce(neighbours == list(range(first, first + per_host)), MPI.LAND)
    across = list(range(world.size))
    if is_regular and 1 < per_host < world.size:
        cluster["host"] = {"devices": per_host, "link": measure_link(bench, neighbours, "host.link", unmeasured)}
        across = across[host.rank :: per_host]
    cluster["links"] = {"default": measure_link(bench, across, "links.default", unmeasured)}
    return {"cluster": cluster, "unmeasured": unmeasured}
