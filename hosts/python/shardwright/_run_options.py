"""The options that `shardwright run` takes for programs of any format."""

import argparse
from collections.abc import Callable, Container
from pathlib import Path

from shardwright._arrays import Arrays, read_arrays
from shardwright._errors import Refusal
from shardwright._files import check_writable


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="as written by plan --emit")
    parser.add_argument("--inputs", type=Path, metavar="IN.npz", help="the whole inputs, by name")
    parser.add_argument("--outputs", type=Path, metavar="OUT.npz", help="write the whole outputs here")
    parser.add_argument("--check", type=Path, metavar="MODEL", help="compare them with this whole model's")


def checked_inputs(options: argparse.Namespace, names: Callable[[], Container[str]]) -> Arrays:
    """Reads the inputs, and refuses the other files before any rank starts. `names` gives the programs' inputs."""
    inputs = read_arrays(options.inputs, names()) if options.inputs else {}
    if options.outputs:
        check_writable(options.outputs)
    if options.check and not options.check.is_file():
        raise Refusal(f"{options.check} is not a file")
    return inputs
