"""Plans for a distributed module: a search for the example, then others that keep its mesh and weights' layouts."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright._engine import Cluster
from shardwright._errors import Refusal
from shardwright._native import Path
from shardwright._recipes import Recipe
from shardwright.torch._distribute.pipeline.stages import depth_of, readers_of
from shardwright.torch._plan import Plan, plan_model
from shardwright.torch._reader import Model

LAYOUT_KEYS = ("dp", "cp", "tp", "pp", "ep", "zero", "sequence_parallel")
STAGE_KEYS = ("virtual_stages", "schedule")
RANK_KEYS = ("dp", "cp", "tp", "pp")  # Whose product is the devices.
# Sequence parallelism doubles the count of collectives and suits only some lengths, so unasked it must gain this much.
LEAST_SEQUENCE_GAIN = 1.05


def microbatches_of(plan: Plan) -> int:
    return int(plan.summary.get("training", {}).get("microbatches", 1))


@dataclasses.dataclass(frozen=True)
class Planner:
    """`mesh` is None until the first plan has chosen it. It is one stage's, and `stages` has each weight's readers."""

    devices: int
    mesh: Mapping[str, int] | None
    recipe: Recipe | None
    pins: Mapping[str, str] | Path | None
    cluster: Cluster | None
    memory: int | str | None
    is_settled: bool = False
    stages: Mapping[str, Sequence[int]] | None = None

    def settled_by(self, plan: Plan) -> "Planner":
        pins = {name: each.layout for name, each in plan.tensors.items() if each.role == "parameter"}
        recipe, stages = None, readers_of(plan) if depth_of(plan) > 1 else None
        if plan.recipe and not self.mesh and plan.summary["recipe_gives_mesh"]:
            keys = LAYOUT_KEYS + (() if stages is None else STAGE_KEYS)
            recipe = (self.recipe or {}) | {key: plan.recipe[key] for key in keys if key in plan.recipe}
        return dataclasses.replace(self, mesh=plan.mesh, recipe=recipe, pins=pins, is_settled=True, stages=stages)

    def with_keys(self, **keys: int | str) -> "Planner":
        return dataclasses.replace(self, recipe=(self.recipe or {}) | keys)

    def leaves_stages_open(self) -> bool:
        """Whether the user has not spoken of stages, and has left ranks for them."""
        recipe = self.recipe or {}
        return not self.mesh and recipe.keys().isdisjoint(("pp", *STAGE_KEYS)) and self._ranks(RANK_KEYS) < self.devices

    def without_stages(self) -> "Planner":
        """Once settled, it plans for the ranks of one stage."""
        if self.is_settled:
            return dataclasses.replace(self, stages=None)
        return self if self.recipe is None else self.with_keys(pp=1)

    def _ranks(self, keys: Sequence[str]) -> int:
        return math.prod(int((self.recipe or {}).get(key, 1)) for key in keys)

    def _options(self, model: Model, pins: Any) -> dict[str, Any]:
        options: dict[str, Any] = {"pins": pins, "cluster": self.cluster, "memory": self.memory}
        if self.is_settled:
            read = {each for node in model.nodes for each in node.inputs}.union(model.inputs, model.reaches)
            options["pins"] = {name: layout for name, layout in pins.items() if name in read}
            if self.stages is not None:
                options["stages"] = {name: each for name, each in self.stages.items() if name in read}
        return options

    def for_inference(self, model: Model, layouts: Mapping[str, str] | None = None) -> Plan:
        """`layouts` are those in which the user holds the weights and wants the outputs."""
        options = self._options(model, self.pins if layouts is None else layouts)
        if self.mesh and self.stages is None:
            return plan_model(model, self.mesh, False, paired=True, **options)
        keys = (*RANK_KEYS, "ep", "virtual_stages")
        recipe = None if self.recipe is None else {"pp": 1} | {k: self.recipe[k] for k in keys if k in self.recipe}
        return plan_model(model, None, False, devices=self.devices, recipe=recipe, **options)

    def length_unit(self) -> int:
        """What must divide the sequence."""
        return self._ranks(["cp"])

    def fixes_microbatch(self) -> bool:
        return "microbatch" in (self.recipe or {})

    def _recipe_for(self, rows: int, whole: bool) -> Recipe:
        """A batch that the microbatch does not divide takes the next smaller one that does."""
        recipe = dict(self.recipe or {})
        most = recipe.pop("microbatch", None)
        if most is None or whole:
            return recipe
        dp = int(recipe.get("dp", self.devices // self._ranks(RANK_KEYS)))
        if recipe.keys() & RANK_KEYS and 0 < dp <= rows and rows % dp == 0:
            most = max(each for each in range(1, min(int(most), rows // dp) + 1) if rows // dp % each == 0)
        return recipe | {"microbatch": most}

    def for_training(self, model: Model, rows: int, whole: bool = False) -> Plan:
        """With `whole`, the batch is one microbatch."""
        options = self._options(model, self.pins) | {"execution": {"loops": False}}
        recompute = (self.recipe or {}).get("recompute", "full" if model.trace.checkpointed else "search")
        if self.recipe is None:
            place: dict[str, Any] = {"devices": None if self.mesh else self.devices}
            count = 1 if whole else "search"
            return plan_model(
                model, self.mesh, True, whole_step=True, microbatches=count, recompute=recompute, **place, **options
            )
        recipe = self._recipe_for(rows, whole) | ({} if recompute == "search" else {"recompute": recompute})
        options |= {"devices": self.devices, "microbatches": 1 if whole else None}

        def planned(**keys: int) -> Plan:
            return plan_model(model, None, True, recipe=recipe | keys, **options)

        if self.is_settled and recipe.get("sequence_parallel"):
            with contextlib.suppress(Refusal):  # This length may not divide.
                return planned()
            return planned(sequence_parallel=0)
        plan = planned()
        if "sequence_parallel" not in recipe and plan.recipe and plan.recipe["sequence_parallel"]:
            with contextlib.suppress(Refusal):  # It may not fit.
                plain = planned(sequence_parallel=0)
                return plain if plain.seconds <= LEAST_SEQUENCE_GAIN * plan.seconds else plan
        return plan
