"""A call without gradients. The whole batch goes through the stages in turn."""

import torch
from torch import Tensor

from shardwright.torch._distribute.executables import Context, Forward, Tensors
from shardwright.torch._distribute.graphs import results_in
from shardwright.torch._distribute.pipeline.course import Course
from shardwright.torch._distribute.pipeline.ends import Ends
from shardwright.torch._distribute.pipeline.stages import depth_of, own_stages, stages_of
from shardwright.torch._distribute.pipeline.timetable import Action
from shardwright.torch._distribute.step import inference_program
from shardwright.torch._distribute.variants import Placement, shared_outputs
from shardwright.torch._plan import Plan
from shardwright.torch._reader import Model


class InTurn:
    def __init__(self, model: Model, plan: Plan, placement: Placement) -> None:
        shared, target, depth = shared_outputs(model), placement.target, depth_of(plan)
        layouts = placement.layouts(model, plan, shared)
        self._codes = {
            at: Forward(inference_program(each, target.groups.rank, layouts), model.nodes, target)
            for at, each in own_stages(plan, placement.place).items()
        }
        actions = [Action(at, 0, "forward") for at in range(len(stages_of(plan)))]
        programs = {at: each.program for at, each in self._codes.items()}
        self._course = Course(plan, placement, programs, [actions[place::depth] for place in range(depth)], None)
        ends = results_in([*model.inputs.values(), *model.outputs])
        self._ends = Ends(plan, placement, [*placement.mesh], {x for x, each in ends.items() if each.shape} - shared)

    @torch.no_grad()
    def __call__(self, tensors: Tensors, _: object, context: Context) -> Tensors:
        tensors, outputs = tensors | self._ends.spread(tensors), dict[str, Tensor]()

        def perform(action: Action, given: Tensors) -> Tensors:
            if action.phase != "forward":
                return tensors
            made = self._codes[action.stage](tensors | given, context)
            outputs.update((name, each) for name, each in made.items() if name in self._ends.outputs)
            return made

        self._course.run(perform)
        return self._ends.collect(outputs)
