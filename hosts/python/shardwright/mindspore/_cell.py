"""Planning a cell, by way of its export."""

import importlib
import pathlib
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

from shardwright import _plan
from shardwright._native import Mesh

# As `expressible`, it keeps a plan to what `shard()` can say: equal blocks, and one call of each kernel.
FOR_SHARD = {"boundary": ["parts"], "inside": ["parts"]}


def plan(cell: Any, example_inputs: Sequence[Any], mesh: Mesh | None = None, **options: Any) -> _plan.Plan:
    """Splits a `Cell`, as called on those tensors or arrays. The options are those of `shardwright.plan`.

    The plan's `emit` writes MindIR, with the weights as they are now.
    """
    mindspore = importlib.import_module("mindspore")
    inputs = [each if isinstance(each, mindspore.Tensor) else mindspore.Tensor(each) for each in example_inputs]
    folder = tempfile.TemporaryDirectory(prefix="shardwright-")
    try:
        mindspore.export(cell, *inputs, file_name=f"{folder.name}/{type(cell).__name__}", file_format="MINDIR")
        [model] = pathlib.Path(folder.name).glob("*.mindir")  # A large one gets another name, and data files.
        made = _plan.plan(model, mesh, **options)
    except BaseException:
        folder.cleanup()
        raise
    weakref.finalize(made, folder.cleanup)
    return made
