"""The options that `shardwright run` takes for programs of either format, and what it prints."""

import argparse
import json
import math
from collections.abc import Callable, Container
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shardwright._arrays import Arrays, read_arrays, write_arrays
from shardwright._errors import Refusal
from shardwright._files import check_writable
from shardwright._running.comparison import Verdict, compare

INTERRUPTED = 130  # An exit status.


def add_common_options(parser: argparse.ArgumentParser) -> None:
    """Every command takes these, though programs need no rules."""
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    for name in ("--rules", "--plugins"):
        parser.add_argument(name, action="append", help=argparse.SUPPRESS)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="as written by plan --emit")
    parser.add_argument("--inputs", type=Path, metavar="IN.npz", help="the whole inputs, by name")
    parser.add_argument("--outputs", type=Path, metavar="OUT.npz", help="write the whole outputs here")
    parser.add_argument("--check", type=Path, metavar="MODEL", help="compare them with this whole model's")
    parser.add_argument("--tolerance", type=float, metavar="X", help="of --check; by default 1e-4 for float32")


def checked_inputs(options: argparse.Namespace, names: Callable[[], Container[str]]) -> Arrays:
    """Reads the inputs, and refuses the other options before any rank starts. `names` gives the programs' inputs."""
    inputs = read_arrays(options.inputs, names()) if options.inputs else {}
    if options.outputs:
        check_writable(options.outputs)
    if options.check and not options.check.is_file():
        raise Refusal(f"{options.check} is not a file")
    if options.tolerance is not None and not (options.check and 0 <= options.tolerance < math.inf):
        raise Refusal(f"--tolerance is {options.tolerance}; it goes with --check, and is a number of at least 0")
    return inputs


def remark(verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    return f" {'matches' if verdict.matches else 'DOES NOT MATCH'} the whole model's: {verdict.detail}"


def report(options: argparse.Namespace, outputs: Arrays, whole: Arrays, profile: Any = None) -> bool:
    """Writes and prints the outputs, and returns whether they match. `whole` is empty without --check."""
    verdicts = {name: compare(outputs[name], want, options.tolerance) for name, want in whole.items()}
    if options.outputs:
        write_arrays(options.outputs, outputs)
    if options.json:
        parts = {
            "outputs": {name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in outputs.items()},
            "check": {name: asdict(verdict) for name, verdict in verdicts.items()} if options.check else None,
            "profile": asdict(profile) if profile else None,
        }
        print(json.dumps({key: value for key, value in parts.items() if value is not None}))
    else:
        for name, array in outputs.items():
            print(f"{name}: {array.dtype}{list(array.shape)}{remark(verdicts.get(name))}")
        if profile:
            print(f"\n{profile}")
    return all(verdict.matches for verdict in verdicts.values())
