"""Runs a folder of emitted programs on random inputs, and compares what they compute with the whole model."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import runner
from layouts import Array, Layout
from runner import Device, Tensors


@dataclass
class Comparison:
    devices: list[Device]
    errors: dict[str, float]  # The largest absolute one in each tensor.

    @property
    def received_bytes(self) -> float:
        return float(np.mean([device.received_bytes for device in self.devices]))


def random_inputs(model: onnx.ModelProto, shapes: dict[str, list[int]]) -> Tensors:
    """Floats are normal. Integers lie in [0, 4), to be valid as indices of nearly anything."""
    random = np.random.default_rng(0)
    feeds = {}
    for port in (port for port in model.graph.input if port.name in shapes):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        shape = shapes[port.name]
        drawn = (
            random.normal(size=shape)
            if dtype.kind == "f"
            else random.integers(2 if dtype.kind == "b" else 4, size=shape)
        )
        feeds[port.name] = np.asarray(drawn, dtype)
    return feeds


def largest_error(got: Array, want: Array, what: str) -> float:
    """Fails if it is more than a different order of summation explains."""
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, err_msg=what, strict=True)
        return 0.0
    ordinary = np.abs(want) < np.finfo(want.dtype).max / 4  # Leaves out NaN, and what a mask uses for infinity.
    tolerance = 1e-2 if want.dtype == np.float16 else 1e-4
    scale = float(np.abs(want[ordinary]).mean()) if ordinary.any() else 0.0
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale + 1e-6, err_msg=what, strict=True)
    return float(np.abs(got[ordinary] - want[ordinary]).max(initial=0))


def check_declarations(frame: runner.Frame, rank: int) -> None:
    graph = frame.graph
    for info in [*graph.input, *graph.value_info, *graph.output]:
        if not info.type.HasField("tensor_type"):
            continue
        declared, value = info.type.tensor_type, frame.values[info.name]
        wrong = f"rank {rank} declares {onnx.helper.printable_value_info(info)}, not {value.dtype}{value.shape}"
        assert declared.elem_type == onnx.helper.np_dtype_to_tensor_dtype(value.dtype), wrong
        assert len(declared.shape.dim) == value.ndim or not declared.HasField("shape"), wrong
        for dim, extent in zip(declared.shape.dim, value.shape, strict=False):
            assert not dim.HasField("dim_value") or dim.dim_value == extent, wrong


def compare(model_path: Path, folder: Path, feeds: Tensors, pins: dict[str, str]) -> Comparison:
    """Fails unless every output, and every tensor that `pins` names, is right on every rank.

    Inputs that `feeds` lacks are random.
    """
    model = onnx.load(model_path)
    manifest = json.loads((folder / "manifest.json").read_text())
    shapes = {name: port["shape"] for name, port in manifest["inputs"].items() if name not in feeds}
    feeds = random_inputs(model, shapes) | feeds
    [whole] = runner.run([model], [feeds])

    texts = {name: port["layout"] for name, port in (manifest["inputs"] | manifest["outputs"]).items()}
    texts |= {name: text for name, text in pins.items() if name in whole.values}
    layouts = {name: Layout(text, manifest["mesh"]) for name, text in texts.items()}
    programs = [onnx.load(folder / name) for name in manifest["programs"]]
    for program in programs:
        onnx.checker.check_model(program)
    ranks = range(len(programs))
    devices = runner.run(programs, [{name: layouts[name].feed(feeds[name], rank) for name in feeds} for rank in ranks])
    for device in devices:
        for frame in device.frame.walk():
            check_declarations(frame, device.rank)

    def error_in(name: str, rank: int) -> float:
        if isinstance(whole.values[name], list):  # A sequence, which is never split.
            pairs = zip(devices[rank].values[name], whole.values[name], strict=True)
            return max((largest_error(*pair, f"{name} on rank {rank}") for pair in pairs), default=0)
        got = layouts[name].settle([device.values[name] for device in devices], rank)
        return largest_error(got, layouts[name].slice(whole.values[name], rank), f"{name} on rank {rank}")

    checked = [output.name for output in model.graph.output] + [name for name in pins if name in whole.values]
    return Comparison(devices, {name: max(error_in(name, rank) for rank in ranks) for name in checked})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="as written by plan --emit")
    arguments = parser.parse_args()
    result = compare(arguments.model, arguments.folder, {}, {})

    print(f"Ran the {len(result.devices)} programs of {arguments.folder} in ONNX Runtime.")
    print(f"{'rank':>4} {'weight bytes':>14} {'peak bytes':>14} {'received bytes':>16}")
    for device in result.devices:
        print(f"{device.rank:>4} {device.weight_bytes:>14,} {device.peak_bytes:>14,} {device.received_bytes:>16,.0f}")
    for name, error in result.errors.items():
        print(f"{name} matches the whole model's on every rank; the largest difference is {error:.1e}.")


if __name__ == "__main__":
    main()
