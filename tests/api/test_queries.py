"""What bounds a query's answer, and what a query by strategy does with a rule's steps."""

import pytest
from shardwright import Refusal, query, shard


@pytest.mark.parametrize("layout", [f"[{2**40}*a]", f"[b*{2**30}*a]"])
def test_too_many_runs_are_refused_at_once(layout):
    with pytest.raises(Refusal, match="runs of dimension 0, which is above the limit"):
        shard(layout, [2**42], "a=2,b=2")
    move = {"shape": [2**42], "mesh": "a=2,b=2", "from": layout, "to": "[_]"}
    assert query(reshard=move)["bytes"] > 0
    with pytest.raises(Refusal, match="above the limit"):
        query(reshard=move | {"rank": 0})


def test_only_the_runs_that_a_rank_holds_count():
    held = shard("[b*2048*a]", [2**42], "a=2,b=4096", rank=3)
    assert len(held.indices[0]) == 2048


def test_too_long_a_list_of_strategies_is_refused_at_once():
    call = {"op": "onnx.Relu", "mesh": "a=2,b=2,c=2,d=2"}
    with pytest.raises(Refusal, match="above the limit"):
        query(**call, inputs=[{"shape": [2] * 32}])
    pending = f"[{', '.join('_' * 32)}] sum(a)"
    moved = query(**call | {"mesh": "a=2,b=2"}, inputs=[{"shape": [2] * 32, "layout": pending}])
    assert "ReduceScatter" in [step["op"] for step in moved["inputs"][0]["move"]]


def test_a_query_by_strategy_takes_steps_but_splits_no_whole_factor():
    inputs = [{"shape": [8, 8]}, {"shape": [4], "dtype": "int32"}, {"shape": [], "dtype": "int64", "value": 0}]
    rows = query(op="mindspore.Gather", inputs=inputs, devices=2, strategy=[[2, 1], [1]])
    assert rows["steps"]
    assert rows["forward"] == [{"op": "AllReduce", "reduce": "sum", "group": [0, 1]}]
    assert query(op="onnx.Softmax", inputs=[{"shape": [8, 2**24], "layout": "[_, a]"}], mesh="a=2")["steps"]
    with pytest.raises(Refusal, match="whole"):
        query(op="onnx.Softmax", inputs=[{"shape": [8, 8]}], devices=2, strategy=[[1, 2]])


def test_a_recipe_is_read_as_a_plan_reads_it():
    wanted = {"dp": 2, "recompute": "full", "fused": 1}
    assert query(recipe=" fused = 1, dp=2,recompute=full")["recipe"] == wanted
    assert query(recipe={"dp": "2", "tp": None, "recompute": "full", "fused": True})["recipe"] == wanted
    assert query(recipe="any")["recipe"] == query(recipe={})["recipe"] == {}
    with pytest.raises(Refusal, match="gives dp twice"):
        query(recipe="dp=2,dp=4")
