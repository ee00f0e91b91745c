"""`shardwright run`, for a folder of MindIR programs. It needs MindSpore, and neither ONNX Runtime nor MPI."""

import argparse
import importlib.util
import re
import signal
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from shardwright._arguments import Parser
from shardwright._arrays import Array, Arrays
from shardwright._errors import Refusal
from shardwright._running.command import INTERRUPTED, add_common_options, add_run_options, checked_inputs, report
from shardwright._running.manifest import Manifest, read_manifest
from shardwright._running.ports import PortSharding, check_shapes
from shardwright.mindspore._launch import run_ranks


def pieces_of(inputs: Arrays, manifest: Manifest) -> list[Arrays]:
    """By a rank's place in its stage."""
    if missing := [name for name in manifest.inputs if name not in inputs]:
        raise Refusal(f"the input '{missing[0]}' is missing; the model takes {', '.join(manifest.inputs)}")
    check_shapes(inputs, manifest.inputs)
    shardings = {name: PortSharding(port, manifest.mesh, manifest.width) for name, port in manifest.inputs.items()}
    return [{name: each.piece(inputs[name], at) for name, each in shardings.items()} for at in range(manifest.width)]


def joined(pieces: Sequence[Arrays], manifest: Manifest) -> Arrays:
    """The whole outputs."""
    shardings = {name: PortSharding(port, manifest.mesh, manifest.width) for name, port in manifest.outputs.items()}
    return {
        name: each.join({at: own[name] for at, own in enumerate(pieces) if each.is_source(at)})
        for name, each in shardings.items()
    }


def run_stages(manifest: Manifest, inputs: Arrays) -> Arrays:
    """They run one after another, each as a job of its own."""
    held = pieces_of(inputs, manifest)
    for stage in manifest.stages:
        programs = [manifest.programs[rank] for rank in stage.ranks]
        for own, made in zip(held, run_ranks(programs, held, stage.ranks[0]), strict=True):
            own |= made
    return joined(held, manifest)


def named_results(results: Any, names: Collection[str]) -> Arrays:
    """What a cell returned, by the programs' names for it: `output`, or `output_0`, `output_1` and so on."""

    def flattened(value: Any) -> list[Array]:
        return [x for each in value for x in flattened(each)] if isinstance(value, tuple | list) else [value.asnumpy()]

    arrays = flattened(results)
    if len(arrays) != len(names):
        raise ValueError(f"it has {len(arrays)} outputs, and they have {len(names)}")
    in_order = sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    return dict(zip(in_order, arrays, strict=True))


def whole_outputs(model: Path, inputs: Arrays, names: Collection[str]) -> Arrays:
    import mindspore

    from shardwright.mindspore._program import input_names

    mindspore.set_device("CPU")
    try:
        cell, taken = mindspore.nn.GraphCell(mindspore.load(str(model))), input_names(model)
        if set(taken) != inputs.keys():
            raise ValueError(f"it takes {', '.join(taken)}, and they take {', '.join(inputs)}")
        return named_results(cell(*(mindspore.Tensor(inputs[name]) for name in taken)), names)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Refusal(f"{model} does not run as the whole of these programs: {error}") from error


def run(options: argparse.Namespace) -> int:
    manifest = read_manifest(options.folder)
    if importlib.util.find_spec("mindspore") is None:
        raise ModuleNotFoundError(name="mindspore")
    inputs = checked_inputs(options, lambda: manifest.inputs)
    outputs = run_stages(manifest, inputs)
    whole = whole_outputs(options.check, inputs, outputs) if options.check else {}
    return 0 if report(options, outputs, whole) else 1


def main(words: list[str]) -> int:
    parser = Parser(
        "run",
        "Run emitted MindIR programs on this machine's CPU, one process a rank, under msrun.",
        "programs --inputs in.npz --outputs out.npz --check model.mindir",
    )
    add_run_options(parser)
    add_common_options(parser)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the ranks are ended too.
    try:
        return run(parser.read(words))
    except KeyboardInterrupt:
        return INTERRUPTED
