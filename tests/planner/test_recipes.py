"""Each recipe has the traffic and the memory of its formula, and no recipe beats the free search."""

import itertools
from dataclasses import replace

import pytest
from networks import cluster_file, perceptron, plan, saved
from transformer import Transformer

LLAMA = Transformer(layers=4, hidden=1024, heads=8, kv_heads=8, ffn=4096, vocab=256, batch=16, seq=512)
GPT = replace(LLAMA, gated=False, tied=True, fused_attention=False)


def follow(model, recipe, *options):
    return plan(model, "--train", "--recipe", recipe, *options)


@pytest.mark.parametrize(
    ("zero", "traffic", "held"), [(0, 2, 4), (1, 2, 2 + 2 / 4), (2, 2 + 1, 1 + 3 / 4), (3, 2 * (3 - 1 / 8), 4 / 4)]
)
def test_zero_trades_traffic_for_memory(tmp_path, zero, traffic, held):
    """In units of the weights. There are two microbatches, and the backward pass does not read the first weight."""
    weights = 8 * 128 * 128 * 4
    model = saved(perceptron(64, 128, 8), tmp_path / "model.onnx")
    summary = follow(model, f"dp=4,zero={zero},microbatch=8,recompute=none")
    assert summary["received_bytes"] == traffic * weights * 3 / 4
    assert summary["recipe_gives_mesh"]
    assert summary["weight_bytes"] + summary["optimizer_bytes"] == held * weights


@pytest.mark.parametrize(
    ("shape", "recompute", "count"), [(LLAMA, "none", 4), (GPT, "none", 4), (LLAMA, "full", 5), (GPT, "full", 6)]
)
def test_tensor_parallelism_reduces_twice_in_each_pass_over_a_layer(tmp_path, shape, recompute, count):
    """Megatron-LM's count, but that a Llama's backward pass does not read its last sum, which is not made again.

    Gradients that are equal, as the norms' are, would add to it if they were reduced.
    """
    recipe = f"tp=4,microbatch={shape.batch},recompute={recompute},sequence_parallel=0"
    few, more = (
        follow(saved(replace(shape, layers=layers).model(), tmp_path / "model.onnx"), recipe, "--cluster", "a100")
        for layers in (4, 6)
    )
    all_reduce = 2 * (shape.batch * shape.seq * shape.hidden * 2) * 3 / 4
    assert more["received_bytes"] - few["received_bytes"] == 2 * count * all_reduce
    assert not any(each["collectives"] for each in more["gradients"])


def test_sequence_parallelism_keeps_less(tmp_path):
    model = saved(LLAMA.model(), tmp_path / "model.onnx")
    plain, split = (
        follow(model, f"tp=4,microbatch=16,recompute=none,sequence_parallel={flag}", "--cluster", "a100")
        for flag in (0, 1)
    )
    assert split["peak_bytes"] < 0.9 * plain["peak_bytes"]


def test_each_level_of_recomputation_keeps_less_and_computes_more(tmp_path):
    model = saved(GPT.model(), tmp_path / "model.onnx")
    levels = [
        follow(model, f"dp=1,microbatch=16,recompute={level}", "--cluster", "a100")
        for level in ("none", "attention", "selective", "full")
    ]
    for less, more in itertools.pairwise(levels):
        assert more["peak_bytes"] < less["peak_bytes"]
        assert more["compute_seconds"] > less["compute_seconds"]


@pytest.mark.parametrize(
    ("switch", "rest", "part"),
    [("overlap_dp", "dp=4,zero=3", "exposed"), ("overlap_tp", "tp=4", "exposed"), ("fused", "dp=4,zero=0", "compute")],
)
def test_a_runtime_s_abilities_save_time_and_no_traffic(tmp_path, switch, rest, part):
    model = saved(LLAMA.model(), tmp_path / "model.onnx")
    without, able = (
        follow(model, f"{rest},microbatch=4,recompute=none,sequence_parallel=0,{switch}={flag}", "--cluster", "a100")
        for flag in (0, 1)
    )
    assert able[f"{part}_seconds"] < 0.97 * without[f"{part}_seconds"]
    assert able["received_bytes"] == pytest.approx(without["received_bytes"], rel=0.02)


@pytest.mark.parametrize("shape", [LLAMA, GPT], ids=["llama", "gpt"])
@pytest.mark.parametrize("share", [1, 0.4, 0.05])
def test_no_recipe_beats_the_search_or_its_bound(tmp_path, shape, share):
    model = saved(shape.model(), tmp_path / "model.onnx")
    recipes = [
        follow(model, f"dp=2,tp=2,zero={zero},microbatch={rows},recompute={level}", "--cluster", "h100")
        for zero, rows, level in itertools.product((0, 1, 3), (1, 8), ("none", "full"))
    ]
    peaks = [each["peak_bytes"] for each in recipes]
    limit = int(min(peaks) + share * (max(peaks) - min(peaks)))
    options = ("--cluster", "h100", "--memory", limit)
    best, free = follow(model, "dp=2,tp=2", *options), plan(model, "--train", "--mesh", "dp=2,tp=2", *options)
    given = min(each["seconds"] for each in recipes if each["peak_bytes"] <= limit)
    assert max(best["peak_bytes"], free["peak_bytes"]) <= limit
    assert 0 < free["lower_bound_seconds"] <= free["seconds"] <= best["seconds"] * (1 + 1e-9)
    assert best["seconds"] <= given * 1.005


def test_data_parallel_ranks_make_their_own_tables(tmp_path):
    """On links this fast it would pay to compute a part of the rotary tables, and gather the rest."""
    cluster = cluster_file(tmp_path, links={"default": {"bandwidth": 1e15, "latency": 0}})
    summary = follow(saved(Transformer().model(), tmp_path / "model.onnx"), "dp=2,zero=0", "--cluster", cluster)
    assert summary["collectives"].keys() == {"AllReduce"}
