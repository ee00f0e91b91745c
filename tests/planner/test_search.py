"""Plans that no pin dictates: within a memory limit, on a mesh of the planner's choice, and with a loss."""

import re

import numpy as np
import pytest
from harness import ROOT, Refused, parse, shard
from networks import cluster_file, perceptron, plan, saved

WIDTH, LAYERS = 64, 8
WEIGHTS = LAYERS * WIDTH * WIDTH * 4


def test_the_limit_bounds_the_true_peak_and_costs_time(tmp_path):
    model, options = perceptron(512, WIDTH, LAYERS), ("--cluster", cluster_file(tmp_path))
    plans = [shard(model, "a=4", {}, *options)]
    assert plans[0]["measured"]["weight_bytes"] == WEIGHTS
    for dropped in (0.1, 0.3, 0.55):
        limit = int(plans[0]["peak_bytes"] - dropped * WEIGHTS)
        plans.append(shard(model, "a=4", {}, *options, "--memory", limit))
        assert plans[-1]["measured"]["peak_bytes"] <= plans[-1]["peak_bytes"] <= limit
        assert plans[-2]["seconds"] < plans[-1]["lower_bound_seconds"] <= plans[-1]["seconds"]
    assert set(plans[-1]["collectives"]) == {"AllGather"}  # Weights are stored split, and gathered to be used.


def test_when_nothing_fits_the_refusal_gives_a_peak_that_does(tmp_path):
    model = saved(perceptron(512, WIDTH, LAYERS), tmp_path / "model.onnx")
    with pytest.raises(Refused, match=r"of weights, .* for .[xh]\d") as refusal:
        plan(model, "--mesh", "a=4", "--memory", "10KiB")
    least = int(re.search(r"\((\d+) bytes\)", str(refusal.value))[1])
    assert plan(model, "--mesh", "a=4", "--memory", least)["peak_bytes"] <= least


def test_the_chosen_mesh_is_the_fastest_that_keeps_an_axis_within_a_host(tmp_path):
    model = saved(perceptron(64, 256, 4), tmp_path / "model.onnx")
    options = ("--train", "--cluster", cluster_file(tmp_path, host={"devices": 4, "link": {"bandwidth": 1e12}}))
    chosen = plan(model, "--devices", 16, *options)
    assert chosen["mesh"] == {"dp": 4, "tp": 4}
    unstaged = [trial for trial in chosen["meshes"] if "pp" not in trial]
    assert {1, 2, 4} <= {trial["mesh"]["tp"] for trial in unstaged}
    assert all("recipe" in trial for trial in unstaged if trial["mesh"]["tp"] > 4)
    assert chosen["seconds"] == min(trial["seconds"] for trial in chosen["meshes"])
    assert chosen["seconds"] == plan(model, "--mesh", "dp=4,tp=4", *options)["seconds"]


@pytest.mark.parametrize("file", sorted((ROOT / "clusters").glob("*.yaml")), ids=lambda file: file.stem)
def test_a_preset_is_its_file(tmp_path, file):
    model = saved(perceptron(4096, 256, 2), tmp_path / "model.onnx")
    by_name, by_file = (plan(model, "--mesh", "a=2,b=8", "--train", "--cluster", each) for each in (file.stem, file))
    assert by_name["seconds"] == by_file["seconds"]


def test_a_loss_over_a_split_vocabulary_comes_out_of_the_search():
    tokens, vocabulary = 16, 1000
    model = parse(f"""g (float[{tokens},32] x, float[32,{vocabulary}] table, int64[{tokens}] labels) => (float loss) {{
        logits = MatMul(x, table)
        loss = SoftmaxCrossEntropyLoss(logits, labels)
    }}""")
    labels = np.random.default_rng(0).integers(vocabulary, size=tokens)
    summary = shard(model, "a=4", {"table": "[_, a]"}, feeds={"labels": labels})
    assert 0 < summary["received_bytes"] <= 3 * 2 * 4 * tokens  # Three all-reduces of a number for each token.


def test_sequence_parallelism_comes_out_of_the_search(tmp_path):
    model = parse("""g (float[64,32] x, float[32,128] up, float[128,32] down, float[32] gain, float[32,128] next)
        => (float[64,128] y) {
        wide = MatMul(x, up)
        narrow = MatMul(wide, down)
        normal = LayerNormalization(narrow, gain)
        y = MatMul(normal, next)
    }""")
    pins = {"up": "[_, a]", "down": "[a, _]", "next": "[_, a]", "y": "[_, a]"}
    cluster = cluster_file(tmp_path, device={"flops": 1e9, "bandwidth": 1e9, "memory": 1e15})
    assert shard(model, "a=4", pins, "--cluster", cluster)["collectives"] == {"ReduceScatter": 1, "AllGather": 1}
