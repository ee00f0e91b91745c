"""The strategy checkpoint, in its JSON form.

`parallel_layout_item` has each weight's layout. A dimension that several axes cut is written as one axis if they are
neighbours, and otherwise as several dimensions. It is read as a pin, on any mesh of the same devices whose axes the
device matrix fits. `parallel_strategy_item` has the counts of each node that reads a weight, and is not read. Nor are
`opt_weight_shard_size` and `opt_weight_shard_step`, which are written as 0. A `field` other than 0, or a
`param_split_shape`, is refused.
"""

import json
import math
import os
import pathlib
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

from shardwright._errors import Refusal
from shardwright._files import written_whole
from shardwright._layouts import Axis
from shardwright._native import Json, Path
from shardwright._plan import Plan
from shardwright.mindspore._layouts import Blocks, blocks_of, digits, names_within


def write_checkpoint(plan: Plan, path: Path, *, keep: Literal["layouts", "strategies"] = "layouts") -> None:
    """Writes the layouts of the plan's weights, and the strategies of their readers, as a strategy checkpoint.

    MindSpore's compiler derives a weight's slices from its reader's strategy, and its checkpoint tools from its layout.
    Where the plan stores a weight otherwise, `keep` says which of the two stays: either the strategy is left out, or
    the layout becomes the one that follows from it. A warning names those weights.
    """
    target = pathlib.Path(path)
    if target.suffix != ".json":
        raise Refusal(f"{target} must end in .json, or MindSpore takes it for protobuf")
    if keep not in ("layouts", "strategies"):
        raise Refusal(f"keep is 'layouts' or 'strategies', not {keep!r}")
    readers = [(node, items_read(node, plan.mesh)) for node in plan.nodes if "strategy" in node]
    items = layouts_read(readers) if keep == "strategies" else {}
    weights = [each for each in plan.tensors.values() if each.role == "parameter" and each.name not in items]
    items |= {each.name: item_of(each.name, each.layout, each.shape, plan.mesh) for each in weights}

    strategies: dict[str, Json] = {}
    dropped: set[str] = set()
    for node, read in readers:
        if differing := {name for name, item in read.items() if item != items[name]}:
            dropped |= differing
        elif read:
            name = f"{node['op'].partition('.')[2]}_{next(iter(read))}"
            strategies.setdefault(name, {"stage": 0, "parallel_strategy": node["strategy"]})
    text = json.dumps({"current_stage": 1, "parallel_strategy_item": strategies, "parallel_layout_item": items})
    with written_whole(target) as file:
        file.write(f"{text}\n".encode())

    if dropped:
        warnings.warn(
            f"no strategy gives MindSpore the plan's slices of {', '.join(sorted(dropped))}, so their readers' are "
            "left out. For a file to compile with, pass keep='strategies'",
            stacklevel=2,
        )
    elif changed := [name for name, item in items.items() if not is_stored_as(plan, name, item)]:
        warnings.warn(f"MindSpore will store {', '.join(changed)} otherwise than the plan does", stacklevel=2)


def read_pins(path: Path, mesh: Mapping[str, int], shapes: Mapping[str, Sequence[int]] | None = None) -> dict[str, str]:
    """The weights' layouts in a strategy checkpoint, as pins on `mesh`.

    The file writes a dimension that several axes cut as several dimensions. `shapes`, by weight, joins them again.
    """
    try:
        items = json.loads(pathlib.Path(path).read_bytes())["parallel_layout_item"].items()
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Refusal(f"{os.fspath(path)} is no strategy checkpoint in JSON, with a parallel_layout_item") from error
    pins = {}
    for key, item in items:
        name = re.sub(r"^\d+-", "", key)  # A merged file puts the pipeline stage first.
        try:
            pins[name] = pin_of(item, mesh, (shapes or {}).get(name))
        except Refusal as refusal:
            raise Refusal(f"{os.fspath(path)}: {key}: {refusal}") from None
    return pins


def item_of(name: str, layout: str, shape: Sequence[int], mesh: Mapping[str, int]) -> Json:
    try:
        return layout_item(blocks_of(layout, shape, mesh), shape, math.prod(mesh.values()))
    except Refusal as refusal:
        raise Refusal(f"{name}: {refusal}. Pin it to another") from None


def is_stored_as(plan: Plan, name: str, item: Json) -> bool:
    weight = plan.tensors[name]
    try:
        return bool(item_of(name, weight.layout, weight.shape, plan.mesh) == item)
    except Refusal:
        return False


