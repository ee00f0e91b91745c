import json
import os

import pytest
import shardwright
from harness import Refused
from harness import shardwright as command
from networks import cluster_file, perceptron, plan, saved
from shardwright._running.manifest import read_manifest

FIGURES = ("seconds", "received_bytes", "peak_bytes", "collectives", "lower_bound_seconds", "inputs", "outputs")


@pytest.fixture
def model(tmp_path):
    return saved(perceptron(6, 30, 3), tmp_path / "model.onnx")


@pytest.fixture
def stored(model):
    plan(model, "--mesh", "a=2,b=4", "--pin", "w0=[a, b]", "--pin", "w1=[3*b, _]", "-o", model.parent / "plan.json")
    return model.parent / "plan.json"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("options", [(), ("--memory", 3000), ("--train", "--recompute", "--microbatches", 3)])
def test_a_stored_plan_gives_the_same_figures_and_programs(model, tmp_path, options):
    first = plan(model, "--mesh", "a=2,b=4", *options, "-o", tmp_path / "plan.json", "--emit", tmp_path / "first")
    again = plan(model, "--from", tmp_path / "plan.json", "--emit", tmp_path / "again")
    assert [again[key] for key in FIGURES] == [first[key] for key in FIGURES]
    assert contents(tmp_path / "again") == contents(tmp_path / "first")


def test_a_plan_serves_other_values_of_the_weights(model, stored, tmp_path):
    other = perceptron(6, 30, 3)
    other.graph.initializer[0].raw_data = other.graph.initializer[1].raw_data
    assert plan(saved(other, tmp_path / "other.onnx"), "--from", stored) == plan(model, "--from", stored)


@pytest.mark.parametrize("other", [(7, 30, 3), (6, 30, 4)])
def test_a_plan_for_another_model_is_refused(stored, tmp_path, other):
    with pytest.raises(Refused, match=r"plan\.json.*another model"):
        plan(saved(perceptron(*other), tmp_path / "other.onnx"), "--from", stored, "--emit", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def sort_keys(path, change=lambda stored: None):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored, sort_keys=True))


def test_sorted_keys_leave_the_axes_in_order(model, tmp_path):
    first = plan(
        model, "--mesh", "z=2,b=3", "--pin", "x0=[z, b]", "-o", tmp_path / "plan.json", "--emit", tmp_path / "first"
    )
    assert first["axes"] == ["z", "b"]
    sort_keys(tmp_path / "plan.json")
    plan(model, "--from", tmp_path / "plan.json", "--emit", tmp_path / "again")
    assert contents(tmp_path / "again") == contents(tmp_path / "first")
    sort_keys(tmp_path / "again/manifest.json")
    assert list(read_manifest(tmp_path / "again").mesh) == ["z", "b"]


def test_sorted_keys_get_a_warning_if_the_plan_lists_no_axes(model, stored, caplog):
    stored.write_text(stored.read_text().replace(' "axes": ["a","b"],', ""))
    shardwright.load_plan(stored, model)
    assert "reordered" not in caplog.text
    sort_keys(stored)
    shardwright.load_plan(stored, model)
    assert "keys were reordered, so its mesh a=2,b=4" in caplog.text


def test_names_and_paths_need_not_be_utf_8(model, tmp_path):
    """The two weights differ only in a byte of Latin-1, and one activation has a character that is cut short."""
    content = model.read_bytes()
    for plain, odd in {b"w0": b"w\xe9", b"w1": b"w\xe8", b"h1": b"\xe2\x82"}.items():
        content = content.replace(b"\x02" + plain, b"\x02" + odd)
    odd, stored = tmp_path / os.fsdecode(b"mod\xe8le.onnx"), tmp_path / "plan.json"
    odd.write_bytes(content)
    first = plan(odd, "--mesh", "a=2", "--pin", os.fsdecode(b"w\xe8=[a, _]"), "-o", stored)
    assert plan(odd, "--from", stored) == first
    assert json.loads(command("explain", stored, "--json"))

    layouts = {name: each.layout for name, each in shardwright.load_plan(stored, odd).tensors.items()}
    assert layouts["w\U0010fee8"] == "[a, _]"
    (tmp_path / "pins.json").write_text(json.dumps({"w\U0010fee9": "[_, a]"}))
    for pins in ({"w\U0010fee9": "[_, a]"}, tmp_path / "pins.json"):
        assert shardwright.plan(odd, "a=2", pins=pins).tensors["w\U0010fee9"].layout == "[_, a]"


def test_a_later_version_is_refused(model, stored):
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"version": 99}))
    with pytest.raises(Refused, match="99"):
        plan(model, "--from", stored)


def test_a_second_graph_takes_the_layouts_of_the_weights(stored, tmp_path):
    def weights(file):
        tensors = json.loads(file.read_text())["stages"][0]["tensors"]
        return {tensor["name"]: tensor["layout"] for tensor in tensors if "weight" in tensor}

    second = saved(perceptron(4096, 30, 2), tmp_path / "second.onnx")
    plan(second, "--mesh", "a=2,b=4", "--pins", stored, "-o", tmp_path / "second.json")
    assert weights(tmp_path / "second.json") == {"w0": "[a, b]", "w1": "[3*b, _]"}


