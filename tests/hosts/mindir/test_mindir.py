"""MindIR through the command line and the package, with no MindSpore.

tests/hosts/python/mindspore_host/cells.py made the files, and the tests beside it run the programs.
"""

import json
from pathlib import Path

import pytest
import shardwright as package
from harness import ROOT, Refused, shardwright
from shardwright.mindspore import FOR_SHARD, read_pins, strategies, write_checkpoint

HERE = Path(__file__).parent
ENCODER, SHARDED, DYNAMIC = (HERE / f"{name}.mindir" for name in ("encoder", "sharded", "dynamic"))
MLP = {"dense1.weight": "[tp, _]", "dense2.weight": "[_, tp]"}


def layouts_in(plan, *names):
    return [plan.tensors[name].layout for name in names]


def test_tensors_have_the_networks_own_names():
    tensors = {each["name"]: each for each in json.loads(shardwright("tensors", ENCODER, "--json"))}
    assert (tensors["input_data"]["role"], tensors["output"]["shape"]) == ("input", [4, 8, 16])
    assert (tensors["dense1.weight"]["role"], tensors["dense1.weight"]["shape"]) == ("weight", [32, 16])
    assert any(name.startswith("dense1.MatMul-op") and each["module"] == "dense1" for name, each in tensors.items())


def test_a_plan_is_saved_explained_reported_and_emitted_again(tmp_path):
    pins = [word for name, layout in MLP.items() for word in ("--pin", f"{name}={layout}")]
    outputs = ["-o", tmp_path / "plan.json", "--report", tmp_path / "plan.html", "--emit", tmp_path / "first"]
    summary = json.loads(shardwright("plan", ENCODER, "--mesh", "tp=2", *pins, *outputs, "--json"))
    assert summary["collectives"]
    assert not summary["warnings"]
    assert next(iter(summary["collectives"])) in shardwright("explain", tmp_path / "plan.json")
    assert "dense1.weight" in (tmp_path / "plan.html").read_text()
    shardwright("plan", ENCODER, "--from", tmp_path / "plan.json", "--emit", tmp_path / "second")
    programs = json.loads((tmp_path / "first/manifest.json").read_text())["programs"]
    assert programs == ["rank0.mindir", "rank1.mindir"]
    assert all(
        (tmp_path / "first" / each).read_bytes() == (tmp_path / "second" / each).read_bytes() for each in programs
    )


def test_training_is_planned_from_the_forward_pass():
    assert package.plan(ENCODER, "dp=2", train=True).summary["optimizer_bytes"] > 0


def test_a_transformer_goes_from_graph_to_tiles():
    tiling = json.loads(shardwright("plan", ENCODER, "--mesh", "tp=2", "--soc", "Ascend910B1", "--json"))["tiling"]
    assert {"SoftmaxV2", "LayerNorm", "Transpose", "BiasAdd", "MatMul"} <= {each["op_type"] for each in tiling["nodes"]}
    assert {each["op"] for each in tiling["untiled"]} <= {"mindspore.Reshape", "mindspore.Split"}


def test_strategies_are_pins_with_mindspores_order_of_ranks():
    # The axis of repeated calculation comes last, so the first weight's two pieces are on `a`.
    plan = package.plan(SHARDED, "a=2,b=2")
    assert layouts_in(plan, "x", "up", "down") == ["[_, _]", "[_, a]", "[b, _]"]
    assert layouts_in(plan, *(name for name in plan.tensors if "Add" in name and "input" in name)) == ["[a*b, _]"] * 2
    assert layouts_in(package.plan(SHARDED, devices=4), "up", "down") == ["[_, tp/2]", "[tp%2, _]"]
    assert layouts_in(package.plan(SHARDED, "a=2,b=2", pins={"u*": "[b, _]"}), "up") == ["[b, _]"]
    assert not package.plan(SHARDED, "a=1").collectives


def test_a_plan_comes_back_as_strategies_and_a_checkpoint(tmp_path):
    plan = package.plan(ENCODER, "tp=2", pins=MLP, expressible=FOR_SHARD)
    assert all("strategy" in node for node in plan.nodes)
    assert [each[1] for scope, each in strategies(plan).items() if "dense1-Dense/MatMul" in scope] == [(2, 1)]
    write_checkpoint(plan, tmp_path / "s.json", keep="strategies")
    assert MLP.items() <= read_pins(tmp_path / "s.json", plan.mesh).items()


def test_a_dynamic_extent_takes_its_value_from_dim():
    assert package.plan(DYNAMIC, "tp=2", dims={"x.0": 6}).tensors["output"].shape == (12, 16)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("branch", "--mesh tp=2", "Default/Partial-op0.*`if` or a `while`"),
        ("accumulate", "--mesh tp=2", "AssignAdd.*in place"),
        ("dynamic", "--mesh tp=2", "--dim x.0=N"),
        ("dynamic", "--mesh tp=2 --dim x.0=4 --dynamic x.0", "only fixed extents"),
        ("sharded", "--mesh tp=3", r"shard\(\) of 'Default/MatMul"),
        ("sharded", "--recipe tp=4", r"shard\(\) strategies"),
        ("encoder", "--mesh tp=3 --pin dense1.weight=[tp,_]", "dense1.weight.*uneven"),
    ],
)
def test_what_cannot_be_planned_is_refused_by_name(model, options, message, tmp_path):
    with pytest.raises(Refused, match=message):
        shardwright("plan", HERE / f"{model}.mindir", *options.split(), "--emit", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "data", [b"", ENCODER.read_bytes()[:5000], (ROOT / "tests/fuzz/model.onnx").read_bytes()], ids=len
)
def test_a_file_that_is_not_mindir_is_refused(data, tmp_path):
    (tmp_path / "model.mindir").write_bytes(data)
    with pytest.raises(Refused, match=r"model\.mindir: .*(empty|not a MindIR model)"):
        shardwright("plan", tmp_path / "model.mindir", "--mesh", "tp=2")