def items_read(node: Json, mesh: Mapping[str, int]) -> dict[str, Json]:
    """For each weight that a node reads, the layout that follows from the node's strategy."""
    items, devices = {}, math.prod(mesh.values())
    for index, each in enumerate(node["inputs"]):
        if not each or each["role"] != "parameter":
            continue
        blocks: Blocks
        if dealt := node.get("by_strategy"):
            matrix = dealt["device_matrix"][::-1]
            axes = [Axis("", size, math.prod(matrix[:at])) for at, size in enumerate(matrix)]
            blocks = tuple((axes[at],) if at >= 0 and matrix[at] > 1 else () for at in dealt["tensor_maps"][index])
        else:  # Not an operator of MindSpore's, so the plan's own order of ranks is all that is known.
            blocks = blocks_of(each["layout"], each["shape"], mesh, settled=True)
        items[each["name"]] = layout_item(blocks, each["shape"], devices)
    return items


def layouts_read(readers: Sequence[tuple[Json, dict[str, Json]]]) -> dict[str, Json]:
    items: dict[str, Json] = {}
    for node, read in readers:
        for name, item in read.items():
            if items.setdefault(name, item) != item:
                raise Refusal(f"{node['op']} reads {name} in other slices than an earlier node, and MindSpore has one")
    return items


def joined(axes: Sequence[Axis]) -> list[Axis]:
    """Axes that are neighbours in the rank as well as in the dimension act as one."""
    result: list[Axis] = []
    for axis in axes:
        follows = result and result[-1].stride == axis.stride * axis.size
        result.append(axis._replace(size=result.pop().size * axis.size) if follows else axis)
    return result


def layout_item(blocks: Blocks, whole: Sequence[int], devices: int) -> Json:
    dims = [joined(axes) for axes in blocks]
    matrix = digits({"": devices}, [(axis.stride, axis.size) for axes in dims for axis in axes])
    strides = [digit.stride for digit in reversed(matrix)]
    shape, tensor_map = [], []
    for extent, axes in zip(whole, dims, strict=True):
        outer = [axis.size for axis in axes[:-1]]
        shape += [*outer, extent // math.prod(outer)]
        tensor_map += [strides.index(axis.stride) for axis in axes] or [-1]
    item = {"dev_matrix": [digit.size for digit in matrix], "tensor_map": tensor_map, "tensor_shape": shape}
    return item | {"field": 0, "opt_weight_shard_step": 0, "opt_weight_shard_size": 0}


def numbers(item: Json, key: str, least: int) -> list[int]:
    value = item.get(key) if isinstance(item, dict) else None
    if not isinstance(value, list) or not all(type(each) is int and each >= least for each in value):
        raise Refusal(f"{key} must be a list of whole numbers from {least} up")
    return value


def pin_of(item: Json, mesh: Mapping[str, int], shape: Sequence[int] | None) -> str:
    matrix, tensor_map = numbers(item, "dev_matrix", 1), numbers(item, "tensor_map", -1)
    written = numbers(item, "tensor_shape", 0)
    if item.get("field") or item.get("param_split_shape"):
        raise Refusal("no layout says a split by field or by hand")
    if math.prod(matrix) != math.prod(mesh.values()):
        raise Refusal(f"the device matrix {matrix} is not of the {math.prod(mesh.values())} devices of the mesh")
    if len(tensor_map) != len(written) or max(tensor_map, default=-1) >= len(matrix):
        raise Refusal(f"the tensor map {tensor_map} does not fit the shape {written} and the device matrix {matrix}")
    parts = [(1, 1) if at < 0 else (math.prod(matrix[len(matrix) - at :]), matrix[-1 - at]) for at in tensor_map]
    known = digits(mesh, parts)
    dims = []
    for run in runs_making(written, written if shape is None else shape):
        terms: list[str] = []
        for index in run:
            stride, size = parts[index]
            if written[index] % size != 0:
                raise Refusal(f"{size} blocks do not divide dimension {index} of {written}")
            terms += names_within(known, stride, size) + [str(written[index] // size)] * (written[index] > size)
        while terms and terms[-1].isdigit():  # What a rank holds after the last cut goes without saying.
            terms.pop()
        dims.append("*".join(terms) or "_")
    return f"[{', '.join(dims)}]"


def runs_making(written: Sequence[int], shape: Sequence[int]) -> list[range]:
    """For each dimension of `shape`, the written dimensions whose product it is."""
    runs, end = [], 0
    for extent in shape:
        start, end = end, end + 1
        while end < len(written) and math.prod(written[start:end]) < extent:
            end += 1
        runs.append(range(start, end))
    products = [math.prod(written[run.start : run.stop]) for run in runs]
    if end > len(written) or products != list(shape) or math.prod(written[end:]) != 1:
        raise Refusal(f"the file's shape {list(written)} is not the weight's, {list(shape)}")
    return runs
