"""A stage's generated code for one microbatch, and the state of its passes during one call."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from shardwright.torch._distribute.code import Call, Var, free_variables, live_calls
from shardwright.torch._distribute.executables import Context, Executable, Target, Tensors
from shardwright.torch._distribute.function import Function
from shardwright.torch._distribute.pipeline.deferring import calls_apart, steps_apart
from shardwright.torch._distribute.step import StepProgram
from shardwright.torch._distribute.translate import Translator
from shardwright.torch._nodes import Node


class Draft(NamedTuple):
    """A backward pass. `first` gives `returned` and `carried`, and from those `second` gives `results`."""

    first: list[Call]
    second: list[Call]
    given: list[Var]  # The outputs' gradients, and the accumulators.
    returned: dict[str, Var]
    carried: list[Var]
    results: list[Var]

    @property
    def outputs(self) -> list[Var]:
        return [*self.returned.values(), *self.carried]


class Backward(NamedTuple):
    first: Function
    second: Function
    returned: list[str]  # The received tensors whose gradients `first` gives.


class StageCode(Executable):
    """Weights are published once, each microbatch adds to their gradients, and the last one reduces the sums.

    `seeded` names the outputs that get a gradient. With `defers`, the weights' gradients are left to the second half of
    each backward pass, as the zero-bubble schedules have it.
    """

    def __init__(
        self, program: StepProgram, nodes: Sequence[Node], target: Target, seeded: Collection[str], defers: bool
    ) -> None:
        self.seeded, self.defers = [name for name in program.seeds if name in seeded], defers
        super().__init__(program, nodes, target)

    def _generate(self, translator: Translator, stored: list[Var]) -> None:
        program = self.program
        for bucket in program.publish:
            translator.run(bucket)
        moved = {each.operands[0]: each.results[0] for bucket in program.publish for each in bucket}
        published = [translator.required(moved.get(id, id)) for id in program.stored.values()]
        self.publish = Function(translator.writer.calls, stored, published, self._device)
        turn = translator.continued()
        inputs, outputs = self._write_forward(turn)
        drafts = [self._write_backward(turn.continued(), is_last) for is_last in (False, True)]
        read = dict.fromkeys(x for each in drafts for x in free_variables(each.first, each.outputs))
        given = {x for each in drafts for x in each.given}
        saved = [each for each in read if each not in given]
        arguments = [turn.writer.seed, *published, *inputs]
        self.forward = Function(turn.writer.calls, arguments, outputs + saved, self._device)
        self.earlier, self.last = (self._functions(each, saved) for each in drafts)

    def _write_backward(self, translator: Translator, is_last: bool) -> Draft:
        program = self.program
        for id in program.seeds.values():
            translator.omit(id)
        seeds = [translator.input(program.seeds[name]) for name in self.seeded]
        sums = [translator.accumulator(id) for id in program.accumulators]
        steps = [each for each in program.backward if is_last or not each.is_last_only]
        # If no stage waits for this one, its reductions had better overlap the pass.
        early, late = steps_apart(program, steps, self.defers) if program.returned or self.defers else (steps, [])
        translator.run(early)
        returned = {name: each for name, id in program.returned.items() if (each := translator.get(id))}
        first, second, rest = translator.writer.calls, list[Call](), translator.continued()
        rest.run(late)
        if self.defers:
            first, second = calls_apart(first, list(returned.values()))
        results = [rest.required(id) for id in program.gradients.values()] if is_last else sums
        second = live_calls(second + rest.writer.calls, results)
        carried = free_variables(second, results)
        first = live_calls(first, [*returned.values(), *carried])
        return Draft(first, second, seeds + sums, returned, carried, results)

    def _functions(self, draft: Draft, saved: list[Var]) -> Backward:
        first = Function(draft.first, saved + draft.given, draft.outputs, self._device)
        return Backward(first, Function(draft.second, draft.carried, draft.results, self._device), [*draft.returned])

    def filled(self, id: int, value: float) -> Tensor:
        dtype = self.program.values[id].dtype
        return torch.full(self.program.local_shape(id), value, dtype=dtype, device=self._device)


class StageRun:
    """One call's passes through a stage. Each function empties its list, so a tensor is freed after its last use."""

    def __init__(self, code: StageCode, tensors: Tensors, count: int, context: Context) -> None:
        self._code, self._program, self._last, self._context = code, code.program, count - 1, context
        self._published = code.publish([tensors[name] for name in self._program.stored], context.compiler)
        self._sums: list[Tensor] = []
        self._kept: dict[int, list[Tensor]] = {}  # By microbatch, for its next phase.

    def forward(self, at: int, tensors: Tensors) -> Tensors:
        program, (seed, compiler) = self._program, self._context
        arguments = [seed + at, *self._published, *(tensors[name] for name in program.inputs)]
        results = self._code.forward(arguments, compiler)
        self._kept[at] = results[len(program.outputs) :]
        return dict(zip(program.outputs, results, strict=False))

    def backward(self, at: int, seeds: Tensors) -> Tensors:
        """The gradients of those received tensors that the loss depends on."""
        code, program, arguments = self._code, self._program, self._kept.pop(at)
        first, _, returned = code.last if at == self._last else code.earlier
        if at == 0:
            self._sums = [code.filled(id, 0) for id in program.accumulators]
        arguments += [*(seeds.pop(name) for name in code.seeded), *self._sums]
        if at == self._last:
            self._sums, self._published = [], []
        results = first(arguments, self._context.compiler)
        if code.defers or at == self._last:
            self._kept[at] = results[len(returned) :]
        return dict(zip(returned, results, strict=False))

    def weights(self, at: int) -> Tensors:
        """After the last microbatch, the weights' gradients."""
        code = self._code
        results = (code.last if at == self._last else code.earlier).second(self._kept.pop(at), self._context.compiler)
        return dict(zip(self._program.gradients, results, strict=True)) if at == self._last else {}
