"""Conversions to and from MindSpore's forms. test_mindspore_package.py hands the results to MindSpore itself."""

import json

import pytest
import shardwright
from shardwright import Refusal
from shardwright.mindspore import Layout, layout, layouts, read_pins, strategy, write_checkpoint

MESH = {"dp": 2, "tp": 4}
SHAPE = (16, 24)
BLOCKS = [
    "[_, _]",
    "[_, tp]",
    "[tp, dp]",
    "[dp*tp, _]",
    "[tp*dp, _]",
    "[tp/2, tp%2]",
    "[dp*tp/2, tp%2]",
    "[_, tp%2*dp]",
]


def plan_with(weight_layout):
    graph = shardwright.Graph()
    graph.node("mindspore.MatMul", [graph.input("x", [8, SHAPE[0]]), graph.parameter("fc.weight", SHAPE)], "y")
    graph.output("y")
    return shardwright.plan(graph, MESH, pins={"fc.weight": weight_layout}, even=True)


def product(*texts):
    inputs = [{"shape": shape, "layout": text} for shape, text in zip([[8, 16], SHAPE], texts, strict=True)]
    return shardwright.query(op="mindspore.MatMul", inputs=inputs, mesh=MESH)


def test_an_answer_by_layout_converts():
    answer = product("[dp, tp/2]", "[tp/2, tp%2]")
    assert strategy(answer) == ((2, 2), (2, 2))
    names = ("dp", "tp/2", "tp%2")
    assert layouts(answer, MESH) == (Layout((2, 2, 2), names, names[:2]), Layout((2, 2, 2), names, names[1:]))


def test_an_answer_by_strategy_converts():
    call = {"op": "MatMul", "inputs": [{"shape": [8, 16]}, {"shape": SHAPE}], "devices": 16}
    answer = shardwright.query(call, strategy=((2, 4), (4, 1)))
    assert strategy(answer) == ((2, 4), (4, 1))
    assert [each.dims for each in layouts(answer)] == [("d0", "d1"), ("d1", "d2")]
    assert layouts(answer)[0].device_matrix == (2, 4, 1, 2)
    listed = shardwright.query(call)
    assert strategy(listed["strategies"][0]) == ((1, 1), (1, 1))
    with pytest.raises(Refusal, match="pass one of them"):
        strategy(listed)


@pytest.mark.parametrize(
    ("call", "count"),
    [
        ({"op": "mindspore.MatMul", "inputs": [{"shape": [8, 6]}, {"shape": [6, 4]}]}, 12),
        ({"op": "mindspore.Add", "inputs": [{"shape": [8, 1]}, {"shape": [4]}]}, 9),
        ({"op": "mindspore.Tile", "inputs": [{"shape": [4, 2]}], "attrs": {"dims": [4, 1, 2]}}, 13),
        ({"op": "mindspore.FillV2", "inputs": [{"shape": [2], "dtype": "int64", "value": [8, 4]}, {"shape": []}]}, 9),
    ],
)
def test_the_counts_of_an_answer_by_layout_give_the_same_slices(call, count):
    answers = [each for each in shardwright.query(call, mesh=MESH)["strategies"] if "strategy" in each]
    assert len(answers) == count
    for answer in answers:
        again = shardwright.query(call, devices=8, strategy=strategy(answer))
        assert again["outputs"][0]["slice_shape"] == answer["outputs"][0]["local_shape"]


@pytest.mark.parametrize("text", ["[_, 3*tp]", "[_, _] sum(tp)", "[(2:tp)(8), _]"])
def test_a_layout_that_mindspore_lacks_is_refused(text):
    with pytest.raises(Refusal, match="only equal blocks"):
        layout(text, SHAPE, MESH)


def test_a_strided_answer_has_no_counts():
    with pytest.raises(Refusal, match="strided"):
        strategy(product("[_, _]", "[_, 3*tp]"))


