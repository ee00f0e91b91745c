"""What a layout means for one rank, and the texts of simple ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shardwright._engine import query
from shardwright._native import Mesh


class Axis(NamedTuple):
    """A mesh axis, or a part of one such as "tp/2". A rank's coordinate on it is `rank // stride % size`."""

    name: str
    size: int
    stride: int


class Shard(NamedTuple):
    """What one rank holds of a tensor.

    `indices` has, for each dimension, the runs of indices that it holds, in order. `blocks` has the axes that cut each
    dimension into blocks, the outermost first, or is None if the layout is strided. `pending` is the ranks whose
    contents `reduce` combines into the tensor's: only this one, unless a reduction is pending. `copies` is the ranks
    whose contents are the same as this one's, itself among them.
    """

    shape: tuple[int, ...]
    indices: tuple[tuple[range, ...], ...]
    even: bool
    blocks: tuple[tuple[Axis, ...], ...] | None
    pending: tuple[int, ...]
    reduce: str
    copies: tuple[int, ...]


def shard(layout: str, shape: Sequence[int], mesh: Mesh, rank: int = 0) -> Shard:
    """What `rank` holds of a tensor of that whole shape, in a layout such as "[dp, 3*tp]"."""
    answer = query(shard={"layout": layout, "shape": shape, "mesh": mesh, "rank": rank})
    blocks = answer["blocks"]
    return Shard(
        shape=tuple(answer["shape"]),
        indices=tuple(tuple(range(*run) for run in runs) for runs in answer["indices"]),
        even=answer["even"],
        blocks=None if blocks is None else tuple(tuple(Axis(**axis) for axis in axes) for axes in blocks),
        pending=tuple(answer["pending"]),
        reduce=answer["reduce"],
        copies=tuple(answer["copies"]),
    )


def layout_text(dims: Sequence[Sequence[str]]) -> str:
    """From the axes that split each dimension."""
    return f"[{', '.join('*'.join(axes) or '_' for axes in dims)}]"


def rows_layout(ndim: int, axes: Sequence[str] = ()) -> str:
    """Dimension 0 is split on the axes, and the others are whole."""
    return layout_text([axes, *[()] * ndim][:ndim])


def without_windows(layout: str) -> str:
    """Each `window(...)` of a layout that the engine wrote gives way to the split that it surrounds."""
    return re.sub(r"window\((.*?)\)", r"\1", layout)
