"""`shardwright calibrate`"""

import argparse
import contextlib
import json
import sys
from pathlib import Path

from shardwright._errors import Refusal
from shardwright._files import check_writable, written_whole
from shardwright.runtime.command_line import lead, parser_for
from shardwright.runtime.devices import ACCELERATORS, settings_from
from shardwright.runtime.start import job_size, team_of
from shardwright.runtime.team import Json


def yaml_text(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {yaml_text(item)}" for key, item in value.items()) + "}"
    return f"{value:.3e}" if isinstance(value, float) else str(value)


def calibrate(options: argparse.Namespace) -> int:
    settings = settings_from(options.provider, options.threads, dict(options.provider_option))
    ranks = (job_size() or 2) if options.ranks is None else options.ranks
    if ranks < 2:
        raise Refusal(f"a link is measured between at least two ranks, not {ranks}")
    if not 0 <= options.seconds <= 3600:
        raise Refusal(f"--seconds is {options.seconds}; it must be from 0 to 3600")
    if options.output:
        check_writable(options.output)

    with contextlib.ExitStack() as stack:
        team = team_of(ranks)
        stack.callback(team.release)
        found = team.call("calibrate", lambda _: (settings, options.seconds))[0]

    cluster = {"version": 1} | found["cluster"]
    lines = [f"# Measured by `shardwright calibrate` on {ranks} ranks of {settings.provider} at once."]
    lines += [f"# Not measured: {what}." for what in found["unmeasured"]]
    if settings.provider in ACCELERATORS:
        del cluster["device"]["memory"]  # What was found is the host's.
        lines.append("# ONNX Runtime does not tell a device's memory: add it to `device`, as `memory: 80GB`.")
    text = "\n".join([*lines, *(f"{key}: {yaml_text(value)}" for key, value in cluster.items())])
    if options.output:
        with written_whole(options.output) as file:
            file.write(f"{text}\n".encode())
    if options.json:
        print(*lines[1:], sep="\n", file=sys.stderr)
    print(json.dumps(cluster) if options.json else text)
    return 0


def main(words: list[str]) -> int:
    parser = parser_for(
        "calibrate", "Measure arithmetic and links as `run` would meet them, and write a cluster file.", "-o here.yaml"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the cluster file here")
    parser.add_argument("--ranks", type=int, metavar="N", help="by default the launcher's, or else 2")
    parser.add_argument("--seconds", type=float, default=1.0, help="spent on each measurement; by default 1")
    return lead(calibrate, parser, words)
