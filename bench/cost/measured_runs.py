"""Reads `runs.jsonl`: each published training run as the graph, recipe and cluster that a user would give."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx import TensorProto
from transformer import Transformer

Row = dict[str, Any]

GIB = 1 << 30
HOST_DEVICES = 8
RECOMPUTE_KEYS = {None: "none", "none": "none", "attention": "attention", "selective-op": "selective", "full": "full"}
# What a source's rows leave unsaid, where its stack differs from the usual one.
USUAL = {"attention": "flash", "zero": 1, "gpu_memory_gb": 80}
UNSAID: dict[str, Row] = {
    "bigscience": {"attention": "materialised", "host_network_gbps": 400},
    "torchtitan": {"sequence_parallel": True},
    "vtrain": {"attention": "materialised", "zero": 0},
    "zerobubble": {"attention": "materialised"},
}
FUSING_FRAMEWORKS = ("Megatron-Core", "NeMo")
# Of the variants whose memory is not the preset's, by name and gigabytes.
MEMORY_BANDWIDTHS = {("A100", 40): 1.555e12, ("H100-HBM2e-500W", 80): 2.4e12}


@dataclass(frozen=True)
class Run:
    """`seconds` and `peak_bytes` are None where there is no reading that an estimate could match."""

    name: str
    source: str
    preset: str
    model: Transformer
    recipe: str
    stated: dict[str, float]  # Figures in which its cluster differs from the preset.
    seconds: float | None
    peak_bytes: float | None
    is_held_back: bool


def preset_of(gpu: str) -> str:
    return gpu.partition("-")[0].lower()


def is_held_back(row: Row) -> bool:
    """Those with stages or a split sequence, and a third of the others.

    A sweep stays together, since its runs would give one another away.
    """
    return (
        row["pp"] * row["cp"] > 1 or int(hashlib.sha256((row["sweep"] or row["id"]).encode()).hexdigest(), 16) % 3 == 0
    )


def model_of(row: Row) -> Transformer:
    model = row["model"]
    sizes = {name: model[name] for name in ("layers", "hidden", "heads", "kv_heads", "ffn")}
    return Transformer(
        **sizes,
        vocab=model["vocab"] or 50304,
        batch=row["global_batch"],
        seq=row["seq"],
        gated=model["gated"],
        tied=model["tied"] in (None, True),
        fused_attention=row["attention"] == "flash",
        dtype=TensorProto.FLOAT16 if row["precision"] == "fp16" else TensorProto.BFLOAT16,
    )


def recipe_of(row: Row) -> str:
    def flag(key: str, otherwise: bool = False) -> int:
        return int(otherwise if row[key] is None else row[key])

    keys = {
        "dp": row["dp"],
        "cp": row["cp"],
        "tp": row["tp"],
        "pp": row["pp"],
        "schedule": "1f1b" if row["schedule"] in (None, "none") else row["schedule"],
        "virtual_stages": row["virtual_stages"] or 1,
        "zero": row["zero"],
        "microbatch": row["micro_batch"],
        "recompute": RECOMPUTE_KEYS[row["recompute"]],
        "sequence_parallel": flag("sequence_parallel") if row["tp"] > 1 else 0,
        "overlap_dp": flag("overlap_dp", row["zero"] >= 2),
        "overlap_tp": flag("overlap_tp"),
        "fused": flag("compiled", row["framework"] in FUSING_FRAMEWORKS),
    }
    return ",".join(f"{key}={value}" for key, value in keys.items())


def stated_figures(row: Row) -> dict[str, float]:
    figures = {"device.memory": row["gpu_memory_gb"] * GIB}
    if bandwidth := MEMORY_BANDWIDTHS.get((row["gpu"], row["gpu_memory_gb"])):
        figures["device.bandwidth"] = bandwidth
    if row["host_network_gbps"]:
        figures["links.default.bandwidth"] = row["host_network_gbps"] * 1e9 / 8 / HOST_DEVICES
    return figures


def run_of(row: Row) -> Run:
    row = row | {key: value for key, value in (USUAL | UNSAID.get(row["source"], {})).items() if row[key] is None}
    # A reading of the whole device includes whatever else was on it.
    has_peak = row["peak_memory_gb"] and row["memory_kind"] != "device"
    return Run(
        name=row["id"],
        source=row["source"],
        preset=preset_of(row["gpu"]),
        model=model_of(row),
        recipe=recipe_of(row),
        stated=stated_figures(row),
        seconds=None if "noisy" in row["tags"] else row["step_seconds"],
        peak_bytes=row["peak_memory_gb"] * GIB if has_peak else None,
        is_held_back=is_held_back(row),
    )


def has_recipe(row: Row) -> bool:
    is_dense_16_bit = {"moe", "fp8"}.isdisjoint(row["tags"])
    return is_dense_16_bit and row["recompute"] in RECOMPUTE_KEYS


def read_runs(folder: Path) -> list[Run]:
    """Those that a recipe can state, and that have a time or a peak."""
    rows = map(json.loads, (folder / "runs.jsonl").read_text().splitlines())
    runs = (run_of(row) for row in rows if has_recipe(row))
    return [run for run in runs if run.seconds or run.peak_bytes]
