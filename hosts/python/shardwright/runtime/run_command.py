"""`shardwright run`"""

import argparse
import sys
from pathlib import Path

from shardwright._running.command import add_run_options, checked_inputs, report
from shardwright._running.manifest import read_manifest
from shardwright.runtime.check import QUANTISED, quantises_activations, whole_outputs
from shardwright.runtime.command_line import lead, parser_for
from shardwright.runtime.devices import FULL_PRECISION, provider_named
from shardwright.runtime.session import Session


def run(options: argparse.Namespace) -> int:
    inputs = checked_inputs(options, lambda: read_manifest(options.folder).inputs)
    provider = provider_named(options.provider)
    chosen = (FULL_PRECISION.get(provider, {}) if options.check else {}) | dict(options.provider_option)
    with Session(
        options.folder, provider=provider, provider_options=chosen, threads=options.threads, kernels=options.kernels
    ) as session:
        inputs = session._whole(inputs)  # As the whole model takes them too.
        profile = session.profile(inputs) if options.profile else None
        outputs = session.run(inputs, session.outputs)
    whole = whole_outputs(options.check, inputs, outputs, tuple(options.kernels)) if options.check else {}
    if report(options, outputs, whole, profile):
        return 0
    if quantises_activations(options.check):
        print(f"note: {QUANTISED}", file=sys.stderr)
    return 1


def main(words: list[str]) -> int:
    parser = parser_for(
        "run",
        "Run emitted programs, one process a rank: on this machine, or under mpirun or srun.",
        "programs --inputs in.npz --outputs out.npz --check model.onnx",
    )
    add_run_options(parser)
    parser.add_argument("--profile", action="store_true", help="print predicted beside measured times")
    parser.add_argument("--kernels", type=Path, action="append", default=[], metavar="LIB", help="custom operators")
    return lead(run, parser, words)
