"""`shardwright run`"""

import argparse
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path

from shardwright._arrays import write_arrays
from shardwright._errors import Refusal
from shardwright._run_options import add_run_options, checked_inputs
from shardwright.runtime.check import QUANTISED, Verdict, compare, quantises_activations, whole_outputs
from shardwright.runtime.command_line import lead, parser_for
from shardwright.runtime.devices import FULL_PRECISION, provider_named
from shardwright.runtime.manifest import read_manifest
from shardwright.runtime.session import Session


def run(options: argparse.Namespace) -> int:
    inputs = checked_inputs(options, lambda: read_manifest(options.folder).inputs)
    if options.tolerance is not None and not (options.check and 0 <= options.tolerance < math.inf):
        raise Refusal(f"--tolerance is {options.tolerance}; it goes with --check, and is a number of at least 0")

    provider = provider_named(options.provider)
    chosen = (FULL_PRECISION.get(provider, {}) if options.check else {}) | dict(options.provider_option)
    with Session(
        options.folder, provider=provider, provider_options=chosen, threads=options.threads, kernels=options.kernels
    ) as session:
        inputs = session._whole(inputs)  # As the whole model takes them too.
        profile = session.profile(inputs) if options.profile else None
        outputs = session.run(inputs, session.outputs)
    verdicts: dict[str, Verdict] = {}
    if options.check:
        whole = whole_outputs(options.check, inputs, outputs, tuple(options.kernels))
        verdicts = {name: compare(array, whole[name], options.tolerance) for name, array in outputs.items()}
    if options.outputs:
        write_arrays(options.outputs, outputs)

    if options.json:
        report = {
            "outputs": {name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in outputs.items()},
            "check": {name: asdict(verdict) for name, verdict in verdicts.items()} if options.check else None,
            "profile": asdict(profile) if profile else None,
        }
        print(json.dumps({key: value for key, value in report.items() if value is not None}))
    else:
        for name, array in outputs.items():
            print(f"{name}: {array.dtype}{list(array.shape)}{remark(verdicts.get(name))}")
        if profile:
            print(f"\n{profile}")
    if all(verdict.matches for verdict in verdicts.values()):
        return 0
    if quantises_activations(options.check):
        print(f"note: {QUANTISED}", file=sys.stderr)
    return 1


def remark(verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    return f" {'matches' if verdict.matches else 'DOES NOT MATCH'} the whole model's: {verdict.detail}"


def main(words: list[str]) -> int:
    parser = parser_for(
        "run",
        "Run emitted programs, one process a rank: on this machine, or under mpirun or srun.",
        "programs --inputs in.npz --outputs out.npz --check model.onnx",
    )
    add_run_options(parser)
    parser.add_argument("--tolerance", type=float, metavar="X", help="of --check; by default 1e-4 for float32")
    parser.add_argument("--profile", action="store_true", help="print predicted beside measured times")
    parser.add_argument("--kernels", type=Path, action="append", default=[], metavar="LIB", help="custom operators")
    return lead(run, parser, words)
