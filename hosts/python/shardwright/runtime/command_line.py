"""What `run` and `calibrate` share."""

import argparse
import sys
from collections.abc import Callable

from shardwright._arguments import Parser
from shardwright._running.command import INTERRUPTED, add_common_options
from shardwright.runtime.start import join_job
from shardwright.runtime.team import FAILED, RankFailure


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return name, value


def parser_for(command: str, description: str, example: str) -> Parser:
    parser = Parser(command, description, example)
    parser.add_argument(
        "--provider", default="cpu", metavar="NAME", help="ONNX Runtime's, such as cuda; by default cpu"
    )
    parser.add_argument(
        "--provider-option", type=setting, action="append", default=[], metavar="NAME=VALUE", help="such as use_tf32=0"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="of each rank; by default its share of the cores")
    add_common_options(parser)
    return parser


def lead(command: Callable[[argparse.Namespace], int], parser: Parser, words: list[str]) -> int:
    """In a job, the command runs on rank 0 alone, so that it reads, writes and refuses once."""
    try:
        join_job()
        return command(parser.read(words))
    except RankFailure as failure:
        print(f"error: {failure}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
