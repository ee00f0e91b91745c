"""A rank's program as frozen dataclasses. docs/rank-programs.md describes its JSON, which only this module reads.

{"op": "AllGather", "over": "tp", "group": [0, 1], "axis": 1, "operands": [2], "results": [3]} becomes
Instruction(AllGather(over="tp", group=(0, 1), axis=1), operands=(2,), results=(3,)).
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from shardwright._native import Json

ValueId = int | None  # A position in `RankProgram.values`, or None for an absent operand or result.


@dataclass(frozen=True)
class Operation:
    """What an instruction does. A subclass's fields are the keys that its `op` has in the JSON."""


@dataclass(frozen=True)
class Paired:
    """The kernel itself communicates. Member i of the group holds piece i of each block of the paired factor."""

    by: str
    group: tuple[int, ...]
    blocks: int


@dataclass(frozen=True)
class Invoke(Operation):
    """Calls a node of the graph on local tensors. None in `replaced` removes that attribute."""

    node: int
    replaced: Mapping[str, Json]
    paired: Paired | None = None

    @property
    def random_shard(self) -> int | None:
        """Set for a split call that draws random numbers, and equal on the ranks that hold the same shard."""
        return self.replaced.get("random_shard")

    def attributes(self, original: Mapping[str, Json]) -> dict[str, Json]:
        """Those to pass to the kernel, given the node's own."""
        merged = {**original, **self.replaced}
        return {name: value for name, value in merged.items() if value is not None and name != "random_shard"}


@dataclass(frozen=True)
class Stored(Operation):
    tensor: str
    indices: tuple[tuple[tuple[int, int], ...], ...]  # For each dimension, the half-open ranges that the rank holds.


@dataclass(frozen=True)
class Constant(Operation):
    elements: tuple[Any, ...]


@dataclass(frozen=True)
class Iota(Operation):
    start: int


@dataclass(frozen=True)
class Slice(Operation):
    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Concat(Operation):
    axis: int


@dataclass(frozen=True)
class Reshape(Operation):
    pass


@dataclass(frozen=True)
class Broadcast(Operation):
    pass


@dataclass(frozen=True)
class Cast(Operation):
    pass


@dataclass(frozen=True)
class Transpose(Operation):
    permutation: tuple[int, ...]


@dataclass(frozen=True)
class Elementwise(Operation):
    function: str


@dataclass(frozen=True)
class Reduce(Operation):
    reduce: str
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Gather(Operation):
    axis: int
    along: bool


@dataclass(frozen=True)
class Extent(Operation):
    axis: int


@dataclass(frozen=True)
class Require(Operation):
    message: str


@dataclass(frozen=True)
class Collective(Operation):
    """Has one operand and one result. `group` lists the ranks that take part, this one included, in order."""

    over: str
    group: tuple[int, ...]


@dataclass(frozen=True)
class AllReduce(Collective):
    reduce: str


@dataclass(frozen=True)
class ReduceScatter(Collective):
    reduce: str
    axis: int
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class AllGather(Collective):
    axis: int


@dataclass(frozen=True)
class AllToAll(Collective):
    split_axis: int
    sizes: tuple[int, ...]
    concat_axis: int


@dataclass(frozen=True)
class Exchange(Collective):
    send: tuple[int, ...]
    receive: tuple[int, ...]


OPERATIONS: dict[str, type[Operation]] = {
    "invoke": Invoke,
    "stored": Stored,
    "constant": Constant,
    "iota": Iota,
    "slice": Slice,
    "concat": Concat,
    "reshape": Reshape,
    "broadcast": Broadcast,
    "cast": Cast,
    "transpose": Transpose,
    "elementwise": Elementwise,
    "reduce": Reduce,
    "gather": Gather,
    "extent": Extent,
    "require": Require,
    "AllReduce": AllReduce,
    "ReduceScatter": ReduceScatter,
    "AllGather": AllGather,
    "AllToAll": AllToAll,
    "Exchange": Exchange,
}


@dataclass(frozen=True)
class Value:
    """A local tensor. An extent of -1 is known only at run time. With a `name` it is that tensor of the graph."""

    dtype: str
    shape: tuple[int, ...]
    name: str | None = None


@dataclass(frozen=True)
class Instruction:
    """Only a plan for training sets the last three fields."""

    operation: Operation
    operands: tuple[ValueId, ...]
    results: tuple[ValueId, ...]
    step: int | None = None  # The load, reshard or node that it is a part of, numbered alike on every rank.
    backward: bool = False  # Whether the backward pass runs this collective's transpose.
    remade_for: int | None = None  # The step whose backward pass runs it again, so that its result need not be saved.


@dataclass(frozen=True)
class RankProgram:
    """Instructions are in order of execution, and each operand is an input or the result of an earlier one."""

    rank: int
    inputs: tuple[ValueId, ...]
    outputs: tuple[ValueId, ...]
    values: tuple[Value, ...]
    instructions: tuple[Instruction, ...]

    def value(self, id: ValueId) -> Value:
        """Of an operand or result that is present. Only those of an `Invoke` can be absent."""
        assert id is not None
        return self.values[id]


def as_tuples(value: Json) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def decode_instruction(entry: Json) -> Instruction:
    kind = OPERATIONS[entry["op"]]
    arguments = {field.name: as_tuples(entry[field.name]) for field in fields(kind) if field.name != "paired"}
    if paired := entry.get("paired"):
        arguments["paired"] = Paired(paired["by"], tuple(paired["group"]), paired["blocks"])
    return Instruction(
        operation=kind(**arguments),
        operands=tuple(entry["operands"]),
        results=tuple(entry["results"]),
        step=entry.get("step"),
        backward=entry.get("backward", False),
        remade_for=entry.get("remade_for"),
    )


def decode_program(program: Json) -> RankProgram:
    """From what `Plan.program` returns, or either half of what `Plan.update` does."""
    return RankProgram(
        rank=program["rank"],
        inputs=tuple(program["inputs"]),
        outputs=tuple(program["outputs"]),
        values=tuple(Value(each["dtype"], tuple(each["shape"]), each.get("name")) for each in program["values"]),
        instructions=tuple(map(decode_instruction, program["instructions"])),
    )
