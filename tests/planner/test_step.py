"""What a step's program holds in memory, and the options that the search may and may not choose."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from harness import SLOW_LINKS, Refused, parse
from networks import cluster_file, perceptron, plan, saved
from transformer import Transformer

WIDTH, LAYERS = 256, 16
WEIGHT = 4 * WIDTH * WIDTH
FSDP = ("--train", "--recipe", "dp=8,zero=3,microbatch=1,recompute=none,overlap_dp=0")


def chain(layer, weights=LAYERS, rows=8):
    """`layer` leads from x{i} to x{next}. With few rows, weights take nearly all of the memory."""
    body = "\n".join(layer.format(i=i, next=i + 1) for i in range(LAYERS))
    model = parse(f"g (float[{rows},{WIDTH}] x0) => (float[{rows},{WIDTH}] x{LAYERS}) {{ {body} }}")
    zeros = np.zeros((WIDTH, WIDTH), np.float32)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(zeros, f"w{i}") for i in range(weights))
    return model


def transient_bytes(summary):
    return summary["peak_bytes"] - summary["weight_bytes"] - summary["optimizer_bytes"]


@pytest.mark.parametrize("between", ["Transpose", "Cast <to = 1>", "Neg"])
def test_what_is_made_of_a_gathered_weight_is_made_again_for_the_backward_pass(tmp_path, between):
    layer = f"v{{i}} = {between}(w{{i}})\nh{{i}} = MatMul(x{{i}}, v{{i}})\nx{{next}} = Tanh(h{{i}})"
    summary = plan(saved(chain(layer), tmp_path / "model.onnx"), *FSDP)
    direct = plan(saved(chain("h{i} = MatMul(x{i}, w{i})\nx{next} = Tanh(h{i})"), tmp_path / "model.onnx"), *FSDP)
    shards = LAYERS * WEIGHT / 8
    assert 2 * WEIGHT <= transient_bytes(summary) <= transient_bytes(direct) + shards + WEIGHT < LAYERS * WEIGHT / 2


def test_a_tied_weight_is_counted_whole_with_its_gradient(tmp_path):
    model = chain("h{i} = MatMul(x{i}, w0)\nx{next} = Tanh(h{i})", weights=1)
    assert transient_bytes(plan(saved(model, tmp_path / "model.onnx"), *FSDP)) >= 2 * WEIGHT


def test_only_the_rows_that_are_looked_up_are_read(tmp_path):
    def seconds(rows):
        model = parse("g (int64[8] ids) => (float[8,64] y) { y = Gather(table, ids) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((rows, 64), np.float32), "table"))
        return plan(saved(model, tmp_path / "model.onnx"), "--mesh", "a=1", "--cluster", "a100")["seconds"]

    assert seconds(100_000) == seconds(100)


def test_the_loss_runs_in_chunks_where_logits_would_dominate(tmp_path):
    shape = Transformer(vocab=65536, batch=1, seq=4096)
    options = (saved(shape.model(), tmp_path / "model.onnx"), "--train", "--mesh", "a=1", "--cluster", "a100")
    whole = plan(*options)
    chunked = plan(*options, "--memory", whole["peak_bytes"] // 2)
    assert (whole["training"]["loss_chunks"], chunked["training"]["loss_chunks"]) == (1, 8)
    assert chunked["training"]["recompute"] == "none"


def test_only_as_many_layers_recompute_as_must(tmp_path):
    shape = replace(Transformer(), layers=12, batch=1, seq=4096)
    options = (saved(shape.model(), tmp_path / "model.onnx"), "--train", "--mesh", "a=1", "--cluster", "a100")
    selective, full = (plan(*options, f"--recompute={level}") for level in ("selective", "full"))
    between = plan(*options, "--memory", (selective["peak_bytes"] + full["peak_bytes"]) // 2)
    assert 0 < between["training"]["recomputed_layers"] < shape.layers
    assert selective["seconds"] < between["seconds"] < full["seconds"]


def test_microbatches_are_searched_unless_an_operator_couples_rows(tmp_path):
    model = perceptron(4096, 32, 4)
    options = (saved(model, tmp_path / "model.onnx"), "--train", "--mesh", "a=1", "--recompute=none")
    limit = plan(*options)["peak_bytes"] // 3
    assert plan(*options, "--memory", limit)["training"]["microbatches"] == 4

    model.graph.node[3].CopyFrom(onnx.helper.make_node("Softmax", ["h1"], ["x2"], axis=0))
    saved(model, options[0])
    with pytest.raises(Refused, match="memory"):
        plan(*options, "--memory", limit)


def test_a_pinned_activation_may_wait_for_the_backward_pass_as_it_was_gathered(tmp_path):
    """With weights split by columns, x is gathered once and its gradient scattered once."""
    pins = ("--pin", "x*=[a, _]", "--pin", "w*=[_, a]", "--pin", "h*=[_, a]", "--microbatches", 1, "--recompute=none")
    summary = plan(saved(perceptron(8, WIDTH, 4), tmp_path / "model.onnx"), "--train", "--mesh", "a=4", *pins)
    assert summary["collectives"]["AllGather"] == 4 + 1  # The graph's input is gathered again.


def test_a_small_model_s_gradients_are_reduced_together(tmp_path):
    model = saved(chain("h{i} = MatMul(x{i}, w{i})\nx{next} = Tanh(h{i})"), tmp_path / "model.onnx")
    for overlap in (0, 1):
        summary = plan(model, "--train", "--recipe", f"dp=8,zero=0,overlap_dp={overlap}", "--cluster", "a100")
        assert summary["collectives"] == {"AllReduce": 1}


def test_more_microbatches_are_tried_where_they_let_a_faster_plan_fit(tmp_path):
    layer = "v{i} = Transpose(w{i})\nh{i} = MatMul(x{i}, v{i})\nx{next} = Tanh(h{i})"
    pins = (word for name in "xhw" for word in ("--pin", f"{name}*=[a, _]"))
    options = (saved(chain(layer, rows=8192), tmp_path / "model.onnx"), "--train", "--mesh", "a=8", *pins)
    options += ("--memory", 13 * WEIGHT)
    assert plan(*options)["received_bytes"] <= 1.01 * plan(*options, "--microbatches", 1024)["received_bytes"]


@pytest.mark.parametrize(
    ("result", "steps", "back"),
    [
        ("n", "max(x, s)", 1),
        ("n", "sum(exp(x - max(x, s)), s)", 1),  # The max only keeps the exponentials small.
        ("scalar", "sum(x, n, s)", 0),  # Every rank has the whole gradient of a scalar.
        ("scalar", "sum(x * sum(x, s), n, s)", 1),
    ],
)
def test_the_estimate_counts_the_collectives_that_a_gradient_crosses(tmp_path, result, steps, back):
    factors = "s" if result == "n" else "n s"
    rule = {"ops": ["my.Op"], "in": {"x": "n s"}, "out": result, "whole": factors.split(), "steps": {factors: steps}}
    (tmp_path / "rule.yaml").write_text(json.dumps([rule]))
    model = parse(f"""<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
        g () => (float{"[8]" if result == "n" else ""} y) {{ y = my.Op(w) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((8, 4096), np.float32), "w"))
    cluster = cluster_file(tmp_path, device=SLOW_LINKS["device"])
    options = [saved(model, tmp_path / "model.onnx"), "--mesh", "a=2", "--pin", "w=[_, a]", "--cluster", cluster]
    options += ["--rules", tmp_path / "rule.yaml"]
    forward = steps.count("sum(") + steps.count("max(")
    assert plan(*options)["collectives"] == {"AllReduce": forward}
    assert plan(*options, "--train")["collectives"] == {"AllReduce": forward + back}
