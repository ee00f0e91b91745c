"""Fits the presets' figures to a folder of measurements, and reports the errors that remain.

The folder has runs.jsonl, kernels.csv and collectives.csv, which docs/estimates.md describes. They are others' work and
not part of this project. Most runs take no part in the fit.
"""

import argparse
import tempfile
from pathlib import Path

from against_published import print_errors
from error_plot import draw
from measured_runs import read_runs
from preset_files import number_text, read_preset, rewrite_preset
from run_fits import TERMS, Planner, Presets, fit_runs
from table_fits import fit_tables

ROOT = Path(__file__).resolve().parents[2]


def starting_figures(folder: Path, preset: str) -> dict[str, float]:
    """Only those that are fitted."""
    figures = read_preset(preset)
    from_runs = {term.path: figures[term.path] for terms in TERMS.values() for term in terms}
    return from_runs | fit_tables(folder, preset, figures)


def as_written(presets: Presets) -> Presets:
    return {name: {path: float(number_text(value)) for path, value in each.items()} for name, each in presets.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="rewrite clusters/*.yaml and docs/estimates.svg")
    parser.add_argument("--rounds", type=int, default=3, help="of fitting to the runs; with 0, only the tables count")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/shardwright")
    options = parser.parse_args()
    for name in ("runs.jsonl", "kernels.csv", "collectives.csv"):
        if not (options.folder / name).is_file():
            parser.error(f"{options.folder} has no {name}")

    runs = read_runs(options.folder)
    presets = {name: starting_figures(options.folder, name) for name in sorted({run.preset for run in runs})}
    with tempfile.TemporaryDirectory() as scratch:
        planner = Planner(options.program, Path(scratch), {}, {})
        presets = as_written(fit_runs(planner, runs, presets, options.rounds))
        for name, figures in presets.items():
            print(f"\n{name}", *(f"  {path}: {number_text(value)}" for path, value in figures.items()), sep="\n")
        for quantity in TERMS:
            print_errors(planner, runs, presets, quantity)
        if options.write:
            for name, figures in presets.items():
                rewrite_preset(name, figures)
            points = [(run, run.seconds, planner.estimate(run, presets, "seconds")) for run in runs if run.seconds]
            draw(points, ROOT / "docs/estimates.svg")


if __name__ == "__main__":
    main()
