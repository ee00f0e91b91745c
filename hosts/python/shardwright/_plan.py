"""Making a plan, and reading it."""

import functools
import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from shardwright._engine import Cluster, Engine, default_engine, query
from shardwright._errors import Refusal
from shardwright._graph import Graph
from shardwright._layouts import Shard, shard
from shardwright._native import Json, Mesh, Path, decode, encode, encode_path, listed, native
from shardwright._recipes import GivenRecipe, Recipe

MOST_DISPLAYED = 500


class Tensor(NamedTuple):
    """`local_shape` is that of rank 0, whose shard is the largest. Only a trained weight has a `state_layout`."""

    name: str
    role: Literal["input", "parameter", "constant", "computed"]
    dtype: str
    shape: tuple[int, ...]
    layout: str
    local_shape: tuple[int, ...]
    state_layout: str | None = None


class Update(NamedTuple):
    """Two programs, each of one input and one output.

    `gradient` sums a rank's gradient with those of the weight's other copies, and leaves it in the `state_layout`.
    `weight` takes the updated weight from there to its `layout`.
    """

    gradient: Json
    weight: Json


class Plan:
    """How a model is split. `summary` is what `shardwright plan --json` prints, and times in it are estimates."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.summary: dict[str, Json] = decode(handle.summary())
        self.mesh: dict[str, int] = self.summary["mesh"]
        self.seconds: float = self.summary["seconds"]
        self.peak_bytes: int = self.summary["peak_bytes"]
        self.received_bytes: float = self.summary["received_bytes"]
        self.collectives: dict[str, int] = self.summary["collectives"]
        self.without_rule: list[str] = self.summary["without_rule"]
        self.recipe: Recipe | None = self.summary.get("recipe")

    @functools.cached_property
    def tensors(self) -> dict[str, Tensor]:
        """Those that the programs hold, by name: not one that no output needs, nor a constant that only rules read."""
        return {
            each["name"]: Tensor(**each | {key: tuple(each[key]) for key in ("shape", "local_shape")})
            for each in decode(self._handle.tensors())
        }

    @functools.cached_property
    def nodes(self) -> list[Json]:
        """Those that run, in order, each with the layouts in which it reads its `inputs` and makes its `outputs`."""
        return list(decode(self._handle.nodes()))

    def shard(self, name: str, rank: int) -> Shard:
        """What `rank` holds of that tensor."""
        tensor = self.tensors[name]
        return shard(tensor.layout, tensor.shape, self.mesh, rank)

    def program(self, rank: int) -> Json:
        """What `rank` runs, in the form of docs/rank-programs.md."""
        return decode(self._handle.program(rank))

    def update(self, weight: str, rank: int) -> Update:
        """What `rank` runs before and after the optimiser's step for a trained weight."""
        return Update(**decode(self._handle.update(weight, rank)))

    def step(self) -> Json:
        """The program of a whole training step, the same for every rank, in the form of docs/rank-programs.md."""
        return decode(self._handle.step())

    def step_parts(self, rank: int) -> Json:
        """What `rank` runs for each call and reshard of that program, as docs/rank-programs.md describes."""
        return decode(self._handle.step_parts(rank))

    def stage(self, stage: int) -> "Plan":
        """One of `summary["pipeline"]["stages"]` as a plan of its own, on the ranks of one stage."""
        return Plan(native().Plan(self._handle, stage))

    def step_text(self) -> str:
        """That program for people, one step a line."""
        return str(self._handle.step_text())

    def save(self, path: Path) -> None:
        """Writes a plan file, for `load_plan`, for `pins`, or for the command line."""
        self._handle.save(encode_path(path))

    def explain(self, name: str = "") -> list[Json]:
        """Why it has each collective, as docs/explaining.md describes. `name` is a tensor's, a module's or a glob."""
        return list(decode(self._handle.explain(name))["collectives"])

    def report(self, path: Path) -> None:
        """Writes one HTML page about the plan."""
        self._handle.report(encode_path(path))

    def emit(self, folder: Path) -> None:
        """Writes a model for each rank, and their manifest. The plan must be of an ONNX or a MindIR file."""
        self._handle.emit(encode_path(folder))

    def __repr__(self) -> str:
        mesh = ",".join(f"{axis}={size}" for axis, size in self.mesh.items())
        return f"<shardwright.Plan on {mesh}: {self.seconds:.3g} s, {self.peak_bytes:,} bytes, {self.collectives}>"

    def __str__(self) -> str:
        return str(self._handle.text()).rstrip()

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: object) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

        weights = [each for each in self.tensors.values() if each.role == "parameter"]
        rows = [row("td", each.name, list(each.shape), each.layout, list(each.local_shape)) for each in weights]
        label = f"{len(rows)} weights" + (f"; the first {MOST_DISPLAYED}" if len(rows) > MOST_DISPLAYED else "")
        table = row("th", "Weight", "Shape", "Layout", "On rank 0") + "".join(rows[:MOST_DISPLAYED])
        details = f"<details><summary>{label}</summary><table>{table}</table></details>" if rows else ""
        return f"<pre>{html.escape(str(self))}</pre>{details}"


