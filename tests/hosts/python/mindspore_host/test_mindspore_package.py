"""What MindSpore's own code makes of the conversions. Its parallel compiler needs Ascend or a GPU, and is not run."""

import json
import runpy
import sys

import numpy as np
import pytest
import shardwright
from shardwright.mindspore import layout, layouts, read_pins, strategy, write_checkpoint
from test_mindspore import BLOCKS, MESH, SHAPE, plan_with, product

mindspore = pytest.importorskip("mindspore")
slicing = pytest.importorskip("mindspore.parallel._tensor")

WEIGHT = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)


def our_slice(text, rank):
    indices = shardwright.shard(text, SHAPE, MESH, rank).indices
    return WEIGHT[np.ix_(*([index for run in runs for index in run] for runs in indices))]


def test_shard_takes_the_strategy_and_the_layouts():
    answer = product("[dp, tp]", "[tp, _]")
    assert mindspore.ops.MatMul().shard(strategy(answer)).attrs["in_strategy"] == ((2, 4), (4, 1))
    built = tuple(each.build() for each in layouts(answer, MESH))
    assert [each["tensor_map"] for each in mindspore.ops.MatMul().shard(built).attrs["in_layout"]] == [(1, 0), (0, -1)]


@pytest.mark.parametrize("text", BLOCKS)
def test_a_layout_gives_each_rank_the_same_elements(text):
    built = layout(text, SHAPE, MESH).build().to_dict()
    expanded = slicing._expand_layout(built["device_matrix"], built["tensor_map"], SHAPE)
    for rank in range(8):
        theirs = slicing._load_tensor(mindspore.Tensor(WEIGHT), *expanded, rank)
        np.testing.assert_array_equal(theirs.ravel(), our_slice(text, rank).ravel())


@pytest.mark.parametrize("text", BLOCKS)
@pytest.mark.filterwarnings("ignore:no strategy gives MindSpore")
def test_mindspore_merges_our_slices_by_our_checkpoint(text, tmp_path):
    write_checkpoint(plan_with(text), tmp_path / "s.json")
    item = json.loads((tmp_path / "s.json").read_text())["parallel_layout_item"]["fc.weight"]
    # The tool takes and gives tensors in the file's dimensions, which may be more than the weight's.
    local = np.array(item["tensor_shape"]) // slicing._get_tensor_strategy(item["dev_matrix"], item["tensor_map"])
    files = {rank: str(tmp_path / f"rank{rank}.ckpt") for rank in range(8)}
    for rank, file in files.items():
        piece = mindspore.Tensor(our_slice(text, rank).reshape(local))
        mindspore.save_checkpoint([{"name": "fc.weight", "data": piece}], file)
    mindspore.transform_checkpoint_by_rank(0, files, str(tmp_path / "whole.ckpt"), str(tmp_path / "s.json"))
    whole = mindspore.load_checkpoint(str(tmp_path / "whole.ckpt"))["fc.weight"].asnumpy()
    np.testing.assert_array_equal(whole, WEIGHT.reshape(item["tensor_shape"]))


def test_the_example(tmp_path, monkeypatch, request):
    monkeypatch.setattr(sys, "argv", ["shard_mlp.py", str(tmp_path / "s.json")])
    example = runpy.run_path(str(request.config.rootpath / "examples/mindspore/shard_mlp.py"))
    assert all("in_layout" in operator.attrs for operator in example["operators"])
    assert set(mindspore.parallel.build_searched_strategy(str(tmp_path / "s.json"))) == {"up.weight", "down.weight"}
    assert read_pins(tmp_path / "s.json", MESH) == {"up.weight": "[_, tp]", "down.weight": "[tp, _]"}