def test_a_checkpoint_has_mindspores_form(tmp_path):
    graph = shardwright.Graph()
    graph.node("mindspore.MatMul", [graph.input("x", [4096, 32]), graph.parameter("fc.weight", [32, 64])], "y")
    graph.output("y")
    plan = shardwright.plan(graph, MESH, pins={"x": "[dp, _]", "fc.weight": "[_, tp]", "y": "[dp, tp]"})
    write_checkpoint(plan, tmp_path / "s.json")
    item = {"dev_matrix": [2, 4], "tensor_map": [-1, 0], "tensor_shape": [32, 64]}
    assert json.loads((tmp_path / "s.json").read_text()) == {
        "current_stage": 1,
        "parallel_strategy_item": {"MatMul_fc.weight": {"stage": 0, "parallel_strategy": [[2, 1], [1, 4]]}},
        "parallel_layout_item": {
            "fc.weight": item | {"field": 0, "opt_weight_shard_step": 0, "opt_weight_shard_size": 0}
        },
    }


@pytest.mark.parametrize("text", BLOCKS)
@pytest.mark.filterwarnings("ignore:no strategy gives MindSpore")
def test_a_checkpoint_is_read_back_on_any_mesh_of_its_devices(text, tmp_path):
    write_checkpoint(plan_with(text), tmp_path / "s.json")
    for mesh in (MESH, {"all": 8}, {"a": 4, "one": 1, "b": 2}):
        [pin] = read_pins(tmp_path / "s.json", mesh, {"fc.weight": SHAPE}).values()
        for rank in range(8):
            assert (
                shardwright.shard(pin, SHAPE, mesh, rank).indices == shardwright.shard(text, SHAPE, MESH, rank).indices
            )


def test_a_refused_checkpoint_leaves_no_file(tmp_path):
    with pytest.raises(Refusal, match=r"fc\.weight: .*3\*tp"):
        write_checkpoint(plan_with("[_, 3*tp]"), tmp_path / "s.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dev_matrix": [2, 2]}, "not of the 6 devices"),
        ({"dev_matrix": [3, 2]}, "does not fit the axis"),
        ({"tensor_map": [2, -1]}, "does not fit the shape"),
        ({"tensor_map": "01"}, "tensor_map must be a list"),
        ({"tensor_shape": [6, 5]}, "not the weight's"),
        ({"param_split_shape": [2, 4]}, "by hand"),
    ],
)
def test_a_bad_checkpoint_is_refused(change, message, tmp_path):
    item = {"dev_matrix": [2, 3], "tensor_map": [1, 0], "tensor_shape": [6, 6]} | change
    (tmp_path / "s.json").write_text(json.dumps({"parallel_layout_item": {"w": item}}))
    with pytest.raises(Refusal, match=rf"s\.json: w: .*{message}"):
        read_pins(tmp_path / "s.json", {"a": 2, "b": 3}, {"w": [6, 6]})


@pytest.mark.parametrize(
    ("pins", "counts", "dealt"),
    [
        # The weight is stored split, and gathered for the product.
        ({"x": "[dp*tp, _]", "w": "[dp, _]", "y": "[dp*tp, _]"}, [[8, 1], [1, 1]], "[_, _]"),
        # The counts agree, but MindSpore makes neighbouring ranks the copies.
        ({"x": "[_, _]", "w": "[_, tp]", "y": "[_, tp]"}, [[1, 1], [1, 4]], "[_, dp*tp/2]"),
    ],
)
def test_a_checkpoints_strategies_and_layouts_agree(pins, counts, dealt, tmp_path):
    graph = shardwright.Graph()
    graph.node("mindspore.MatMul", [graph.input("x", [65536, 32]), graph.parameter("w", [32, 64])], "y")
    graph.output("y")
    plan, path = shardwright.plan(graph, MESH, pins=pins), tmp_path / "s.json"
    with pytest.warns(UserWarning, match="slices of w, so their readers' are left out"):
        write_checkpoint(plan, path)
    assert (json.loads(path.read_text())["parallel_strategy_item"], read_pins(path, MESH)) == ({}, {"w": pins["w"]})
    with pytest.warns(UserWarning, match="will store w otherwise"):
        write_checkpoint(plan, path, keep="strategies")
    assert json.loads(path.read_text())["parallel_strategy_item"]["MatMul_w"]["parallel_strategy"] == counts
    assert read_pins(path, MESH) == {"w": dealt}