def planned(model: Graph | Path, request: Mapping[str, Json], engine: Engine | None) -> Plan:
    graph = model._handle if isinstance(model, Graph) else native().Graph(encode_path(model))
    return Plan(native().Plan((engine or default_engine())._handle, graph, encode(request)))


def lengths_from(
    dims: Mapping[str, int] | None, dynamic: str | Iterable[str] | Mapping[str, int | tuple[int, int]] | None
) -> dict[str, Any]:
    if not isinstance(dynamic, Mapping):
        return {"dims": dims, "dynamic": None if dynamic is None else listed(dynamic)}
    typical, longest = dict(dims or {}), {}
    for name, lengths in dynamic.items():
        usual, longest[name] = lengths if isinstance(lengths, Sequence) else (lengths, lengths)
        if typical.setdefault(name, usual) != usual:
            raise Refusal(f"dims and dynamic give '{name}' two values")
    longer = {name: length for name, length in longest.items() if length != typical[name]}
    return {"dims": typical, "dynamic": list(dynamic), "longest": longer}


def plan(
    model: Graph | Path,
    mesh: Mesh | None = None,
    *,
    devices: int | None = None,
    recipe: GivenRecipe | None = None,
    pins: Mapping[str, str] | Path | None = None,
    dims: Mapping[str, int] | None = None,
    dynamic: str | Iterable[str] | Mapping[str, int | tuple[int, int]] | None = None,
    carry: Mapping[str, str] | None = None,
    cluster: Cluster | None = None,
    memory: int | str | None = None,
    train: bool = False,
    optimizer: Literal["adam", "sgd"] | None = None,
    frozen: str | Iterable[str] | None = None,
    recompute: bool | Literal["none", "attention", "selective", "full", "search"] | None = None,
    microbatches: int | Literal["search"] | None = None,
    whole_step: bool | None = None,
    execution: Mapping[str, bool] | None = None,
    even: bool = False,
    expressible: Mapping[str, Sequence[str]] | None = None,
    seconds: float | None = None,
    stages: Mapping[str, Sequence[int]] | Literal["search"] | None = None,
    choices: Mapping[str, Sequence[int | str]] | None = None,
    paired: bool = False,
    bodies: bool | None = None,
    engine: Engine | None = None,
) -> Plan:
    """Splits a graph, or a model file, over a mesh such as {"dp": 2, "tp": 4}, or over the best mesh of `devices`.

    The keywords are the options of `shardwright plan`. `pins` maps names or globs to layouts, or is a file of pins or a
    plan file. `cluster` is a preset's name, a file, or a mapping in a file's form. `even` forbids uneven splits, and
    `expressible` lists what else the host can express at the "boundary" and "inside", as docs/c-api.md describes.
    `dynamic` names dimensions, or maps each to its typical length or to that and its longest, as {"past": (64, 4096)}.
    `carry` maps outputs to the inputs that they feed, as {"present*": "past*"} does.

    `recipe`, such as {"dp": 8, "zero": 3} or its text, takes the place of `mesh`. With `whole_step` the backward pass
    is planned too, as `Plan.step` gives it; otherwise the host is taken to differentiate `Plan.program`. A recipe
    implies it. `recompute` and `microbatches` are by default searched with a recipe, and otherwise none and 1.
    `execution` says what the host of a whole step can do, in the keys of docs/c-api.md.

    `stages="search"` lets a search for `devices` take pipeline stages, a split sequence and split experts, as one for a
    recipe does. Beside a recipe with `pp`, `stages` may instead give for each weight the stages that may read it.
    `choices` lists, for keys of a recipe, the only values that are searched. `paired` says that the host runs paired
    strategies, which a recipe or a whole step implies. `bodies` says whether to plan inside branches and loops, which
    by default is done for a graph and not for a file.
    """
    training = {
        "optimizer": optimizer,
        "frozen": None if frozen is None else listed(frozen),
        "recompute": recompute,
        "microbatches": microbatches,
        "whole_step": whole_step,
        "execution": execution,
    }
    for name, value in training.items():
        if value is not None and not train:
            raise Refusal(f"{name} needs train=True")
    request = {
        "mesh": mesh,
        "devices": devices,
        "recipe": recipe,
        "pins": pins if isinstance(pins, Mapping) else None,
        "pin_files": None if pins is None or isinstance(pins, Mapping) else listed(pins),
        **lengths_from(dims, dynamic),
        "carry": carry,
        "cluster": cluster,
        "memory": memory,
        "training": training if train else None,
        "even": even,
        "expressible": expressible,
        "seconds": seconds,
        "stages": stages,
        "choices": choices,
        "paired": paired,
        "bodies": bodies,
    }
    return planned(model, request, engine)


def schedule(name: str, ranks: int, virtual_stages: int, microbatches: int) -> list[list[tuple[int, int, str]]]:
    """For each pipeline rank, its turns in order: a stage, a microbatch, and "forward", "backward" or "weights"."""
    request = {"name": name, "ranks": ranks, "virtual_stages": virtual_stages, "microbatches": microbatches}
    return [[(stage, each, phase) for stage, each, phase in turns] for turns in query(schedule=request)["ranks"]]


def load_plan(path: Path, model: Graph | Path, *, engine: Engine | None = None) -> Plan:
    """Takes up a plan file that was made for this model, with no search."""
    return planned(model, {"from": path}, engine)
