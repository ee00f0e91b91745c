"""Plans a model with the real command line, runs its programs, and holds them and the summary to account.

def test_a_split_contraction_is_reduced():
    model = "g (float[8,16] x, float[16,4] w) => (float[8,4] y) { y = MatMul(x, w) }"
    summary = shard(model, "tp=4", {"x": "[_, tp]", "w": "[tp, _]", "y": "[_, _]"})
    assert summary["collectives"] == {"AllReduce": 1}
"""

import json
import math
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnx.parser
from compare import compare
from runner import Tensors

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"

# On links this slow a plan moves as few bytes as its pins allow, which makes its traffic easy to predict.
SLOW_LINKS = {
    "device": {"flops": 1e14, "bandwidth": 1e18, "memory": 1e15},
    "links": {"default": {"bandwidth": 1e5, "latency": 0}},
}


class Refused(Exception):
    """Exit status 2, with the message."""


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    """ONNX's text format. The header may be left out."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: 10, opset_import: ["" : {opset}]>'
    return onnx.parser.parse_model(header + text)


def shardwright(*arguments: object) -> str:
    command = [str(word) for word in (BUILD / "bin/shardwright", *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 2:
        raise Refused(done.stderr)
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
    return done.stdout


class Emitted(NamedTuple):
    model: Path
    folder: Path  # Of the programs.
    summary: dict[str, Any]


@contextmanager
def emitted(
    model: str | onnx.ModelProto | Path, mesh: str, pins: dict[str, str], extra: Sequence[object], cluster: object
) -> Iterator[Emitted]:
    """The files last as long as the block. `extra` goes to the command line, where a --cluster overrides `cluster`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not isinstance(model, Path):
            onnx.save(parse(model) if isinstance(model, str) else model, folder / "model.onnx")
            model = folder / "model.onnx"
        words = [*(word for name, text in pins.items() for word in ("--pin", f"{name}={text}")), *extra]
        if "--cluster" not in extra:
            (folder / "cluster.yaml").write_text(json.dumps(cluster))
            words += ["--cluster", folder / "cluster.yaml"]
        printed = shardwright("plan", model, "--mesh", mesh, *words, "--emit", folder / "out", "--json")
        yield Emitted(model, folder / "out", json.loads(printed))


def shard(
    model: str | onnx.ModelProto | Path,
    mesh: str,
    pins: dict[str, str] | None = None,
    *extra: object,
    cluster: dict[str, Any] = SLOW_LINKS,
    feeds: Tensors | None = None,
) -> dict[str, Any]:
    """Returns the plan's summary, with what the run really took under "measured".

    `extra` goes to the command line. Inputs that `feeds` lacks are random.
    """
    with emitted(model, mesh, pins or {}, extra, cluster) as (path, folder, summary):
        result = compare(path, folder, feeds or {}, pins or {})

    stated = summary["received_bytes"]
    assert math.isclose(stated, result.received_bytes, abs_tol=1), (
        f"{stated} bytes stated, {result.received_bytes} moved"
    )
    summary["measured"] = {
        "weight_bytes": max(device.weight_bytes for device in result.devices),
        "peak_bytes": max(device.peak_bytes for device in result.devices),
    }
    return summary
