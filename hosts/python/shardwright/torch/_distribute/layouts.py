"""Layouts for the generated code: those that DTensor can express, and those of gradients."""

import functools
import re
from collections.abc import Mapping, Sequence

from shardwright._errors import Refusal
from shardwright._layouts import Shard, layout_text, shard, without_windows


@functools.lru_cache(maxsize=4096)
def _shard(layout: str, shape: tuple[int, ...], mesh: tuple[tuple[str, int], ...], rank: int) -> Shard:
    return shard(layout, shape, dict(mesh), rank)


def shard_of(layout: str, shape: Sequence[int], mesh: Mapping[str, int], rank: int = 0) -> Shard:
    """A window counts as the shard that it surrounds."""
    return _shard(without_windows(layout), tuple(shape), tuple(mesh.items()), rank)


def nearest_expressible(layout: str, mesh: Mapping[str, int]) -> str:
    """DTensor splits into blocks, by whole axes, in the mesh's order. An axis stays on its first dimension."""
    dims = [re.findall(r"[A-Za-z_]\w*", each) for each in layout[1 : layout.index("]")].split(",") if each]
    places = {axis: next((at for at, axes in enumerate(dims) if axis in axes), None) for axis in mesh}
    return layout_text([[axis for axis in mesh if places[axis] == at] for at in range(len(dims))])


def addends_layout(layout: str, mesh: Mapping[str, int]) -> str:
    """That of a tensor's gradient, if the ranks that have copies of the tensor have addends of the gradient."""
    if "/" in layout or "%" in layout:
        raise Refusal(
            f"a gradient cannot go back over a halo to {layout}, which splits on a part of an axis; give a recipe"
        )
    idle = [axis for axis in mesh if axis not in re.findall(r"[A-Za-z_]\w*", layout)]
    return layout[: layout.index("]") + 1] + (f" sum({'*'.join(idle)})" if idle else "")
