"""`shardwright run`, for a folder of MindIR programs. It needs MindSpore, and neither ONNX Runtime nor MPI."""

import argparse
import importlib
import importlib.util
import json
import math
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shardwright._arguments import Parser
from shardwright._arrays import Arrays, write_arrays
from shardwright._errors import Refusal
from shardwright._layouts import Shard, mesh_in, shard
from shardwright._native import Json
from shardwright._run_options import add_run_options, checked_inputs
from shardwright.mindspore._collectives import REDUCTIONS, Array
from shardwright.mindspore._launch import run_ranks

VERSIONS = (1, 2)
TOLERANCE = 1e-4
INTERRUPTED = 130


def positions(own: Shard) -> tuple[Array, ...]:
    return np.ix_(*(np.array([index for run in runs for index in run], np.intp) for runs in own.indices))


def pieces_of(name: str, whole: Array, port: Json, mesh: Mapping[str, int]) -> list[Array]:
    if list(whole.shape) != port["shape"]:
        raise Refusal(f"the input '{name}' has the shape {list(whole.shape)}, and the model takes {port['shape']}")
    pieces = []
    for rank in range(math.prod(mesh.values())):
        own = shard(port["layout"], whole.shape, mesh, rank)
        piece = np.asarray(whole[positions(own)])
        identity = {"sum": 0, "prod": 1}.get(own.reduce)  # The others give the same if all ranks hold the value.
        pieces.append(piece if rank == own.pending[0] or identity is None else np.full_like(piece, identity))
    return pieces


def whole_of(pieces: Sequence[Array], port: Json, mesh: Mapping[str, int]) -> Array:
    whole = np.empty(port["shape"], pieces[0].dtype)
    for rank in range(len(pieces)):
        own = shard(port["layout"], whole.shape, mesh, rank)
        terms = [pieces[member] for member in own.pending]
        whole[positions(own)] = REDUCTIONS[own.reduce].reduce(terms, dtype=whole.dtype) if len(terms) > 1 else terms[0]
    return whole


def run_folder(folder: Path, manifest: Json, inputs: Arrays) -> Arrays:
    """Pipeline stages run one after another, each as a job of its own."""
    mesh = mesh_in(manifest)
    width = math.prod(mesh.values())
    held: list[Arrays] = [{} for _ in range(width)]  # By a rank's place in its stage.
    for name, port in manifest["inputs"].items():
        if name not in inputs:
            raise Refusal(f"the input '{name}' is missing; the model takes {', '.join(manifest['inputs'])}")
        for own, piece in zip(held, pieces_of(name, inputs[name], port, mesh), strict=True):
            own[name] = piece
    programs = [folder.resolve() / name for name in manifest["programs"]]
    for first in range(0, len(programs), width):
        for own, made in zip(held, run_ranks(programs[first : first + width], held, first), strict=True):
            own |= made
    return {name: whole_of([own[name] for own in held], port, mesh) for name, port in manifest["outputs"].items()}


def flattened(results: object) -> list[Array]:
    if isinstance(results, tuple | list):
        return [array for each in results for array in flattened(each)]
    return [results.asnumpy()]  # type: ignore[attr-defined]


def whole_outputs(model: Path, inputs: Sequence[Array]) -> list[Array]:
    mindspore = importlib.import_module("mindspore")
    mindspore.set_device("CPU")
    try:
        return flattened(mindspore.nn.GraphCell(mindspore.load(str(model)))(*map(mindspore.Tensor, inputs)))
    except (RuntimeError, TypeError, ValueError) as error:
        raise Refusal(f"{model} does not run as the whole of these programs: {error}") from error


def matches(got: Array, want: Array) -> bool:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind not in "fc":
        return bool(np.array_equal(got, want))
    tolerance = max(TOLERANCE, 10 * float(np.finfo(want.dtype).eps))
    ordinary = np.abs(want[np.abs(want) < np.finfo(want.dtype).max / 4])
    scale = float(ordinary.mean(dtype=np.float64)) if ordinary.size else 0.0
    return bool(np.allclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True))


def run(options: argparse.Namespace) -> int:
    manifest = json.loads((options.folder / "manifest.json").read_bytes())
    if manifest.get("version") not in VERSIONS or not {"mesh", "inputs", "outputs"} <= manifest.keys():
        raise Refusal(f"{options.folder}/manifest.json is not a manifest of version {VERSIONS[-1]} or earlier")
    if importlib.util.find_spec("mindspore") is None:
        raise ModuleNotFoundError(name="mindspore")
    inputs = checked_inputs(options, lambda: manifest["inputs"])

    outputs = run_folder(options.folder, manifest, inputs)
    verdicts = {}
    if options.check:
        whole = whole_outputs(options.check, [inputs[name] for name in manifest["inputs"]])
        if len(whole) != len(outputs):
            raise Refusal(f"{options.check} has {len(whole)} outputs, and the programs {len(outputs)}")
        verdicts = {name: matches(array, want) for (name, array), want in zip(outputs.items(), whole, strict=True)}
    if options.outputs:
        write_arrays(options.outputs, outputs)

    if options.json:
        report = {"outputs": {name: {"shape": each.shape, "dtype": each.dtype.name} for name, each in outputs.items()}}
        print(
            json.dumps(
                report | ({"check": {name: {"matches": each} for name, each in verdicts.items()}} if verdicts else {})
            )
        )
    else:
        remarks = {None: "", True: " matches the whole model's", False: " DOES NOT MATCH the whole model's"}
        for name, array in outputs.items():
            print(f"{name}: {array.dtype}{list(array.shape)}{remarks[verdicts.get(name)]}")
    return 0 if all(verdicts.values()) else 1


def main(words: list[str]) -> int:
    parser = Parser(
        "run",
        "Run emitted MindIR programs on this machine's CPU, one process a rank, under msrun.",
        "programs --inputs in.npz --outputs out.npz --check model.mindir",
    )
    add_run_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    for name in ("--rules", "--plugins"):  # Every command takes them, though programs need no rules.
        parser.add_argument(name, action="append", help=argparse.SUPPRESS)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the ranks are ended too.
    try:
        return run(parser.read(words))
    except KeyboardInterrupt:
        return INTERRUPTED
