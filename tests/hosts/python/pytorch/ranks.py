"""Runs a plan on four gloo processes, and holds it against the module in one."""

import collections
import datetime
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from shardwright import Shard
from shardwright.torch import ParallelModule, Plan, parallelize
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.multiprocessing.spawn import start_processes

RANKS = 4
KINDS = {
    "all_reduce": "AllReduce",
    "all_gather_into_tensor": "AllGather",
    "reduce_scatter_tensor": "ReduceScatter",
    "all_to_all_single": "AllToAll",
}
# Arithmetic is dear and messages are cheap, so that even a tiny model is split wherever it can be.
EAGER_TO_SPLIT = {"device": {"flops": 1e6, "bandwidth": 1e6}, "links": {"default": {"bandwidth": 1e9, "latency": 1e-7}}}
# And here only the bytes count, so that an operator shares statistics and does not gather its operand.
FEWEST_BYTES = {"links": {"default": {"bandwidth": 1e3, "latency": 0}}}

torch.set_num_threads(1)  # A pool of threads does not survive a fork.


def on_ranks(work: Callable[[], object]) -> None:
    """What one process raises is raised here.

    They are forked, so they need not import or export again. PyTorch forbids that after a backward pass in this one.
    """

    def run(rank: int, folder: str) -> None:
        torch.set_num_threads(1)  # Again, or autograd's threads race to rebuild the pool.
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        patience = datetime.timedelta(seconds=120)
        dist.init_process_group("gloo", f"file://{folder}/store", patience, RANKS, rank)
        try:
            work()
        except pytest.fail.Exception as failure:  # Which is no Exception, and would not be reported.
            raise AssertionError(failure) from failure
        dist.barrier()
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as folder:
        start_processes(run, (folder,), RANKS, start_method="fork")


def mesh_of(plan: Plan) -> DeviceMesh:
    return init_device_mesh("cpu", tuple(plan.mesh.values()), mesh_dim_names=tuple(plan.mesh))


class Traffic:
    """Counts the collectives that reach torch.distributed, and the bytes that this rank receives."""

    def __init__(self) -> None:
        self.counts, self.received = collections.Counter[str](), 0.0

    def _note(self, kind: str, result: Tensor, *rest: Any) -> None:
        group = rest[-1]
        others = group.size() - 1
        self.counts[kind] += 1
        if kind == "AllToAll":
            self.received += result.nbytes - rest[1][group.rank()] * result.itemsize
        else:
            shares = {"AllReduce": 2 / group.size(), "AllGather": 1 / group.size(), "ReduceScatter": 1}
            self.received += result.nbytes * others * shares[kind]

    def watching(self) -> Any:
        def noted(kind: str, function: Any) -> Any:
            def call(*args: Any, **keywords: Any) -> None:
                if not keywords:  # The ranks' comparison of their inputs names its group, and is not in the plan.
                    self._note(kind, *args)
                function(*args, **keywords)

            return call

        return mock.patch.multiple(dist, **{name: noted(kind, getattr(dist, name)) for name, kind in KINDS.items()})

    def check_counts(self, plan: Plan) -> None:
        planned = collections.Counter(plan.collectives)
        planned["AllToAll"] += planned.pop("Exchange", 0)
        assert self.counts == planned, f"made {self.counts}, and planned {planned}"

    def check_bytes(self, plan: Plan) -> None:
        total = torch.tensor(self.received, dtype=torch.float64)
        dist.all_reduce(total)
        assert total.item() / RANKS == pytest.approx(plan.received_bytes), f"{total / RANKS} for {plan.received_bytes}"


def piece_of(whole: Tensor, shard: Shard) -> Tensor:
    for dim, runs in enumerate(shard.indices):
        whole = whole.index_select(dim, torch.tensor([index for run in runs for index in run], dtype=torch.int64))
    return whole


def check_piece(model: ParallelModule, name: str, local: Tensor | None, whole: Tensor | None) -> None:
    """The tolerance follows the tensor's scale, so that a small gradient cannot hide below it."""
    if local is None or whole is None:
        assert local is whole, name
        return
    noise = 2e-5 * whole.detach().abs().max().item() + 1e-8
    wanted = piece_of(whole, model.shard(name))
    torch.testing.assert_close(local, wanted, rtol=1e-4, atol=noise, msg=lambda text: f"{name}: {text}")


def check_gradients(model: ParallelModule, module: nn.Module) -> None:
    pairs = zip(model.named_parameters(), module.named_parameters(), strict=True)
    for (name, local), (same, whole) in pairs:
        assert name == same
        check_piece(model, name, local.grad, whole.grad)


def check_training(
    module: nn.Module, plan: Plan, batches: Sequence[Mapping[str, Tensor]], exact_traffic: bool = True
) -> Traffic:
    """Takes an optimiser's step on each batch with both. The module gives a mapping with a "loss"."""
    model = parallelize(module, plan, mesh_of(plan))
    # With the usual epsilon, Adam makes a full step of the rounding error in a gradient that should be zero.
    optimizers = [torch.optim.AdamW(each.parameters(), 1e-2, eps=1e-3) for each in (model, module)]
    for batch in batches:
        for optimizer in optimizers:
            optimizer.zero_grad()
        with (traffic := Traffic()).watching():
            outputs = model(**batch)
            outputs["loss"].backward()
        wanted = module(**batch)
        wanted["loss"].backward()
        for name in outputs:
            check_piece(model, name, outputs[name], wanted[name])
        check_gradients(model, module)
        if exact_traffic:
            traffic.check_counts(plan)
        for optimizer in optimizers:
            optimizer.step()
    for name, whole in module.state_dict().items():
        check_piece(model, name, model.state_dict()[name], whole)
    return traffic
