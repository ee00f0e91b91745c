"""`shardwright plan`, for a model that is not ONNX."""

import argparse
import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path

from shardwright._arguments import Parser
from shardwright._engine import Engine
from shardwright._errors import Refusal
from shardwright.advice.configs import check_exists, near_miss
from shardwright.advice.steps import TRAINERS, advise

FOR_ONNX = (
    "--mesh --dim --pin --pins --dynamic --carry --seconds --optimizer --frozen --recompute --microbatches --from"
    " -o --output --soc --emit --report --step"
)
NEEDED = {"devices": "the count of devices", "batch": "the rows in a step", "length": "the tokens in a row"}


def parser_for_plan() -> Parser:
    parser = Parser(
        "plan",
        "Find the best recipes for training a Hugging Face language model. No weights are needed.",
        "config.json --devices 64 --batch 256 --length 8192 --cluster h100 --for megatron",
    )
    parser.add_argument("model", help="its name on Hugging Face, its folder or its config.json")
    for name, meaning in NEEDED.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    parser.add_argument("--cluster", help="a cluster file, or the name of a preset; by default a100")
    parser.add_argument("--memory", help="the most that a device may hold, such as 40GiB; by default the cluster's")
    parser.add_argument("--recipe", metavar="KEYS", help="keys that are not searched, such as tp=8,fused=1")
    parser.add_argument(
        "--for", dest="trainer", choices=TRAINERS, help="search what it can run, and print its settings"
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="how many recipes to print; by default 5")
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    parser.add_argument("-v", "--verbose", action="store_true", help="log each stage to standard error")
    for name in ("rules", "plugins"):
        parser.add_argument(f"--{name}", action="append", default=[], metavar="PATH", help=f"{name} of your own")
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)  # It is implied.
    parser.add_argument(*FOR_ONNX.split(), dest="for_onnx", nargs="?", action=Noted, help=argparse.SUPPRESS)
    return parser


class Noted(argparse.Action):
    """Keeps the option's name, in place of its value."""

    def __call__(self, _: object, options: argparse.Namespace, __: object, name: str | None = None) -> None:
        setattr(options, self.dest, name)


def check_options(options: argparse.Namespace) -> None:
    """The fault may be a mistyped path to an ONNX file, so each message says what the model was taken for."""
    check_exists(options.model)
    path = Path(options.model)
    taken = f"'{path}' is taken for a Hugging Face model"
    taken += "" if path.exists() else f", since there is no such file{near_miss(path)}"
    if options.for_onnx:
        raise Refusal(f"{options.for_onnx} applies only to an ONNX file, and {taken}")
    if missing := [f"--{name} ({meaning})" for name, meaning in NEEDED.items() if getattr(options, name) is None]:
        raise Refusal(f"give {' and '.join(missing)}: {taken}")


def main(words: list[str]) -> int:
    options = parser_for_plan().read(words)
    check_options(options)
    log = logging.getLogger("shardwright")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.DEBUG if options.verbose else logging.ERROR)  # The answer has the warnings, as notes.
    advice = advise(
        options.model,
        **{name: getattr(options, name) for name in (*NEEDED, "cluster", "memory", "recipe", "trainer")},
        count=options.top,
        engine=Engine(rules=options.rules, plugins=options.plugins, cluster=options.cluster),
    )
    print(json.dumps(asdict(advice)) if options.json else advice)
    return 0
