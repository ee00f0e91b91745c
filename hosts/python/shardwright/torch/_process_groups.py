"""The ranks of a device mesh, and the process groups that their programs need."""

import contextlib
import datetime
import hashlib
import os
import time
import weakref
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from shardwright import _rank_program as ir
from shardwright._errors import Refusal
from shardwright.torch._collectives import Collective, Group, as_bytes

DESCRIPTION = "shardwright"  # Of the process groups that are made here, by which later models find and share them.
MOST_WAIT_SECONDS = 24 * 3600  # For other ranks' files.
ALIVE: "weakref.WeakSet[ProcessGroups]" = weakref.WeakSet()
MESHES = weakref.WeakKeyDictionary[Any, dict[Hashable, DeviceMesh]]()  # For each job's default group.


def digest(value: Any) -> int:
    """Of how it prints. It fits an int64, and unlike `hash` is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=7).digest(), "little")


def collective_of(operation: ir.Operation) -> ir.Collective | None:
    """A paired call communicates by itself, and needs only the group."""
    if isinstance(operation, ir.Invoke) and operation.paired:
        return ir.Collective("", operation.paired.group)
    return operation if isinstance(operation, ir.Collective) else None


def collectives_in(programs: Sequence[ir.RankProgram]) -> list[tuple[ir.Collective, tuple[int, ...]]]:
    """Each with the shape of its operand."""
    return [
        (collective, program.value(each.operands[0]).shape)
        for program in programs
        for each in program.instructions
        if (collective := collective_of(each.operation))
    ]


def contributed_lengths(collective: ir.Collective, shape: Sequence[int]) -> Sequence[int]:
    """For each member, the length that this rank adds to its result. Zeros if no member needs to be told."""
    match collective:
        case ir.AllToAll() if collective.split_axis == collective.concat_axis:
            return collective.sizes
        case ir.AllToAll(concat_axis=axis) | ir.AllGather(axis=axis):
            return [shape[axis]] * len(collective.group)
    return [0] * len(collective.group)


def bind(collective: ir.Collective, group: Group, receive: Sequence[int]) -> Collective:
    """`receive` has the length that each member contributes to this rank's result."""
    match collective:
        case ir.AllReduce(reduce=reduce):
            return Collective("AllReduce", group, reduce)
        case ir.ReduceScatter(reduce=reduce, axis=axis, sizes=sizes):
            return Collective("ReduceScatter", group, reduce, split_axis=axis, send=sizes)
        case ir.AllGather(axis=axis):
            return Collective("AllGather", group, concat_axis=axis, receive=receive)
        case ir.AllToAll(split_axis=split_axis, sizes=sizes, concat_axis=axis):
            return Collective("AllToAll", group, split_axis=split_axis, send=sizes, concat_axis=axis, receive=receive)
        case ir.Exchange():
            return Collective("Exchange", group, send=collective.send, receive=collective.receive)
    return Collective("Paired", group)


def backend_for(device: str, group: dist.ProcessGroup | None = None) -> str | None:
    """A group may have one for each type of device. Where there is a GPU, PyTorch gives a CPU mesh such a group."""
    return dist.BackendConfig(dist.get_backend(group)).get_device_backend_map().get(device)


def timeout_of(mesh: DeviceMesh) -> datetime.timedelta:
    group: Any = mesh.get_all_groups()[-1]
    timeout: datetime.timedelta = group._get_backend(torch.device(mesh.device_type)).options._timeout
    return timeout


def reshaped(mesh: DeviceMesh, axes: Mapping[str, int]) -> DeviceMesh:
    """Its groups cannot be freed, since DTensors outlive their model. So models of one shape share them."""
    known = MESHES.setdefault(dist.group.WORLD, {})
    key = mesh.device_type, tuple(mesh.mesh.flatten().tolist()), tuple(axes.items())
    if key not in known:
        known[key] = DeviceMesh(mesh.device_type, mesh.mesh.view(*axes.values()), mesh_dim_names=(*axes,))
        for group in known[key].get_all_groups():
            dist.distributed_c10d._set_pg_timeout(timeout_of(mesh), group)
    return known[key]


def made_here() -> list[Any]:
    """In the order of their making, which is the same on every rank."""
    return [each for each in dist.distributed_c10d._world.pg_map if each.group_desc == DESCRIPTION]


def destroy_all_but(names: Collection[str]) -> None:
    """Every rank calls it at once. A finaliser could not, since each rank collects its garbage at another time."""
    for each in made_here():
        if each.group_name not in names:
            dist.destroy_process_group(each)


@contextlib.contextmanager
def making_patient_threads() -> Iterator[None]:
    """Threads that start meanwhile do not take the core from a running one when they wake.

    Gloo's socket thread wakes while a sender holds its lock, and spins for it. If it has put that sender off the
    core, a time slice is lost, so that with a core to a rank an all-reduce takes over half as long again.
    """
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # A sandbox may forbid it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            stack.callback(os.sched_setscheduler, 0, *before)
        yield


