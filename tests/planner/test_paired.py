"""One axis on two factors: ring attention under `cp`, and the dispatch of rows to experts under `ep`."""

import json
from dataclasses import replace

import pytest
import shardwright
from compare import compare
from harness import Refused, parse
from networks import perceptron, plan, saved
from transformer import Transformer

LONG = Transformer(layers=2, hidden=256, heads=2, kv_heads=1, ffn=512, vocab=64, batch=1, seq=131072)
PLAIN = "zero=0,microbatch=1,recompute=none"


def paired_calls(whole, rank=0):
    programs = whole.step_parts(rank)["programs"]
    return [each["paired"] for program in programs for each in program["instructions"] if "paired" in each]


def test_a_long_sequence_takes_less_memory_as_cp_grows(tmp_path):
    """There are fewer heads than ranks, and a dense mask alone would be gigabytes."""
    model = saved(LONG.model(), tmp_path / "model.onnx")
    plans = {cp: shardwright.plan(model, recipe=f"cp={cp},{PLAIN}", train=True, cluster="a100") for cp in (1, 4, 16)}
    for cp in (4, 16):
        assert plans[cp].peak_bytes < 1.15 * plans[1].peak_bytes / cp
        assert plans[cp].summary["compute_seconds"] < 1.05 * plans[1].summary["compute_seconds"] / cp
        assert paired_calls(plans[cp]) == [{"by": "ring", "group": list(range(cp)), "blocks": LONG.seq // cp}]


def test_ulysses_wins_where_it_sends_less(tmp_path):
    model = saved(replace(LONG, heads=8, kv_heads=8, seq=256).model(), tmp_path / "model.onnx")
    cluster = {"device": {"flops": 1e12, "bandwidth": 1e15}, "links": {"default": {"bandwidth": 1e8, "latency": 0}}}
    whole = shardwright.plan(model, recipe=f"cp=8,{PLAIN}", train=True, cluster=cluster)
    assert not paired_calls(whole)
    assert whole.collectives["AllToAll"] == 2 * 4 * LONG.layers


def test_a_ring_is_stored_and_its_forward_pass_is_emitted_with_gathered_keys(tmp_path):
    text = """g (float[1,64,8] x) => (float[1,64,8] y) {
        q = MatMul(x, w0)  k = MatMul(x, w1)
        y = Attention <is_causal = 1, q_num_heads = 1, kv_num_heads = 1> (q, k, k) }"""
    model = parse(text, opset=23)
    model.graph.initializer.extend(perceptron(1, 8, 2).graph.initializer)
    path, file = saved(model, tmp_path / "model.onnx"), tmp_path / "plan.json"
    made = plan(path, "--train", "--recipe", f"cp=4,{PLAIN}", "-o", file, "--emit", tmp_path / "out")
    assert json.loads(file.read_text())["version"] == 3
    read = shardwright.load_plan(file, path)
    assert paired_calls(read)
    assert read.seconds == made["seconds"]
    assert compare(path, tmp_path / "out", {}, {}).received_bytes > 0


def mixture(tokens=64, experts=8, width=32, hidden=128, top=2):
    graph = shardwright.Graph()
    rule = {
        "in": {"x": "t n", "choices": "t k", "up": "e n h", "down": "e h n"},
        "out": "t n",
        "reduce": {"e": "sum", "h": "sum"},
        "whole": ["n", "k"],
        "flops": "4 t k e n h",
        "density": "1 / size(e)",
        "paired": {"factor": "e", "with": "t", "by": "dispatch", "copies": "k"},
    }
    x, choices = graph.input("x", (tokens, width)), graph.input("choices", (tokens, top), "int64")
    weights = graph.parameter("up", (experts, width, hidden)), graph.parameter("down", (experts, hidden, width))
    graph.node("my.Experts", [x, choices, *weights], "y", rule=rule)
    graph.output("y")
    return graph


def test_rows_travel_to_their_experts_and_the_weights_do_not():
    whole = shardwright.plan(mixture(), recipe="dp=4,ep=4,zero=0,microbatch=16,recompute=none", train=True)
    assert whole.tensors["up"].layout == "[ep, _, _]"
    assert paired_calls(whole, 1) == [{"by": "dispatch", "group": [0, 1, 2, 3], "blocks": 1}]
    assert whole.collectives == {"AllToAll": 4}
    assert whole.received_bytes == 4 * (16 * 2 * 32 * 4) * 3 / 4


def test_copies_of_the_experts_shard_them_as_zero_says():
    whole = shardwright.plan(mixture(), recipe="dp=8,ep=2,zero=3,microbatch=8", train=True)
    assert whole.mesh == {"dp": 4, "ep": 2, "tp": 1}
    assert whole.summary["weight_bytes"] == 2 * 8 * 32 * 128 * 4 / 8
    assert paired_calls(whole, 5)[0]["group"] == [4, 5]


@pytest.mark.parametrize(("recipe", "cause"), [("dp=3,ep=3", "the 8 experts"), ("dp=2,ep=4", "must divide dp=2")])
def test_experts_that_do_not_divide_are_refused(recipe, cause):
    with pytest.raises(shardwright.Refusal, match=cause):
        shardwright.plan(mixture(tokens=48), recipe=recipe, train=True)


@pytest.mark.parametrize(
    ("recipe", "cause"), [("dp=2,ep=2", "needs experts"), ("cp=3", "does not divide the inputs' seq")]
)
def test_a_model_without_experts_or_such_a_sequence_is_refused(tmp_path, recipe, cause):
    with pytest.raises(Refused, match=cause):
        plan(saved(replace(LONG, batch=2).model(), tmp_path / "model.onnx"), "--train", "--recipe", recipe)
