"""Works out how to split a neural network over many devices. docs/commands.md is the manual.

>>> plan = shardwright.plan("model.onnx", {"dp": 2, "tp": 4}, pins={"input_ids": "[dp, _]"})
>>> plan.emit("programs")
"""

from shardwright._engine import Engine, query
from shardwright._errors import Refusal
from shardwright._graph import Graph, Result
from shardwright._layouts import Axis, Shard, shard
from shardwright._plan import Plan, Tensor, Update, load_plan, plan, schedule

__all__ = [
    "Axis",
    "Engine",
    "Graph",
    "Plan",
    "Refusal",
    "Result",
    "Shard",
    "Tensor",
    "Update",
    "load_plan",
    "plan",
    "query",
    "schedule",
    "shard",
]
