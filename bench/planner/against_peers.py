"""Times whole `plan` and `solve` commands, each beside its peer in the same run. docs/performance.md has the method.

The models, the contest's instances and the peers' scripts are not part of this project, so their folder is an argument.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[2] / "build/bin/shardwright"
REPEATS = 5
OPERATIONS_IN_A_LAYER = 97  # Of the transformer that Shardy is given.


@dataclass(frozen=True)
class Timed:
    answer: dict[str, Any]
    seconds: float
    mebibytes: float


def run_once(arguments: list[str]) -> Timed:
    start = time.perf_counter()
    with subprocess.Popen([PROGRAM, *arguments, "--json"], stdout=subprocess.PIPE) as child:
        assert child.stdout
        answer = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    return Timed(answer, time.perf_counter() - start, usage.ru_maxrss / 1024)


def run(*arguments: object) -> Timed:
    runs = [run_once([str(word) for word in arguments]) for _ in range(REPEATS)]
    return Timed(runs[0].answer, statistics.median(each.seconds for each in runs), runs[0].mebibytes)


def peer(script: Path, *arguments: object) -> dict[str, Any]:
    output = subprocess.check_output([sys.executable, script, *map(str, arguments)], text=True)
    answer: dict[str, Any] = json.loads(output.splitlines()[0])
    return answer


def planning_seconds(*arguments: object) -> float:
    """From the log's first line, when the model has been read, to its last, when the plan is lowered and measured."""
    log = subprocess.run([PROGRAM, *map(str, arguments), "--verbose"], capture_output=True, text=True, check=True)
    times = [datetime.strptime(line.split()[0], "%H:%M:%S.%f") for line in log.stderr.splitlines()]
    return (times[-1] - times[0]).total_seconds()


def against_shardy(data: Path) -> None:
    """The peer's figure is that of two passes over a module in memory, so ours is also given without reading."""
    model = data / "models/full/llama3_70b.onnx"
    command = ("plan", model, "--mesh", "dp=2,tp=4", "--pins", model.with_suffix(".megatron.yaml"))
    own = run(*command)
    planning = statistics.median(planning_seconds(*command) for _ in range(REPEATS))
    theirs = peer(data / "peers/shardy_plan.py", round(own.answer["nodes"] / OPERATIONS_IN_A_LAYER))
    seconds = (theirs["propagation_ms"] + theirs["partition_ms"]) / 1e3
    print(f"Shardy and XLA: {theirs['ops']} operations in {seconds:.3f} s")
    for what, ours in {"planning": planning, "the whole command": own.seconds}.items():
        print(f"llama3_70b, pinned, {own.answer['nodes']} nodes, {what}: {ours:.3f} s ({seconds / ours:.2f}x)")


def under_a_limit(data: Path) -> None:
    """The limit is three quarters of the peak of the plan that has none."""
    for model, mesh in [("llama2_7b", "dp=4,tp=8"), ("llama3_70b", "dp=4,tp=8"), ("llama3_70b", "a=2,b=4,c=8")]:
        command = ("plan", data / f"models/full/{model}.onnx", "--mesh", mesh, "--memory")
        limit = run_once([*map(str, command), "1000TB"]).answer["peak_bytes"] * 3 // 4
        found = run(*command, limit)
        gap = found.answer["seconds"] / found.answer["lower_bound_seconds"] - 1
        print(
            f"{model} on {mesh} within {limit / 2**30:.1f} GiB: {found.seconds:.2f} s, {found.mebibytes:.0f} MiB, "
            f"{gap:.2%} from the bound"
        )


def training(data: Path) -> None:
    """The limit binds: the fastest plan needs more."""
    options = ("--train", "--mesh", "dp=8,tp=8", "--cluster", "h100", "--memory", "40GiB")
    found = run("plan", data / "models/full/llama3_70b.onnx", *options)
    print(f"a training step of llama3_70b on dp=8,tp=8: {found.seconds:.2f} s, {found.mebibytes:.0f} MiB")


def against_highs(data: Path) -> None:
    for name in "BG":
        packed = data / f"iopddl/asplos-2025-iopddl-{name}.json.gz"
        with tempfile.NamedTemporaryFile() as instance:
            Path(instance.name).write_bytes(gzip.decompress(packed.read_bytes()))
            own = run("solve", instance.name, "--seconds", 60)
        theirs = peer(data / "peers/iopddl_highs.py", packed, 300)
        print(
            f"IOPDDL {name}: cost {own.answer['cost']} and bound {own.answer['lower_bound']} in {own.seconds:.3f} s. "
            f"HiGHS: cost {theirs['cost']} in {theirs['seconds']} s, or {theirs['seconds'] / own.seconds:.0f}x"
        )


def main() -> None:
    parts = {"shardy": against_shardy, "memory": under_a_limit, "training": training, "highs": against_highs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with models/full, iopddl and peers")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    for name in options.only or parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
