"""A plan's program, with the moves that join it to the tensors that the user holds. Every rank has the same steps."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch

from shardwright import _rank_program as ir
from shardwright._aten import name_of, value_named
from shardwright._engine import query
from shardwright._native import Json
from shardwright._plan import Plan
from shardwright.torch._distribute.layouts import addends_layout, shard_of

MOVES = ("transfer", "start")
BUCKET_BYTES = 25 << 20  # As the engine's, and DDP's.
LEAST_BUCKETS = 8


class Value(NamedTuple):
    tensor: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    layout: str
    content: str = "tensor"

    @property
    def bytes(self) -> int:
        """Of the whole tensor."""
        return math.prod(self.shape) * self.dtype.itemsize


class Step(NamedTuple):
    """As in docs/rank-programs.md. `part` is a position in `StepProgram.parts`."""

    action: str
    operands: Sequence[int | None]
    results: Sequence[int | None]
    part: int | None = None
    node: int | None = None
    bucket: int | None = None
    purpose: str = "activation"
    is_last_only: bool = False  # It runs for the last microbatch alone.


@dataclasses.dataclass
class StepProgram:
    """The tables go from a tensor's name to a value in the user's layout."""

    mesh: Mapping[str, int]
    rank: int
    values: list[Value] = dataclasses.field(default_factory=list)
    parts: list[ir.RankProgram] = dataclasses.field(default_factory=list)
    stored: dict[str, int] = dataclasses.field(default_factory=dict)
    inputs: dict[str, int] = dataclasses.field(default_factory=dict)
    outputs: dict[str, int] = dataclasses.field(default_factory=dict)
    seeds: dict[str, int] = dataclasses.field(default_factory=dict)  # The outputs' gradients.
    gradients: dict[str, int] = dataclasses.field(default_factory=dict)
    returned: dict[str, int] = dataclasses.field(default_factory=dict)  # The gradients of what a stage receives.
    accumulators: list[int] = dataclasses.field(default_factory=list)
    publish: list[list[Step]] = dataclasses.field(default_factory=list)  # Buckets of moves to the stored layouts.
    forward: list[Step] = dataclasses.field(default_factory=list)
    backward: list[Step] = dataclasses.field(default_factory=list)

    def local_shape(self, id: int) -> tuple[int, ...]:
        return shard_of(self.values[id].layout, self.values[id].shape, self.mesh, self.rank).shape


class Builder:
    """`layouts` has the user's layout of each input, output and stored tensor. Others cross stages as they lie."""

    def __init__(self, mesh: Mapping[str, int], rank: int, layouts: Mapping[str, str]) -> None:
        self.program, self._layouts = StepProgram(mesh, rank), layouts
        self._moves: dict[tuple[tuple[int, ...], str, str, torch.dtype], int] = {}
        self._buckets = itertools.count(-1, -1)  # The engine's count up.

    def add(self, value: Value) -> int:
        self.program.values.append(value)
        return len(self.program.values) - 1

    def users_value(self, id: int) -> int:
        """That value itself, if it is laid out as the user holds the tensor."""
        value = self.program.values[id]
        wanted = value._replace(layout=self._layouts.get(value.tensor, value.layout))
        return id if wanted == value else self.add(wanted)

    def move(self, source: int, target: int) -> int:
        program, (_, shape, dtype, start, _) = self.program, self.program.values[source]
        key = shape, start, program.values[target].layout, dtype
        if key not in self._moves:
            self._moves[key] = len(program.parts)
            program.parts.append(reshard_program(program.values[source], key[2], program.mesh, program.rank))
        return self._moves[key]

    def bucket(self, pairs: Iterable[tuple[int, int]], purpose: str = "activation") -> list[Step]:
        number = next(self._buckets)
        return [
            Step("start", [source], [target], self.move(source, target), bucket=number, purpose=purpose)
            for source, target in pairs
            if source != target
        ]

    def take(self, table: dict[str, int], ids: Iterable[int], purpose: str = "activation") -> list[Step]:
        """The steps that make those values from the user's, which are entered in the table."""
        pairs = [(self.users_value(id), id) for id in ids]
        table.update((self.program.values[id].tensor, given) for given, id in pairs)
        return self.bucket(pairs, purpose)

    def give(self, table: dict[str, int], ids: Iterable[int], purpose: str = "activation") -> list[Step]:
        pairs = [(id, self.users_value(id)) for id in ids]
        table.update((self.program.values[id].tensor, given) for id, given in pairs)
        return self.bucket(pairs, purpose)


def reshard_program(value: Value, layout: str, mesh: Mapping[str, int], rank: int) -> ir.RankProgram:
    request = {"shape": value.shape, "dtype": name_of(value.dtype), "from": value.layout, "to": layout}
    return ir.decode_program(query(reshard=request | {"mesh": mesh, "rank": rank})["program"])


def inference_program(plan: Plan, rank: int, layouts: Mapping[str, str]) -> StepProgram:
    """The rank's whole program is one step, which takes the stored tensors as operands."""
    builder, whole = Builder(plan.mesh, rank, layouts), ir.decode_program(plan.program(rank))
    program = builder.program

    def value(name: str) -> int:
        each = plan.tensors[name]
        return builder.add(Value(name, each.shape, value_named(each.dtype), each.layout))

    loads = {
        each.operation.tensor: each.results[0] for each in whole.instructions if isinstance(each.operation, ir.Stored)
    }
    rest = tuple(each for each in whole.instructions if not isinstance(each.operation, ir.Stored))
    names = [name for name, each in plan.tensors.items() if each.role in ("parameter", "constant")]
    program.parts.append(dataclasses.replace(whole, inputs=(*whole.inputs, *map(loads.get, names)), instructions=rest))
    inputs, stored = [value(name) for name in plan.summary["inputs"]], [value(name) for name in names]
    outputs = [value(name) for name in plan.summary["outputs"]]
    program.publish = [builder.take(program.stored, stored)]
    program.forward = builder.take(program.inputs, inputs)
    program.forward.append(Step("forward", inputs + stored, outputs, part=0))
    program.forward += builder.give(program.outputs, outputs)
    return program


