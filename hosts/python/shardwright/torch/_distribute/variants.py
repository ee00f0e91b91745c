"""What runs one form of call at one set of shapes. Inputs and outputs are the rank's own rows."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from shardwright._errors import Refusal
from shardwright._layouts import rows_layout
from shardwright.torch._distribute.autograd import Passes, differentiated
from shardwright.torch._distribute.executables import Context, Forward, ForwardAndBackward, Target, Tensors
from shardwright.torch._distribute.graphs import results_in, trained_by
from shardwright.torch._distribute.step import inference_program, training_program
from shardwright.torch._plan import Plan
from shardwright.torch._reader import Model

# From local inputs and stored tensors, and the parameters themselves, to the outputs and the updated tensors.
Variant = Callable[[Tensors, Mapping[str, Tensor], Context], Tensors]


class Placement(NamedTuple):
    """Where the user holds things. A stored tensor that `weights` does not list is whole."""

    mesh: Mapping[str, int]
    weights: Mapping[str, str]
    holders: Mapping[str, int]  # With stages, each weight's pipeline rank.
    target: Target

    @property
    def place(self) -> int:
        """This rank's pipeline rank."""
        return self.target.everyone.rank // self.target.groups.size

    def layouts(self, model: Model, plan: Plan, whole: frozenset[str], axes: list[str] | None = None) -> dict[str, str]:
        """Inputs and outputs have their rows split on `axes`, by default all, but for those that are `whole`."""
        planned, held = ([each for each in mesh.items() if each[1] > 1] for mesh in (plan.mesh, self.mesh))
        if planned != held:
            raise Refusal(f"this call's plan has the mesh {plan.mesh}, and the weights {self.mesh}", "internal")
        layouts = {name: rows_layout(len(each.shape)) for name, each in plan.tensors.items() if each.role != "computed"}
        layouts |= self.weights
        splitting = [*self.mesh] if axes is None else axes
        for name, each in results_in([*model.inputs.values(), *model.outputs]).items():
            layouts[name] = rows_layout(len(each.shape), [] if name in whole else splitting)
        for name, output in model.updates.items():
            layouts[output] = self.weights.get(name) or rows_layout(len(plan.tensors[output].shape))
        return layouts

    def pins_for(self, model: Model, whole: frozenset[str]) -> dict[str, str]:
        """A plan for inference takes everything as it lies, and counts the outputs' way to their ranks."""
        ends = results_in([*model.inputs.values(), *model.outputs])
        rows = {name: rows_layout(len(each.shape), [*self.mesh]) for name, each in ends.items() if name not in whole}
        return {**self.weights, **rows}


def shared_outputs(model: Model) -> frozenset[str]:
    """Those of one element, which every rank gets."""
    return frozenset(name for name, each in results_in(model.outputs).items() if math.prod(map(int, each.shape)) == 1)


def forward_only(
    model: Model, plan: Plan, placement: Placement, whole: frozenset[str], axes: list[str] | None = None
) -> Forward:
    program = inference_program(plan, placement.target.groups.rank, placement.layouts(model, plan, whole, axes))
    return Forward(program, model.nodes, placement.target)


def for_inference(model: Model, plan: Plan, placement: Placement) -> Variant:
    code = forward_only(model, plan, placement, shared_outputs(model))

    def call(tensors: Tensors, _: Mapping[str, Tensor], context: Context) -> Tensors:
        with torch.no_grad():
            return code(tensors, context)

    return call


def for_training(model: Model, plan: Plan, placement: Placement) -> Variant:
    groups, shared = placement.target.groups, shared_outputs(model)
    program = training_program(plan, groups.rank, placement.layouts(model, plan, shared))
    code = ForwardAndBackward(program, model.nodes, placement.target)
    differentiable = [name for name in program.seeds if name in model.reaches and trained_by(model, name)]

    def call(tensors: Tensors, parameters: Mapping[str, Tensor], context: Context) -> Tensors:
        def backward(saved: list[Tensor], seeds: Tensors) -> Tensors:
            reached = frozenset[str]().union(*(model.reaches[name] for name in seeds))
            return {name: each for name, each in code.backward(saved, seeds, context).items() if name in reached}

        forward = functools.partial(code.forward, tensors, context)
        passes = Passes(forward, backward, list(program.outputs), differentiable, list(shared), groups)
        return differentiated(passes, {name: parameters[name] for name in program.gradients})

    return call
