"""A call whose backward pass runs inside it, microbatch by microbatch. Autograd's then hands over the gradients."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

import shardwright
from shardwright._errors import Refusal
from shardwright.torch._distribute.autograd import Passes, differentiated, keeps_graph
from shardwright.torch._distribute.executables import Context, Tensors
from shardwright.torch._distribute.graphs import results_in, trained_by
from shardwright.torch._distribute.microbatches import Microbatching
from shardwright.torch._distribute.pipeline.course import Course
from shardwright.torch._distribute.pipeline.ends import Ends, dividing_axes
from shardwright.torch._distribute.pipeline.passes import StageCode, StageRun
from shardwright.torch._distribute.pipeline.stages import own_stages, stages_of
from shardwright.torch._distribute.pipeline.timetable import Action
from shardwright.torch._distribute.step import training_program
from shardwright.torch._distribute.variants import Placement, forward_only, shared_outputs
from shardwright.torch._plan import Plan
from shardwright.torch._reader import Model

Parts = dict[str, list[Tensor]]


def orders_of(plan: Plan, count: int) -> list[list[Action]]:
    """For each pipeline rank."""
    if not (pipeline := plan.summary.get("pipeline")):
        return [[Action(0, at, phase) for at in range(count) for phase in ("forward", "backward")]]
    orders = shardwright.schedule(pipeline["schedule"], pipeline["ranks"], pipeline["virtual_stages"], count)
    return [[Action(*each) for each in order] for order in orders]


def mean_of(parts: list[Tensor]) -> Tensor:
    stacked = torch.stack(parts)
    is_exact = not stacked.is_floating_point() and not stacked.is_complex()
    return (stacked.sum(0) // len(parts)).to(stacked.dtype) if is_exact else stacked.mean(0)


def nearest_power_of_two(number: float) -> float:
    return 2.0 ** round(math.log2(abs(number))) if number and math.isfinite(number) else 1.0


def add_to(sums: Tensors, addends: Mapping[str, Tensor]) -> None:
    sums.update({name: sums[name] + each if name in sums else each for name, each in addends.items()})


class Scheduled:
    """`plans` are for one of `count` microbatches and, if `split` has any, for the counts."""

    def __init__(
        self, whole: Model, split: Microbatching, plans: Sequence[Plan], placement: Placement, count: int
    ) -> None:
        plan, stages, orders = plans[0], stages_of(plans[0]), orders_of(plans[0], count)
        self._loss, self._count, self._everyone = split.loss, count, placement.target.everyone
        self._differentiable = [name for name in whole.reaches if trained_by(whole, name)]
        self._shared = list(shared_outputs(split.model) - split.rows)
        trained = trained_by(split.model, split.loss)
        self._weights = sorted(name for name in trained if placement.holders.get(name, 0) == placement.place)
        self._has_float16 = any(each.dtype == "float16" for each in plan.tensors.values())
        self._scale = 1.0  # Of the loss, in the passes.

        inputs = {name: int(x.shape[0]) // count for name, x in results_in(whole.inputs.values()).items() if x.shape}
        axes = dividing_axes(placement.mesh, inputs.values())
        counts = frozenset(results_in(split.counts.outputs) if split.counts else ())
        needs = dict.fromkeys(counts, split.counts.inputs) if split.counts else {}
        self._ends = Ends(plan, placement, axes, split.rows.union(inputs), count, needs)
        self._counts = forward_only(split.counts, plans[1], placement, counts, axes) if split.counts else None
        if all(counts.isdisjoint(each.inputs) for each in stages[placement.place :: len(orders)]):
            self._counts = None

        layouts = placement.layouts(split.model, plan, counts | (split.model.reaches.keys() - split.rows), axes)
        self._loss_stage = next(at for at, each in enumerate(stages) if split.loss in each.outputs)
        sent = [(x.source, x.tensor) for each in stages for x in each.receives if x.has_gradient]
        seeded, defers = [*sent, (self._loss_stage, split.loss)], any(each.phase == "weights" for each in orders[0])
        self._codes = {
            at: StageCode(
                training_program(each, placement.target.groups.rank, layouts),
                split.model.nodes,
                placement.target,
                [name for source, name in seeded if source == at],
                defers,
            )
            for at, each in own_stages(plan, placement.place).items()
        }
        self._course = Course(plan, placement, {at: x.program for at, x in self._codes.items()}, orders, trained)

    def _seeded(self, stage: int, given: Tensors) -> Tensors:
        """The whole loss is the mean of the microbatches'."""
        if stage == self._loss_stage:
            code = self._codes[stage]
            add_to(given, {self._loss: code.filled(code.program.seeds[self._loss], self._scale / self._count)})
        return given

    def _passes(self, tensors: Tensors, batches: Sequence[Tensors], context: Context) -> tuple[Parts, Tensors]:
        """Each microbatch's outputs, and the gradients of this rank's weights."""
        runs, parts, gradients = dict[int, StageRun](), defaultdict[str, list[Tensor]](list), dict[str, Tensor]()

        def perform(action: Action, given: Tensors) -> Tensors:
            stage, at, phase = action
            if phase == "lend":
                return tensors
            if phase == "backward":
                return runs[stage].backward(at, self._seeded(stage, given))
            if phase == "forward":
                given = tensors | batches[at] | given
                if stage not in runs:  # It now has the weights that it borrows.
                    runs[stage] = StageRun(self._codes[stage], given, self._count, context)
                made = runs[stage].forward(at, given)
                for name in made.keys() & self._ends.outputs.keys():
                    parts[name].append(made[name])
                return made
            made = runs[stage].weights(at) if phase == "weights" else given
            add_to(gradients, {name: made[name] for name in self._weights if name in made})
            return made

        self._course.run(perform)
        return parts, gradients

    def _forward(self, tensors: Tensors, context: Context) -> tuple[Tensors, list[Tensor]]:
        inputs = self._ends.spread(tensors)
        tensors = tensors | (self._counts(tensors | inputs, context) if self._counts else {})
        pieces = {name: each.tensor_split(self._count) for name, each in inputs.items()}
        batches = [{name: each[at] for name, each in pieces.items()} for at in range(self._count)]
        parts, gradients = self._passes(tensors, batches, context)
        joins = {name: torch.cat if each.has_rows else mean_of for name, each in self._ends.outputs.items()}
        outputs = {name: joins[name](parts.pop(name)) for name in list(parts)}
        gradients |= {name: torch.zeros_like(tensors[name]) for name in self._weights if name not in gradients}
        return self._ends.collect(outputs), [gradients[name] for name in self._weights]

    def _handed_over(self, gradients: Sequence[Tensor], factor: Tensor) -> Tensors:
        if factor.is_cpu and factor.item() == 1 and not keeps_graph():
            return dict(zip(self._weights, gradients, strict=True))
        scale = torch.Tensor.mul if keeps_graph() else torch.Tensor.mul_
        return {name: scale(each, factor) for name, each in zip(self._weights, gradients, strict=True)}

    def __call__(self, tensors: Tensors, parameters: Mapping[str, Tensor], context: Context) -> Tensors:
        used, again = self._scale, tensors if self._has_float16 else None

        def backward(gradients: list[Tensor], seeds: Tensors) -> Tensors:
            """A loss is scaled to keep float16 gradients in range. So for a new scale the passes must run again."""
            if others := seeds.keys() - {self._loss}:
                cause = f"with microbatches or stages only {self._loss} has a gradient"
                raise Refusal(f"{cause}, so a loss cannot be computed from {min(others)}")
            seed = seeds[self._loss]
            if again is None or (scale := nearest_power_of_two(seed.item())) == used:
                return self._handed_over(gradients, seed / used)
            self._scale = scale
            gradients.clear()
            return self._handed_over(self._forward(again, context)[1], seed / scale)

        forward, outputs = functools.partial(self._forward, tensors, context), list(self._ends.outputs)
        passes = Passes(forward, backward, outputs, self._differentiable, self._shared, self._everyone)
        # A rank that trains nothing still takes part in `backward`.
        weights = {name: parameters[name] for name in self._weights} or {"": torch.empty(0, requires_grad=True)}
        return differentiated(passes, weights)