def decode_step(entry: Json, part: int | None) -> Step:
    keys = {name: entry[name] for name in ("node", "bucket", "purpose") if name in entry}
    is_last_only = entry["phase"] == "last_microbatch"
    return Step(entry["action"], entry["operands"], entry["results"], part, is_last_only=is_last_only, **keys)


def publish_buckets(loads: Sequence[int], values: Sequence[Value], steps: Sequence[Step]) -> list[list[int]]:
    """The stored tensors, in the order of their first use. A bucket is held twice as it arrives, so none is large."""
    uses = dict.fromkeys(id for each in steps for id in each.operands) | dict.fromkeys(loads)
    places = {id: at for at, id in enumerate(uses)}
    limit, room = min(BUCKET_BYTES, sum(values[id].bytes for id in loads) // LEAST_BUCKETS), 0
    buckets: list[list[int]] = []
    for id in sorted(loads, key=places.__getitem__):
        if room <= 0:
            buckets.append([])
            room = limit
        buckets[-1].append(id)
        room -= values[id].bytes
    return buckets


def with_halos_transposed(builder: Builder) -> StepProgram:
    """No program takes a gradient back over a halo. So the move that made it is differentiated as a node is.

    Its action is "halo", and its node's number is negative.
    """
    program = builder.program
    forwards = {each.node: each for each in program.forward if each.action == "forward"}
    moves = {each.results[0]: at for at, each in enumerate(program.forward) if each.action in MOVES}
    read: dict[int | None, int | None] = {}  # For an operand's gradient, the operand.
    steps, program.backward = program.backward, []
    for step in steps:
        if step.action == "backward":
            read.update(zip(step.results, forwards[step.node].operands, strict=True))
        if step.action not in MOVES or step.part is not None:
            program.backward.append(step)
            continue
        at = moves[read[step.operands[0]]]
        halo = program.forward[at] = program.forward[at]._replace(action="halo", node=-1 - at)
        assert halo.part is not None and halo.operands[0] is not None and step.results[0] is not None
        source, part = program.values[halo.operands[0]], program.parts[halo.part]
        instructions = tuple(dataclasses.replace(each, backward=True) for each in part.instructions)
        program.parts[halo.part] = dataclasses.replace(part, instructions=instructions)
        addends = builder.add(source._replace(layout=addends_layout(source.layout, program.mesh), content="gradient"))
        program.backward.append(Step("backward", [step.operands[0], None, None, None], [addends], node=halo.node))
        program.backward.append(step._replace(operands=[addends], part=builder.move(addends, step.results[0])))
    return program


def training_program(plan: Plan, rank: int, layouts: Mapping[str, str]) -> StepProgram:
    """The user's optimiser makes the updates, so new weights are published at the start of the next step."""
    builder, whole, parts = Builder(plan.mesh, rank, layouts), plan.step(), plan.step_parts(rank)
    program = builder.program
    program.parts += map(ir.decode_program, parts["programs"])
    values = program.values
    for each in whole["values"]:
        builder.add(
            Value(each["tensor"], tuple(each["shape"]), value_named(each["dtype"]), each["layout"], each["content"])
        )
    phases: dict[str, list[Step]] = {"setup": [], "microbatch": [], "update": []}
    for entry, part in zip(whole["steps"], parts["parts"], strict=True):
        phases[entry["phase"].removeprefix("last_")].append(decode_step(entry, part))
    setup, steps, updates = phases.values()

    def loaded(among: Sequence[Step], content: str) -> list[int]:
        ids = [id for each in among if each.action == "load" and each.part is None for id in each.results]
        return [id for id in ids if id is not None and values[id].content == content]

    program.accumulators = loaded(setup, "gradient")
    stored = publish_buckets(loaded(setup, "tensor"), values, steps)
    program.publish = [builder.take(program.stored, each) for each in stored]
    turn = next((at for at, each in enumerate(steps) if each.action == "load" and each.operands), len(steps))
    # Some reductions are put off until the updates.
    late = [
        each._replace(is_last_only=True) for each in updates if each.action != "update" and each.purpose == "reduce"
    ]
    work = [each for each in [*setup, *steps[:turn]] if each.action != "load" or each.part is not None]
    taken = [id for each in steps[turn:] if each.action == "load" for id in each.operands if id is not None]
    outputs, returned = ([id for id in taken if values[id].content == each] for each in ("tensor", "gradient"))
    read = {id for each in steps for id in each.operands}
    program.forward = (
        builder.take(program.inputs, filter(read.__contains__, loaded(steps, "tensor")))
        + work
        + builder.give(program.outputs, outputs)
    )
    program.backward = builder.take(program.seeds, loaded(steps, "gradient"))
    program.backward += [each for each in steps[turn:] if each.action != "load"]
    program.backward += builder.give(program.returned, returned) + late
    reduced = [id for each in updates if each.action == "update" for id in each.operands[:1] if id is not None]
    program.backward += [
        each._replace(is_last_only=True) for each in builder.give(program.gradients, reduced, "reduce")
    ]
    return with_halos_transposed(builder)
