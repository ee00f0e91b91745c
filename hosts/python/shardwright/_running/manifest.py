"""The manifest of a folder of programs."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from shardwright._errors import Refusal

FORMAT, VERSIONS = "shardwright.programs", (1, 2, 3)


@dataclass(frozen=True)
class Port:
    """An input or output of the whole model. An extent is a number, a symbol, or -1 if the data decides it."""

    shape: tuple[int | str, ...]
    layout: str


@dataclass(frozen=True)
class Estimate:
    """What the planner expects a call to take. The collectives are in the programs' order."""

    compute_seconds: float
    collectives: list[tuple[str, float]]  # The operator, and its seconds.


@dataclass(frozen=True)
class Stage:
    """Consecutive ranks that run a part of the model. A plan without a pipeline is one stage."""

    ranks: range
    inputs: list[str]  # Those of the whole model that it takes.
    outputs: list[str]
    estimate: Estimate | None
    receives: dict[str, int] = field(default_factory=dict)  # The stage from which each tensor comes.
    sends: dict[str, list[int]] = field(default_factory=dict)


class Route(NamedTuple):
    """The ranks from which one rank receives, and the tensors that it sends to each of some others."""

    receives: list[int]
    sends: dict[int, list[str]]


@dataclass(frozen=True)
class Manifest:
    """Has a program for each rank of each stage. `mesh` is one stage's, and no carried pair leaves its stage.

    The order of `inputs` and `outputs` means nothing, since a tool may have sorted the file's keys.
    """

    mesh: dict[str, int]
    programs: list[Path]
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    carry: dict[str, str]  # From an output to the input that it feeds at the next call.
    stages: list[Stage]

    @property
    def width(self) -> int:
        """The ranks of one stage."""
        return math.prod(self.mesh.values())

    def stage_of(self, rank: int) -> Stage:
        return self.stages[rank // self.width]

    def carry_of(self, rank: int) -> dict[str, str]:
        return {output: fed for output, fed in self.carry.items() if output in self.stage_of(rank).outputs}

    def route_of(self, rank: int) -> Route:
        stage, place = self.stage_of(rank), rank % self.width
        sends: dict[int, list[str]] = {}
        for name, targets in stage.sends.items():
            for target in targets:
                sends.setdefault(self.stages[target].ranks[place], []).append(name)
        return Route([self.stages[source].ranks[place] for source in sorted(set(stage.receives.values()))], sends)


def mesh_in(content: dict[str, Any]) -> dict[str, int]:
    """In the order of `axes`, since a tool may have sorted the keys. The first release did not write that."""
    sizes = content["mesh"]
    axes = content.get("axes", sizes)
    if sorted(axes) != sorted(sizes):
        raise ValueError(f"the axes {axes} are not those of the mesh {sizes}")
    return {axis: sizes[axis] for axis in axes}


def ports_from(entries: dict[str, Any]) -> dict[str, Port]:
    return {name: Port(tuple(entry["shape"]), entry["layout"]) for name, entry in entries.items()}


def estimate_in(entry: dict[str, Any]) -> Estimate | None:
    if (estimate := entry.get("estimate")) is None:
        return None
    collectives = [(each["op"], float(each["seconds"])) for each in estimate["collectives"]]
    return Estimate(float(estimate["compute_seconds"]), collectives)


def ports_on(ranks: range, entries: dict[str, Any]) -> list[str]:
    counts = {name: sum(rank in entry["ranks"] for rank in ranks) for name, entry in entries.items()}
    for name, count in counts.items():
        if count not in (0, len(ranks)):
            raise ValueError(f"'{name}' is on only some of the ranks {list(ranks)}, which are one stage")
    return [name for name, count in counts.items() if count]


def stage_from(entry: dict[str, Any], ranks: range, content: dict[str, Any]) -> Stage:
    if entry["ranks"] != list(ranks):
        raise ValueError(f"a stage has the ranks {entry['ranks']}, where the mesh gives it {list(ranks)}")
    return Stage(
        ranks,
        ports_on(ranks, content["inputs"]),
        ports_on(ranks, content["outputs"]),
        estimate_in(entry),
        receives={each["tensor"]: each["from"] for each in entry["receives"]},
        sends={each["tensor"]: list(each["to"]) for each in entry["sends"]},
    )


def has_stages(content: dict[str, Any]) -> bool:
    return bool(content["version"] == 2 or (content["version"] > 2 and "stages" in content))


def stages_from(content: dict[str, Any]) -> list[Stage]:
    width = math.prod(content["mesh"].values())
    if not has_stages(content):
        return [Stage(range(width), list(content["inputs"]), list(content["outputs"]), estimate_in(content))]
    entries = enumerate(content["stages"])
    return [stage_from(entry, range(index * width, (index + 1) * width), content) for index, entry in entries]


def check_transfers(stages: list[Stage]) -> None:
    """Any of these faults would leave a rank waiting for ever."""
    sent = [
        (name, at, to) for at, stage in enumerate(stages) for name, targets in stage.sends.items() for to in targets
    ]
    received = [(name, source, at) for at, stage in enumerate(stages) for name, source in stage.receives.items()]
    for name, source, target in (*sent, *received):
        if not sent.count((name, source, target)) == received.count((name, source, target)) == 1:
            raise ValueError(f"stages {source} and {target} disagree on whether '{name}' passes between them")
        if source >= target:
            raise ValueError(f"'{name}' goes from stage {source} to stage {target}, which is not a later one")


def check_ports(manifest: Manifest) -> None:
    for name in manifest.outputs:
        if (count := sum(name in stage.outputs for stage in manifest.stages)) != 1:
            raise ValueError(f"the output '{name}' comes from {count} stages")
    for output, fed in manifest.carry.items():
        if output not in manifest.outputs or fed not in manifest.inputs:
            raise ValueError(f"it carries '{output}' to '{fed}', which are not an output and an input")
        if any(fed in stage.inputs and output not in stage.outputs for stage in manifest.stages):
            raise ValueError(f"it carries '{output}' to '{fed}', which another stage takes")


def manifest_from(content: dict[str, Any], folder: Path) -> Manifest:
    if content["format"] != FORMAT:
        raise ValueError(f"its format is {content['format']!r}")
    if content["version"] not in VERSIONS:
        raise ValueError(f"it is of version {content['version']}, and this release reads up to version {VERSIONS[-1]}")
    manifest = Manifest(
        mesh=mesh_in(content),
        programs=[folder / name for name in content["programs"]],
        inputs=ports_from(content["inputs"]),
        outputs=ports_from(content["outputs"]),
        carry=content.get("carry", {}),
        stages=stages_from(content),
    )
    if len(manifest.programs) != len(manifest.stages) * manifest.width:
        each = f" in each of {len(manifest.stages)} stages" if has_stages(content) else ""
        raise ValueError(f"it lists {len(manifest.programs)} programs for the mesh {manifest.mesh}{each}")
    check_transfers(manifest.stages)
    check_ports(manifest)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / "manifest.json"
    if not path.is_file():
        raise Refusal(f"{folder} has no manifest.json; `shardwright plan --emit` writes a folder of programs")
    try:
        return manifest_from(json.loads(path.read_bytes()), folder.resolve())
    except KeyError as error:
        raise Refusal(f"{path} cannot be used: it lacks the key {error}") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise Refusal(f"{path} cannot be used: {error}") from error
