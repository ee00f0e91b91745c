"""Compares the ranks' outputs with the whole model's."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

from shardwright._errors import Refusal
from shardwright.runtime.devices import Device
from shardwright.runtime.subgraphs import graphs_in
from shardwright.runtime.team import describe
from shardwright.runtime.tensors import Array, Arrays, to_array, to_value

QUANTISED = (
    "the model quantises its activations, so a sum in another order may round to the next step, and later layers "
    "spread that. Differences of about a percent need not be a fault; --tolerance allows for them"
)


@dataclass(frozen=True)
class Verdict:
    matches: bool
    detail: str


def whole_outputs(model: Path, inputs: Arrays, names: Iterable[str], kernels: tuple[Path, ...]) -> Arrays:
    """Runs it on the CPU, in this process."""
    names = list(names)
    try:
        session = Device(kernels=kernels).open(model, model.parent)
        values = session.run_with_ort_values(names, {name: to_value(array) for name, array in inputs.items()})
    except Exception as error:  # ONNX Runtime's exceptions have no other common base.
        raise Refusal(f"{model} does not run as the whole of these programs: {describe(error)}") from error
    return {name: to_array(value) for name, value in zip(names, values, strict=True)}


def quantises_activations(model: Path) -> bool:
    graphs = graphs_in(onnx.load(model, format="protobuf", load_external_data=False).graph)
    return any(
        node.op_type.startswith(("Quantize", "DynamicQuantize"))
        or any(each.name == "accuracy_level" and each.i == 4 for each in node.attribute)  # MatMulNBits in int8.
        for graph in graphs
        for node in graph.node
    )


def compare(got: Array, want: Array, tolerance: float | None = None) -> Verdict:
    """Floats may differ, by default as far as another order of summation explains, and all else not at all."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return Verdict(False, f"it is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
    if "float" not in want.dtype.name:
        wrong = np.count_nonzero(got != want)
        return Verdict(not wrong, f"{wrong} of {want.size} elements differ")
    limits = ml_dtypes.finfo(want.dtype)  # type: ignore[no-untyped-call]
    if tolerance is None:
        tolerance = max(1e-4, min(10 * float(limits.eps), 0.25))
    got, want = got.astype(np.float64), want.astype(np.float64)
    ordinary = np.abs(want) < float(limits.max) / 4  # Leaves out NaN, and what a mask uses for infinity.
    scale = float(np.abs(want[ordinary]).mean()) if ordinary.any() else 0.0
    wrong = np.count_nonzero(~np.isclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True))
    errors = np.abs(got[ordinary] - want[ordinary])
    largest = f"the largest difference is {errors.max(initial=0):.1e}"
    if not wrong:
        return Verdict(True, largest)
    share = f", or {(errors / (np.abs(want[ordinary]) + scale)).max():.1e} as a tolerance" if scale else ""
    return Verdict(False, f"{wrong} of {want.size} elements differ, and {largest}{share}")
