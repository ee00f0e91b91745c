"""Plans one call of a module, and generates what runs it."""

import contextlib
import math
from collections.abc import Collection
from typing import NamedTuple

from torch import Tensor, nn

from shardwright._errors import Refusal
from shardwright.torch._distribute import variants
from shardwright.torch._distribute.batches import Shapes, rows_in, whole_shapes
from shardwright.torch._distribute.exports import Exports
from shardwright.torch._distribute.graphs import results_in, trained_by, with_only, with_plain_reshapes
from shardwright.torch._distribute.microbatches import Microbatching, as_one_microbatch, in_microbatches, loss_of
from shardwright.torch._distribute.pipeline.inference import InTurn
from shardwright.torch._distribute.pipeline.stages import depth_of
from shardwright.torch._distribute.pipeline.training import Scheduled
from shardwright.torch._distribute.planning import Planner, microbatches_of
from shardwright.torch._distribute.variants import Placement, Variant, shared_outputs
from shardwright.torch._plan import Plan
from shardwright.torch._reader import Model
from shardwright.torch._stored import distinct_tensors

# Stages restrict what a script may do with its model, so unasked they must gain this much.
LEAST_STAGES_GAIN = 1.15
# An estimate leaves out the packing of buckets and the wait for the slowest rank at each collective, and a search picks
# the plan that such errors favour most. So it must gain this much on plain data parallelism.
LEAST_SEARCH_GAIN = 1.1
PLAINEST = {"cp": 1, "ep": 1, "pp": 1, "tp": 1, "zero": 0}


