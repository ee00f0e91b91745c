"""`shardwright calibrate`"""

import argparse
import contextlib

from shardwright._calibration import add_options, check_options, report
from shardwright._errors import Refusal
from shardwright.runtime.command_line import lead, parser_for
from shardwright.runtime.devices import ACCELERATORS, settings_from
from shardwright.runtime.start import job_size, team_of


def calibrate(options: argparse.Namespace) -> int:
    settings = settings_from(options.provider, options.threads, dict(options.provider_option))
    ranks = (job_size() or 2) if options.ranks is None else options.ranks
    if ranks < 2:
        raise Refusal(f"a link is measured between at least two ranks, not {ranks}")
    check_options(options)

    with contextlib.ExitStack() as stack:
        team = team_of(ranks)
        stack.callback(team.release)
        found = team.call("calibrate", lambda _: (settings, options.seconds))[0]

    notes = [f"Not measured: {what}" for what in found["unmeasured"]]
    if settings.provider in ACCELERATORS:
        del found["cluster"]["device"]["memory"]  # What was found is the host's.
        notes.append("ONNX Runtime does not tell a device's memory: add it to `device`, as `memory: 80GB`")
    report(found["cluster"], f"on {ranks} ranks of {settings.provider} at once", notes, options)
    return 0


def main(words: list[str]) -> int:
    parser = parser_for(
        "calibrate", "Measure arithmetic and links as `run` would meet them, and write a cluster file.", "-o here.yaml"
    )
    add_options(parser)
    parser.add_argument("--ranks", type=int, metavar="N", help="by default the launcher's, or else 2")
    return lead(calibrate, parser, words)