class ProcessGroups:
    """The process groups that a rank's programs need, and collectives over the whole mesh.

    Ranks are numbered as in the plan: by position in the flattened mesh. Creating a process group involves the whole
    job, so every process constructs one of these at the same time, each for its own mesh. Those groups that no
    living one needs are destroyed then.
    """

    def __init__(self, mesh: DeviceMesh, programs: Sequence[ir.RankProgram]) -> None:
        self.mesh = mesh
        self.device = torch.device(mesh.device_type)
        if self.device.type != "cpu":
            self.device = torch.device(mesh.device_type, torch.get_device_module(self.device).current_device())
        self.global_ranks: list[int] = mesh.mesh.flatten().tolist()  # The job's number for each.
        self.size, self.rank = len(self.global_ranks), self.global_ranks.index(dist.get_rank())

        backend, timeout = backend_for(mesh.device_type, mesh.get_all_groups()[-1]), timeout_of(mesh)
        existing: list[Any] = [each for each in made_here() if dist.get_backend(each) == backend]
        if backend != "gloo":  # Gloo's groups cost little, and those made here have patient threads.
            if backend_for(mesh.device_type) == backend:
                existing.append(dist.group.WORLD)
            existing += mesh.get_all_groups()
        found = {frozenset(dist.get_process_group_ranks(each)): each for each in existing}
        needed = set(map(self._key, [range(self.size), *(each.group for each, _ in collectives_in(programs))]))
        self._handles = {ranks: found[ranks] for ranks in needed & found.keys()}
        ALIVE.add(self)
        names = {handle.group_name for each in ALIVE for handle in each._handles.values()}
        by_rank: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(by_rank, (needed - found.keys(), names))
        lacking, in_use = (set[Any]().union(*each) for each in zip(*by_rank, strict=True))
        destroy_all_but(in_use)
        for ranks in sorted(map(sorted, lacking)):
            with making_patient_threads() if backend == "gloo" else contextlib.nullcontext():
                handle = dist.new_group(ranks, timeout, backend, group_desc=DESCRIPTION)
            if frozenset(ranks) in needed:
                self._handles[frozenset(ranks)] = handle
        self.all_ranks, self._backend = self._group(range(self.size)), backend

    def __deepcopy__(self, memo: Any) -> "ProcessGroups":
        return self

    def _key(self, members: Sequence[int]) -> frozenset[int]:
        return frozenset(self.global_ranks[member] for member in members)

    def _group(self, members: Sequence[int]) -> Group:
        handle = self._handles[self._key(members)]
        places = {self.global_ranks[member]: place for place, member in enumerate(members)}
        return Group(
            handle, tuple(map(places.__getitem__, dist.get_process_group_ranks(handle))), members.index(self.rank)
        )

    def all_gather_object(self, value: Any) -> list[Any]:
        """Every rank's Python value."""
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, self.all_ranks.handle)
        return [value for _, value in sorted(zip(self.all_ranks.members, values, strict=True))]

    def all_agree(self, value: Any) -> bool:
        """Whether it prints alike on every rank."""
        return len(set(self.all_gather_object(digest(value)))) == 1

    def all_gather_short(self, own: torch.Tensor) -> torch.Tensor:
        """Every rank's vector as a row, in the process group's order. Gloo's all-to-all takes one trip, and no ring."""
        everyone, handle = own.new_empty(self.size, len(own)), self.all_ranks.handle
        if self._backend == "gloo":
            dist.all_to_all_single(everyone, own.repeat(self.size, 1), group=handle)
        else:
            dist.all_gather(list(everyone.unbind()), own, handle)
        return everyone

    def all_gather_ints(self, numbers: Sequence[int]) -> list[list[int]]:
        """Every rank's numbers, of which each has as many. It takes one small collective."""
        everyone = self.all_gather_short(torch.tensor(numbers, dtype=torch.int64, device=self.device))
        return [each for _, each in sorted(zip(self.all_ranks.members, everyone.tolist(), strict=True))]

    def broadcast(self, tensor: torch.Tensor, source: int = 0) -> torch.Tensor:
        """The contents that the rank `source` has, on this rank's device."""
        result = torch.empty(tensor.shape, dtype=tensor.dtype, device=self.device)
        if self.rank == source:
            result.copy_(tensor)
        dist.broadcast(as_bytes(result), self.global_ranks[source], self.all_ranks.handle)
        return result

    def _wait_for_all(self) -> None:
        """A barrier in the job's store. In a collective, waiting for a slow rank would run into the group's timeout."""
        store, start = self.all_ranks.handle.get_group_store(), time.monotonic()
        everyone = -(-store.add("shardwright/arrivals", 1) // self.size) * self.size
        while store.add("shardwright/arrivals", 0) < everyone:
            if (waited := time.monotonic() - start) > MOST_WAIT_SECONDS:
                raise TimeoutError("another rank has not finished reading or writing after a day")
            time.sleep(min(0.001 + waited / 8, 1))

    @contextlib.contextmanager
    def raising_on_all_ranks(self) -> Iterator[None]:
        """For work on one rank that may be slow or fail, such as on files: then all raise, and none is left waiting."""
        try:
            yield
        except Exception as error:
            self._wait_for_all()
            self.all_gather_object(str(error))
            raise
        self._wait_for_all()
        for rank, message in enumerate(self.all_gather_object(None)):
            if message is not None:
                raise Refusal(f"on rank {rank}: {message}")

    def connect(self, programs: Sequence[ir.RankProgram]) -> Iterator[Collective]:
        """The programs' collectives, in order. A program gives only this rank's lengths, so the ranks exchange them."""
        found = collectives_in(programs)
        by_rank = self.all_gather_object([contributed_lengths(*each) for each in found])
        groups = {members: self._group(members) for members in {each.group for each, _ in found}}
        for index, (each, _) in enumerate(found):
            group = groups[each.group]
            yield bind(each, group, [by_rank[member][index][group.own] for member in each.group])