def test_a_refusal_leaves_the_earlier_plan_whole(model, stored):
    before = stored.read_bytes()
    with pytest.raises(Refused):
        plan(model, "--mesh", "a=2", "--memory", 100, "-o", stored)
    assert stored.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [
        ("--devices", 6, "--train"),
        ("--mesh", "a=2,b=3", "--train", "--recompute=selective", "--pin", "h1=[_, b]", "--pin", "w2=[a, _]"),
        ("--recipe", "dp=2,tp=3,zero=3,microbatch=1,recompute=full,overlap_tp=1,fused=1", "--train"),
        ("--recipe", "dp=6,zero=1,overlap_dp=0", "--train", "--cluster", "h100"),
        ("--recipe", "tp=3"),
        ("--mesh", "a=2,b=8", "--pin", "x0=[_, a*b]", "--cluster", "a100"),
    ],
)
def test_version_2_gives_back_the_whole_summary(model, tmp_path, options):
    first = plan(model, *options, "-o", tmp_path / "plan.json")
    again = plan(model, "--from", tmp_path / "plan.json", "-o", tmp_path / "again.json")
    assert json.loads((tmp_path / "plan.json").read_text())["version"] == 2
    assert again == {key: value for key, value in first.items() if key != "meshes"}
    assert (tmp_path / "again.json").read_text() == (tmp_path / "plan.json").read_text()


@pytest.mark.parametrize(
    ("keywords", "version"),
    [
        ({}, 1),
        ({"train": True, "recompute": True, "microbatches": 3}, 1),
        ({"train": True, "recompute": "selective"}, 2),
        ({"train": True, "microbatches": "search"}, 2),
        ({"train": True, "whole_step": True}, 2),
    ],
)
def test_a_plan_that_needs_nothing_new_stays_at_version_1(model, tmp_path, keywords, version):
    made = shardwright.plan(model, "a=2", cluster=cluster_file(tmp_path), **keywords)
    made.save(tmp_path / "plan.json")
    stored = json.loads((tmp_path / "plan.json").read_text())
    assert stored["version"] == version
    assert shardwright.load_plan(tmp_path / "plan.json", model).summary == made.summary
    if version == 1 and keywords:
        assert stored["settings"]["training"] == {
            "optimizer": "adam",
            "frozen": [],
            "recompute": True,
            "microbatches": 3,
        }


@pytest.fixture
def trained(model):
    plan(model, "--train", "--recipe", "dp=2,zero=3", "-o", model.parent / "plan.json")
    return model.parent / "plan.json"


def test_pins_take_version_2(model, trained):
    def weights(summary):
        return {each["weight"]: each["layout"] for each in summary["gradients"]}

    pinned = plan(model, "--train", "--mesh", "dp=2,tp=1", "--pins", trained)
    assert weights(pinned) == weights(plan(model, "--from", trained))


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", 1, "need version 2"),
        ("settings training recompute", "often", "often"),
        ("settings training execution fused", 1, "fused"),
        ("settings recipe zero", 7, "zero"),
        ("summary recipe", {"dq": 2}, "recipe: 'dq'"),
        ("summary one_device", {"seconds": -1}, "one_device: seconds"),
        ("stage axes", ["dp", "dp"], "axes must name each axis"),
        ("stage step", None, "step"),
        ("stage step microbatches", 0, "microbatches"),
        ("stage step microbatches", 4, "microbatches"),
        ("stage step microbatches", 2**40, "microbatches"),
        ("stage step recomputed_layers", 1000, "recomputed_layers"),
        ("stage step loss_chunks", 2, "loss_chunks"),
        ("node equal_gradients", ["dp"], "equal_gradients has 'dp'"),
        ("node equal_gradients", ["cp"], "equal_gradients: 'cp'"),
        ("weight gradient_layout", "[_]", "'w0': gradient_layout"),
        ("weight gradient_layout", "[_, _] max(dp)", "'w0'"),
        ("weight shared_gradient_layout", "[_, _]", "'w0'"),
        ("weight state_layout", "[_, _] sum(dp)", "'w0': its state_layout"),
        ("input gradient_layout", "[dp, _]", "'x0': it has no gradient"),
    ],
)
def test_a_bad_value_is_refused_by_name(model, trained, place, value, message):
    stored = json.loads(trained.read_text())
    stage = stored["stages"][0]
    tensors = {tensor["name"]: tensor for tensor in stage["tensors"]}
    parts = {"stage": stage, "node": stage["nodes"][0], "weight": tensors["w0"], "input": tensors["x0"]}
    *path, key = place.split()
    holder = stored
    for word in path:
        holder = parts.get(word) or holder[word]
    holder[key] = value
    trained.write_text(json.dumps(stored))
    with pytest.raises(Refused, match=rf"plan\.json.*{message}"):
        plan(model, "--from", trained)
