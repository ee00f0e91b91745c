"""Compares an output of the ranks with the whole model's."""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright._arrays import Array


@dataclass(frozen=True)
class Verdict:
    matches: bool
    detail: str


def limits_of(dtype: np.dtype[Any]) -> Any:
    """ml_dtypes adds bfloat16 and its like to NumPy. MindSpore's environment has neither them nor that package."""
    return (importlib.import_module("ml_dtypes") if dtype.isbuiltin == 2 else np).finfo(dtype)


def compare(got: Array, want: Array, tolerance: float | None = None) -> Verdict:
    """Floats may differ, by default as far as another order of summation explains, and all else not at all."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return Verdict(False, f"it is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
    is_complex = want.dtype.kind == "c"
    if "float" not in want.dtype.name and not is_complex:
        wrong = np.count_nonzero(got != want)
        return Verdict(not wrong, f"{wrong} of {want.size} elements differ")
    limits = limits_of(want.dtype)
    if tolerance is None:
        tolerance = max(1e-4, min(10 * float(limits.eps), 0.25))
    got, want = (each.astype(np.complex128 if is_complex else np.float64) for each in (got, want))
    ordinary = np.abs(want) < float(limits.max) / 4  # Leaves out NaN, and what a mask uses for infinity.
    scale = float(np.abs(want[ordinary]).mean()) if ordinary.any() else 0.0
    wrong = np.count_nonzero(~np.isclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True))
    errors = np.abs(got[ordinary] - want[ordinary])
    largest = f"the largest difference is {errors.max(initial=0):.1e}"
    if not wrong:
        return Verdict(True, largest)
    share = f", or {(errors / (np.abs(want[ordinary]) + scale)).max():.1e} as a tolerance" if scale else ""
    return Verdict(False, f"{wrong} of {want.size} elements differ, and {largest}{share}")
