"""The errors of today's presets on published training runs, with nothing fitted. refit.py describes the folder."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from measured_runs import Run, read_runs
from run_fits import TERMS, Planner, Presets, Quantity

PROGRAM = Path(__file__).resolve().parents[2] / "build/bin/shardwright"


def print_errors(planner: Planner, runs: Sequence[Run], presets: Presets, quantity: Quantity) -> None:
    runs = [run for run in runs if getattr(run, quantity)]
    errors = np.expm1(planner.log_errors(runs, presets, quantity))
    groups = {"all": [True] * len(runs), "fitted": [not run.is_held_back for run in runs]}
    groups["held back"] = [run.is_held_back for run in runs]
    groups |= {name: [run.source == name for run in runs] for name in sorted({run.source for run in runs})}
    print(f"\n{quantity:14}{'runs':>6}{'median':>9}{'90th':>9}{'bias':>9}")
    for name, members in groups.items():
        if any(members):
            own = errors[members]
            median, ninetieth = np.quantile(np.abs(own), [0.5, 0.9])
            print(f"{name:14}{len(own):6}{median:9.1%}{ninetieth:9.1%}{np.median(own):+9.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not (folder / "runs.jsonl").is_file():
        parser.error(f"{folder} has no runs.jsonl")
    runs = read_runs(folder)
    presets: Presets = {run.preset: {} for run in runs}
    with tempfile.TemporaryDirectory() as scratch:
        planner = Planner(PROGRAM, Path(scratch), {}, {})
        for quantity in TERMS:
            print_errors(planner, runs, presets, quantity)


if __name__ == "__main__":
    main()
