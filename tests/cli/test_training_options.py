"""Recipes and the options of a training step, as they are typed and as the summary words them."""

import pytest
from harness import ROOT, Refused, shardwright
from networks import cluster_file, perceptron, plan, saved

KEYS = {"dp", "cp", "tp", "pp", "ep", "zero", "microbatch", "recompute", "schedule", "virtual_stages"}
KEYS |= {"sequence_parallel", "overlap_dp", "overlap_tp", "fused"}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(perceptron(16, 32, 4), tmp_path / "model.onnx")


def table(model, *options):
    """Each label of the summary's text, with what follows it."""
    text = shardwright("plan", model, "--cluster", cluster_file(model.parent), *options)
    return {label: rest.strip() for label, _, rest in (line.partition("  ") for line in text.splitlines())}


def test_a_recipe_comes_back_with_every_key(model):
    summary = plan(model, "--train", "--recipe", " dp = 2, zero=3 ,microbatch=4")
    assert summary["recipe"].keys() == KEYS
    assert summary["recipe"].items() >= {"dp": 2, "tp": 1, "zero": 3, "microbatch": 4, "schedule": "1f1b"}.items()
    assert (summary["training"]["microbatches"], summary["training"]["searched"]) == (2, ["recompute"])
    text = table(model, "--train", "--recipe", "dp=2,zero=3,microbatch=4")["Recipe"]
    assert plan(model, "--train", "--recipe", text)["seconds"] == summary["seconds"]


def test_a_recipe_goes_with_devices_and_without_training(model):
    summary = plan(model, "--devices", 4, "--recipe", "tp=2")
    assert summary["mesh"] == {"dp": 2, "tp": 2}
    assert not {"zero", "recompute"} & summary["recipe"].keys()
    assert "training" not in summary


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--recipe dp=2,tensor=4", "'tensor' is not a key.*dp, cp, tp"),
        ("--recipe dp=2,microbatches=4", "did you mean 'microbatch'"),
        ("--recipe dp=2,tp=0", "tp must be"),
        ("--recipe tp=65537", "tp must be a whole number from 1 to 65536"),
        ("--recipe dp=512,tp=512", "limit of 65536 devices"),
        ("--recipe zero=4", "zero must be a whole number from 0 to 3"),
        ("--recipe recompute=sometimes", "'sometimes'"),
        ("--recipe schedule=zb-3p", "did you mean 'zb-1p'"),
        ("--recipe fused=yes", "fused must be 0 or 1"),
        ("--recipe dp=2,dp=2", "dp twice"),
        ("--recipe fsdp", "KEY=VALUE"),
        ("--recipe ,", "empty"),
        ("--recipe dp=2 --mesh dp=2", "excludes"),
        ("--recipe dp=2,recompute=none --recompute", "recompute"),
        ("--mesh dp=2 --recompute=selectiv", "--recompute: .*did you mean 'selective'"),
        ("--mesh dp=2 --recompute selective", "write --recompute=selective"),
        ("--mesh dp=2 --microbatches 0", "0 microbatches"),
    ],
)
def test_the_cause_is_named(model, words, message):
    with pytest.raises(Refused, match=message):
        plan(model, "--train", *words.split())


@pytest.mark.parametrize(
    ("word", "level"),
    [
        ("--recompute", "full"),
        ("--recompute=selective", "selective"),
        ("--recompute=none", "none"),
        ("--recompute=false", "none"),
    ],
)
def test_recompute_takes_a_level_only_after_an_equals_sign(model, word, level):
    training = plan(model, "--mesh", "dp=2", "--train", word)["training"]
    assert (training["recompute"], training["searched"]) == (level, ["microbatches"])


def test_recompute_does_not_swallow_the_model(model):
    model.rename("none")
    assert "recomputing activations" in shardwright("plan", "--mesh", "dp=2", "--train", "--recompute", "none")


def test_the_summary_says_what_was_searched(model):
    assert table(model, "--mesh", "dp=2", "--train")["Training"].count("(searched)") == 2
    fixed = table(model, "--mesh", "dp=2", "--train", "--microbatches", 2, "--recompute=none")
    assert fixed["Training"] == "with adam, in 2 microbatches, recomputing nothing"
    assert "rows a second, at a model-flops utilisation of" in fixed["Speed"]


def test_the_parts_of_the_time_add_up_and_give_the_throughput(model):
    summary = plan(model, "--train", "--recipe", "dp=2,zero=3,recompute=none")
    parts = [summary[f"{part}_seconds"] for part in ("compute", "exposed", "launch")]
    assert sum(parts) == pytest.approx(summary["seconds"])
    traffic = sum(each["seconds"] for each in summary["traffic"])
    assert summary["exposed_seconds"] + summary["hidden_seconds"] == pytest.approx(traffic)
    assert summary["rows_per_second"] == pytest.approx(16 / summary["seconds"])
    assert "tokens_per_second" not in summary
    products = 4 + 4 + 3  # Forward, for the weights' gradients, and for those of all inputs but the first.
    flops = products * 2 * 16 * 32 * 32
    assert summary["utilisation"] == pytest.approx(flops / (summary["seconds"] * 2 * 1e9), rel=0.1)
    assert ["gradient_layout" in each for each in summary["gradients"]] == [True] * 4


def test_a_language_model_s_speed_is_in_tokens():
    summary = plan(ROOT / "examples/transformer/model.onnx", "--train", "--recipe", "dp=2", "--cluster", "a100")
    assert summary["tokens_per_second"] == pytest.approx(16 * summary["rows_per_second"])


def test_a_free_plan_stands_beside_the_best_recipe_and_one_device(model):
    summary = plan(model, "--train", "--devices", 4)
    assert summary["best_recipe"]["seconds"] == pytest.approx(
        plan(model, "--train", "--devices", 4, "--recipe", "any")["seconds"]
    )
    assert summary["best_recipe"]["recipe"].keys() == KEYS
    assert summary["one_device"]["fits"]
    assert summary["one_device"]["seconds"] > summary["seconds"]
    tight = table(model, "--train", "--devices", 4, "--memory", 40_000)
    assert tight["One device"].startswith("does not fit")


def test_the_step_s_program_is_written_also_from_a_stored_plan(model, tmp_path):
    plan(model, "--train", "--recipe", "dp=2,zero=3", "-o", "plan.json", "--step", "first.txt")
    plan(model, "--from", "plan.json", "--step", "again.txt")
    text = (tmp_path / "first.txt").read_text()
    assert all(action in text for action in ("forward", "backward", "update"))
    assert (tmp_path / "again.txt").read_text() == text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--mesh dp=2 --step step.txt", "--step needs --train"),
        ("--from plan.json --step step.txt --emit out --report report.html", "only a plan for training"),
        ("--mesh dp=2 --train --step model.onnx", "would overwrite"),
        ("--mesh dp=2 --train --report step.txt --step step.txt", "would overwrite"),
        ("--mesh dp=2 --train --memory 100 --step step.txt", "fits"),
    ],
)
def test_a_refused_step_leaves_nothing(model, tmp_path, words, message):
    plan(model, "--mesh", "dp=2", "-o", "plan.json")
    before = set(tmp_path.iterdir())
    with pytest.raises(Refused, match=message):
        plan(model, *words.split())
    assert set(tmp_path.iterdir()) == before
