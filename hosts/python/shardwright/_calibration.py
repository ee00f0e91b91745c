"""What the two forms of `shardwright calibrate` share: through ONNX Runtime, and through PyTorch."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shardwright._errors import Refusal
from shardwright._files import check_writable, written_whole
from shardwright._native import Json


def beyond(seconds: float, overhead: float) -> float:
    """On a busy machine the two may be close, and their difference mere noise."""
    return max(seconds - overhead, seconds / 2)


class Traffic(NamedTuple):
    """What a kernel takes besides its arithmetic."""

    latency: float
    bandwidth: float

    def arithmetic(self, seconds: float, touched_bytes: int) -> float:
        return beyond(seconds, self.latency + touched_bytes / self.bandwidth)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the cluster file here")
    parser.add_argument("--seconds", type=float, default=1.0, help="spent on each measurement; by default 1")
    parser.add_argument("--torch", metavar="DEVICE", help="measure only this device, such as cuda, with PyTorch")


def check_options(options: argparse.Namespace) -> None:
    if not 0 <= options.seconds <= 3600:
        raise Refusal(f"--seconds is {options.seconds}; it must be from 0 to 3600")
    if options.output:
        check_writable(options.output)


def yaml_text(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {yaml_text(item)}" for key, item in value.items()) + "}"
    return f"{value:.3e}" if isinstance(value, float) else str(value)


def report(figures: dict[str, Json], how: str, notes: Sequence[str], options: argparse.Namespace) -> None:
    """Writes the cluster file and prints it. JSON has no comments, so there the notes go to standard error."""
    cluster = {"version": 1} | figures
    lines = [f"# {each}." for each in (f"Measured by `shardwright calibrate` {how}", *notes)]
    text = "\n".join([*lines, *(f"{key}: {yaml_text(value)}" for key, value in cluster.items())])
    if options.output:
        with written_whole(options.output) as file:
            file.write(f"{text}\n".encode())
    if options.json:
        print(*lines[1:], sep="\n", file=sys.stderr)
    print(json.dumps(cluster) if options.json else text)
