"""Times DTensor and shardwright on the same work, with no cache: the reshards of pairs.txt, and queries.jsonl.

It needs PyTorch 2.10 and the target core_bench. The pairs were drawn at random, and a quarter start with a pending
sum. Each figure is the best of a few passes, in CPU time.
"""

import json
import math
import statistics
import subprocess
import time
import timeit
from pathlib import Path
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrderEntry, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.testing._internal.distributed.fake_pg import FakeStore

HERE = Path(__file__).resolve().parent
BENCHMARK = HERE.parents[1] / "build/bin/core_bench"
AXES = "abc"
PASSES = 5
WAYS = {
    "in process": "propagate/equal_links",
    "on unequal links": "propagate/unequal_links",
    "through JSON": "through_json",
}


def spec_of(layout: str, shape: list[int], mesh: DeviceMesh) -> DTensorSpec:
    dims, _, pending = layout.replace(" ", "").removeprefix("[").partition("]")
    summed = pending.removeprefix("sum")
    placements: list[Placement] = [Partial() if axis in summed else Replicate() for axis in AXES[: mesh.ndim]]
    order = []
    for dim, text in enumerate(dims.split(",")):
        axes = tuple(AXES.index(axis) for axis in text.split("*") if axis != "_")
        for axis in axes:
            placements[axis] = Shard(dim)
        if axes:
            order.append(ShardOrderEntry(dim, axes))
    tensor = torch.empty(shape, device="meta")
    return DTensorSpec(mesh, tuple(placements), TensorMeta(tensor.shape, tensor.stride(), tensor.dtype), tuple(order))


def dtensor_seconds(pairs: list[tuple[DTensorSpec, DTensorSpec]], method: str) -> float:
    """Calls the planner directly, since DTensor's own dispatch leaves the greedy one for axes out of mesh order."""

    def one_pass() -> float:
        start = time.process_time()
        for source, target in pairs:
            extra = (source.shape,) if "graph" in method else ()
            getattr(planner, method)(source, target, *extra)
        return (time.process_time() - start) / len(pairs)

    planner = _redistribute.get_redistribute_planner(pairs[0][0].mesh, pairs[0][0].ndim)
    return min(one_pass() for _ in range(PASSES))


def own_seconds(prefix: str) -> dict[str, float]:
    options = [f"--benchmark_filter=^{prefix}/", f"--benchmark_repetitions={PASSES}", "--benchmark_min_time=0.05"]
    report = json.loads(subprocess.check_output([str(BENCHMARK), *options, "--benchmark_format=json"]))
    best: dict[str, float] = {}
    for run in (run for run in report["benchmarks"] if run["run_type"] == "iteration"):
        best[run["name"]] = min(best.get(run["name"], 1.0), run["cpu_time"] * 1e-9)
    return best


def mesh_of(sizes: list[int]) -> DeviceMesh:
    return DeviceMesh("cpu", torch.arange(math.prod(sizes)).reshape(sizes))


def compare_reshards() -> None:
    mesh, shape = mesh_of([2, 2, 2]), [4096] * 3
    lines = [line.split() for line in (HERE / "pairs.txt").read_text().splitlines()]
    pairs = [(spec_of(source, shape, mesh), spec_of(target, shape, mesh)) for source, target in lines]
    greedy = dtensor_seconds(pairs, "generate_greedy_transform_infos")
    graph = dtensor_seconds(pairs, "generate_graph_based_transform_infos")
    print(f"DTensor {torch.__version__}: greedy {greedy * 1e6:.1f} us, graph search {graph * 1e6:.0f} us")
    for name, seconds in own_seconds("plan").items():
        print(f"{name}: {seconds * 1e6:.2f} us; greedy takes {greedy / seconds:.1f}x, graph {graph / seconds:.0f}x")


def propagation_seconds(query: dict[str, Any]) -> float:
    """DTensor's cache of reshard plans, with which it prices strategies, stays warm."""
    propagator = DTensor._op_dispatcher.sharding_propagator
    _, name, overload = query["op"].split(".")
    op = getattr(getattr(torch.ops.aten, name), overload)
    mesh = mesh_of(list(query["mesh"].values()))
    operands = [spec_of(tensor["layout"], tensor["shape"], mesh) for tensor in query["inputs"]]
    schema = OpSchema(op, (*operands, *query.get("attrs", {}).values()), {}, propagator.op_to_schema_info.get(op))
    timer = timeit.Timer(lambda: propagator.propagate_op_sharding_non_cached(schema), timer=time.process_time)
    return min(timer.repeat(PASSES, 20)) / 20


def compare_queries() -> None:
    queries = [json.loads(line) for line in (HERE / "queries.jsonl").read_text().splitlines()]
    own = own_seconds("propagate") | own_seconds("through_json")
    groups: dict[str, list[int]] = {}
    for index, query in enumerate(queries):
        operands = "stay" if index < len(queries) // 2 else "move"
        groups.setdefault(f"{'x'.join(map(str, query['mesh'].values()))} whose operands {operands}", []).append(index)
    for group, members in groups.items():
        theirs = statistics.geometric_mean(propagation_seconds(queries[index]) for index in members)
        figures = [f"DTensor {theirs * 1e6:.0f} us"]
        for label, name in WAYS.items():
            ours = statistics.geometric_mean(own[f"{name}/{index}"] for index in members)
            figures.append(f"{label} {ours * 1e6:.1f} us ({theirs / ours:.0f}x)")
        print(f"A query on {group}: {'; '.join(figures)}")
    yaml, plugin = own_seconds("bind_fused").values()
    print(f"Binding a rule: in YAML {yaml * 1e6:.2f} us, as a plugin {plugin * 1e6:.2f} us ({yaml / plugin:.2f}x)")


def main() -> None:
    torch.distributed.init_process_group("fake", rank=0, world_size=64, store=FakeStore())
    compare_reshards()
    compare_queries()


if __name__ == "__main__":
    main()
