"""MindSpore's cells, and plans in MindSpore's terms. docs/mindspore.md is the manual.

Only `plan` and `Layout.build` import MindSpore.
"""

from shardwright.mindspore._cell import FOR_SHARD, plan
from shardwright.mindspore._checkpoint import read_pins, write_checkpoint
from shardwright.mindspore._layouts import Layout, layout, layouts, strategies, strategy

__all__ = [
    "FOR_SHARD",
    "Layout",
    "layout",
    "layouts",
    "plan",
    "read_pins",
    "strategies",
    "strategy",
    "write_checkpoint",
]
