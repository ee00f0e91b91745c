"""A call's inputs and outputs, between the ranks that own their rows and the stages."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from shardwright._aten import value_named
from shardwright._plan import Plan
from shardwright.torch._distribute.executables import Tensors
from shardwright.torch._distribute.pipeline.rows import Output, Rows
from shardwright.torch._distribute.pipeline.stages import depth_of, stages_of
from shardwright.torch._distribute.variants import Placement


def dividing_axes(mesh: Mapping[str, int], rows: Iterable[int]) -> list[str]:
    """The mesh's first axes, as many as split each of those counts of rows evenly."""
    axes, common = list(mesh), math.gcd(*rows)
    while common % math.prod(mesh[each] for each in axes):
        axes.pop()
    return axes


class Ends:
    """`plan` is for one of `count` microbatches. A stage has the tensors in `rows` split on `axes`, and others whole.

    `needs` has, for each input that is computed before the microbatches, the inputs that it is computed from.
    """

    def __init__(
        self,
        plan: Plan,
        placement: Placement,
        axes: Sequence[str],
        rows: Collection[str],
        count: int = 1,
        needs: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        everyone, depth = placement.target.everyone, depth_of(plan)
        self._rows = Rows(everyone, placement.target.groups.size, math.prod(placement.mesh[each] for each in axes))
        self._readers, self.outputs = dict[str, set[int]](), dict[str, Output]()
        for at, stage in enumerate(stages_of(plan)):
            for name in (each for input in stage.inputs for each in (needs or {}).get(input, [input]) if each in rows):
                self._readers.setdefault(name, set()).add(at % depth)
            for name in stage.outputs:
                shape, dtype = plan.tensors[name].shape, value_named(plan.tensors[name].dtype)
                shape = (shape[0] * count // everyone.size, *shape[1:]) if name in rows else shape
                self.outputs[name] = Output(at % depth, shape, dtype, name in rows)

    def spread(self, tensors: Tensors) -> Tensors:
        """This rank's piece of the inputs that have rows, and that its stages need."""
        return self._rows.spread(tensors, self._readers)

    def collect(self, made: Tensors) -> Tensors:
        return self._rows.collect(made, self.outputs)
