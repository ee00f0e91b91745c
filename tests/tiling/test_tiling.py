"""Tiling through the command line: queries, a rank's slice, a whole plan, a user's plugin and the CANN bridge."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, Refused, parse, shardwright

USER_TILER = BUILD / "tests/tiling/user_tiler.so"
EXAMPLE = ROOT / "examples/transformer"


def ask(query):
    command = [BUILD / "bin/shardwright", "query"]
    return json.loads(
        subprocess.run(command, input=json.dumps(query), capture_output=True, text=True, check=True).stdout
    )


def ask_tile(op, *shapes, **more):
    return ask({"tile": {"op": op, "inputs": [{"shape": shape} for shape in shapes], "soc": "Ascend910A", **more}})


def tile(words, *more):
    return json.loads(shardwright("tile", *words.split(), *more, "--json"))


def plan_tiling(model, soc, *more):
    return json.loads(shardwright("plan", model, "--soc", soc, "--json", *more))["tiling"]


@pytest.fixture
def small_model(tmp_path):
    text = "g (float[64,32] x, float[32,48] w) => (float[64,48] y) { p = MatMul(x, w) r = Relu(p) y = Softmax(r) }"
    onnx.save(parse(text), tmp_path / "model.onnx")
    return [tmp_path / "model.onnx", "--mesh", "dp=4", "--pin", "x=[dp, _]", "--pin", "p=[dp, _]", "--pin", "r=[dp, _]"]


def test_the_small_queries():
    assert ask({"op_type": {"op": "HSwish"}}) == {"ok": True, "op_type": "HardSwish"}
    assert ask({"device_shape": {"shape": [20, 40], "dtype": "int8", "to": "FRACTAL_NZ"}})["shape"] == [2, 2, 16, 32]
    assert "FRACTAL_Q" in ask({"device_shape": {"shape": [4], "to": "FRACTAL_Q"}})["error"]["message"]


def test_explained_tiles_cover_the_space():
    answer = ask_tile("Less", [1201, 1], [997], explain=True)
    visits = np.zeros(answer["space"], int)
    for each in (each for core in answer["cores"] for each in core):
        visits[tuple(slice(start, start + size) for start, size in zip(each["start"], each["size"], strict=True))] += 1
    assert visits.shape == (1201, 997)
    assert (visits == 1).all()
    assert len(answer["cores"]) == answer["block_dim"] == 32


def test_refusals_have_codes():
    assert ask_tile("TopK", [4])["error"]["code"] == "no_tiler"
    assert ask_tile("Abs", [4], soc="Ascend1")["error"]["code"] == "unknown_soc"
    assert "cannot explain more than" in ask_tile("Abs", [2**40], explain=True)["error"]["message"]


def test_an_odd_attribute_matters_only_if_the_kernel_reads_it():
    assert ask_tile("ReduceSum", [4, 4], attrs={"input_names": ["x"]})["ok"]
    assert "attribute axis" in ask_tile("ReduceSum", [4, 4], attrs={"axis": [[0], [1]]})["error"]["message"]


def test_a_strategy_tiles_the_slice():
    reduce = tile("ReduceSum --in 64x1024 --attr axis=1 --soc Ascend910A --devices 8 --strategy ((2,4),)")
    assert reduce["node"]["inputs"][0]["shape"] == [32, 256]
    assert reduce["sharding"]["forward"][0]["op"] == "AllReduce"
    fill = tile("FillV2 --in 2:int64=[64,48] --in scalar --soc Ascend310 --devices 8 --strategy ((4,2),())")
    assert fill["node"]["outputs"][0]["shape"] == [16, 24]
    with pytest.raises(Refused, match="strategy"):
        tile("Abs --in 8 --soc Ascend310 --devices 8")


def test_people_see_the_split_the_balance_and_the_buffers():
    words = "MatMul --in 512x512:float16 --in 512x512:float16 --format FRACTAL_NZ --soc Ascend910A"
    text = shardwright("tile", *words.split())
    for expected in ("[32, 32, 16, 16]", "Split", "32 of 32", "balance of 1.00", "L0C"):
        assert expected in text


def test_a_plan_is_tiled_on_local_shapes(small_model):
    model, *pins = small_model
    tiling = plan_tiling(model, "Ascend910B1", *pins)
    assert [(node["op_type"], node["space"]) for node in tiling["nodes"]] == [
        ("BatchMatMul", [1, 16, 48, 32]),
        ("ReLU", [16 * 48]),
    ]
    assert (tiling["without_tiler"], tiling["refused"]) == (1, 0)
    assert plan_tiling(model, "Ascend910A", *pins)["refused"] == 1  # Its cube has no float32.
    assert "1 without a tiler" in shardwright("plan", *small_model, "--soc", "Ascend910B1")


def test_an_unknown_soc_leaves_no_programs(small_model, tmp_path):
    with pytest.raises(Refused, match="Ascend1"):
        shardwright("plan", *small_model, "--soc", "Ascend1", "--emit", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_example_s_arithmetic_is_all_tiled():
    tiling = plan_tiling(EXAMPLE / "model.onnx", "Ascend910B1", "--mesh", "dp=2,tp=4", "--pins", EXAMPLE / "pins.yaml")
    arithmetic = {"onnx.MatMul", "onnx.Add", "onnx.Mul"}
    assert arithmetic <= {node["op"] for node in tiling["nodes"]}
    assert arithmetic.isdisjoint(each["op"] for each in tiling["untiled"])
    assert tiling["refused"] == 0


def test_a_plugin_adds_an_operator_and_a_chip(small_model):
    plugin = ("--plugins", USER_TILER)
    assert tile("Softmax --in 6x100 --soc Ascend910A", *plugin)["block_dim"] == 3
    assert tile("Abs --in 8x100 --soc Quad", *plugin)["tiling_data"] == "0200000000000000"
    assert tile("Abs --in 8x100 --soc Ascend910A", *plugin)["tiling_key"] == 1101
    assert "block_dim 4" in shardwright("tile", "Abs", "--in", "8", "--soc", "Quad", *plugin)
    assert plan_tiling(small_model[0], "Quad", *small_model[1:], *plugin)["tiled"] == 3


def test_cann_answers_with_the_users_compile_info(tmp_path):
    (tmp_path / "info.json").write_text('{"core_num": 7}')
    cann = ("--cann", BUILD / "tests/tiling/cann/3")
    answer = tile("Add --in 8 --in 8 --soc Ascend910A", *cann, "--compile-info", tmp_path / "info.json")
    assert answer["block_dim"] == 7
    assert json.loads(bytes.fromhex(answer["tiling_data"]))["info"] == {"core_num": 7}
    with pytest.raises(Refused, match="compile-info"):
        tile("Add --in 8 --in 8 --soc Ascend910A", *cann)


def test_cann_is_told_the_soc(tmp_path, monkeypatch):
    monkeypatch.delenv("ASCEND_OPP_PATH", raising=False)
    (tmp_path / "info.json").write_text("{}")
    cann = ("--cann", BUILD / "tests/tiling/cann/4", "--compile-info", tmp_path / "info.json")
    assert json.loads(bytes.fromhex(tile("Abs --in 8 --soc Ascend950", *cann)["tiling_data"]))["soc"] == "Ascend950"
    with pytest.raises(Refused, match="does not take the SoC 'Quad'"):
        tile("Abs --in 8 --soc Quad", *cann)