class Request(NamedTuple):
    """`module` has whole tensors on the meta device, and `shapes` are those of the joined batch."""

    module: nn.Module
    exports: Exports
    shapes: Shapes
    ones: frozenset[str]
    outputs: Collection[str] | None
    with_gradients: bool

    @property
    def stored(self) -> dict[str, Tensor]:
        return distinct_tensors(self.module)

    def read(self, shapes: Shapes | None = None, least: int = 2) -> Model:
        model = with_plain_reshapes(
            self.exports.read(self.module, shapes or self.shapes, self.ones, least), self.stored
        )
        return model if self.outputs is None else with_only(model, self.stored, self.outputs)

    def split(self, whole: Model, plan: Plan) -> Microbatching:
        rows, count = rows_in(self.shapes), microbatches_of(plan)
        for name, shape in self.shapes.items():
            if shape and shape[0] != rows:
                raise Refusal(
                    f"the module cannot run in microbatches: {name} does not have a row for each of the batch"
                )
        shapes = {name: (rows // count, *shape[1:]) if shape else () for name, shape in self.shapes.items()}
        coupling = plan.summary["training"].get("coupling_nodes", ())
        # The whole batch's trace is the one to follow, also for a microbatch of one row.
        return in_microbatches(whole, self.read(shapes, least=1), self.stored, count, coupling)


class Planned(NamedTuple):
    model: Model
    plan: Plan
    trains: bool
    split: Microbatching | None = None


def check_outputs(request: Request, model: Model) -> None:
    """An output's first dimension must be the batch. That it has a fitting size may be chance, so it must grow too."""
    rows, shared = rows_in(request.shapes), shared_outputs(model)
    leading = {name: int(each.shape[0]) for name, each in results_in(model.outputs).items() if name not in shared}
    doubled = {name: 2 * size for name, size in leading.items()}
    if leading and not request.exports.is_checked:
        with contextlib.suppress(Refusal):  # The module may take no other batch.
            larger = results_in(request.read(whole_shapes(request.shapes, 2)).outputs)
            doubled |= {name: int(larger[name].shape[0]) for name in leading.keys() & larger.keys()}
    for name, size in leading.items():
        if not rows or size % rows or doubled[name] != 2 * size:
            raise Refusal(f"the first dimension of the output {name} is not the batch; leave it out with `outputs`")
    request.exports.is_checked = True


def check_constants(model: Model) -> None:
    for name, constant in model.constants.items():
        if constant.is_meta:
            raise Refusal(f"the tensor {name} is on the meta device, and is no parameter or buffer; make it a buffer")
        if isinstance(constant, nn.Parameter):
            raise Refusal(
                f"forward reads a parameter, {name}, that the module does not list, and so would not train it"
            )


def check_updates(request: Request, planned: Planned) -> None:
    for name in planned.model.updates if depth_of(planned.plan) > 1 else ():
        if isinstance(request.stored[name], nn.Parameter):
            raise Refusal(f"the module cannot run in stages: each call changes the parameter {name}")


def plan_training(request: Request, model: Model, planner: Planner) -> Planned:
    rows = rows_in(request.shapes)
    plan = planner.for_training(model, rows)
    if microbatches_of(plan) > 1:
        with contextlib.nullcontext() if planner.fixes_microbatch() else contextlib.suppress(Refusal):
            return Planned(model, plan, True, request.split(model, plan))
        plan = planner.for_training(model, rows, whole=True)
    return Planned(model, plan, True, as_one_microbatch(model, shared_outputs(model)) if depth_of(plan) > 1 else None)


def stages_within(seconds: float, request: Request, model: Model, planner: Planner) -> Planned | None:
    """The best recipe, if it has stages and microbatches, takes no longer than that, and suits the module."""
    with contextlib.suppress(Refusal):
        loss_of(model)
        plan = planner.with_keys().for_training(model, rows_in(request.shapes))
        if depth_of(plan) > 1 and microbatches_of(plan) > 1 and plan.seconds <= seconds:
            return Planned(model, plan, True, request.split(model, plan))
    return None


def plan_with_stages_if_better(request: Request, model: Model, planner: Planner) -> Planned:
    try:
        flat = plan_training(request, model, planner.without_stages())
    except Refusal:  # It may not fit.
        if staged := stages_within(math.inf, request, model, planner):
            return staged
        raise
    return stages_within(flat.plan.seconds / LEAST_STAGES_GAIN, request, model, planner) or flat


def unless_plainest_will_do(searched: Planned, request: Request, planner: Planner) -> Planned:
    with contextlib.suppress(Refusal):  # It may not fit.
        plain = plan_training(request, searched.model, planner.with_keys(**PLAINEST))
        if plain.plan.seconds <= LEAST_SEARCH_GAIN * searched.plan.seconds:
            return plain
    return searched


def plan_call(request: Request, planner: Planner, placement: Placement | None) -> Planned:
    """There is no `placement` until the example has its plan."""
    model = request.read()
    check_outputs(request, model)
    check_constants(model)
    if not request.with_gradients or not any(trained_by(model, name) for name in model.reaches):
        pins = placement and placement.pins_for(model, shared_outputs(model))
        planned = Planned(model, planner.for_inference(model, pins), False)
    else:
        search = plan_with_stages_if_better if planner.leaves_stages_open() else plan_training
        planned = search(request, model, planner)
        if planner.recipe is None and not planner.mesh and not planner.pins:
            planned = unless_plainest_will_do(planned, request, planner)
    check_updates(request, planned)
    return planned


def plans_for(split: Microbatching, plan: Plan, planner: Planner, placement: Placement) -> list[Plan]:
    """For one microbatch, and for the counts."""
    if plan.recipe and depth_of(plan) > 1:  # Alone, a microbatch would seem to have the room of all those in flight.
        planner = planner.with_keys(recompute=plan.recipe["recompute"])
    plans = [planner.for_training(split.model, 0, whole=True) if microbatches_of(plan) > 1 else plan]
    if split.counts:
        pins = placement.pins_for(split.counts, frozenset(split.counts.reaches))
        plans.append(planner.without_stages().for_inference(split.counts, pins))
    return plans


def variant_for(planned: Planned, planner: Planner, placement: Placement) -> Variant:
    model, plan, trains, split = planned
    if split:
        return Scheduled(model, split, plans_for(split, plan, planner, placement), placement, microbatches_of(plan))
    if trains:
        return variants.for_training(model, plan, placement)
    return (InTurn if depth_of(plan) > 1 else variants.for_inference)(model, plan, placement)
