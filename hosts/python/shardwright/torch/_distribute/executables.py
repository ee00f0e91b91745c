"""A program's generated code, ready to run: forward alone, or under autograd."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from shardwright.torch._distribute.coalesce import coalesced
from shardwright.torch._distribute.code import TensorType, Var, free_variables, live_calls
from shardwright.torch._distribute.compiling import Compiler
from shardwright.torch._distribute.function import Function
from shardwright.torch._distribute.parts import Part
from shardwright.torch._distribute.step import StepProgram
from shardwright.torch._distribute.tracing import Tracer, Writer
from shardwright.torch._distribute.translate import Translator
from shardwright.torch._nodes import Node
from shardwright.torch._process_groups import ProcessGroups

Tensors = dict[str, Tensor]  # Local ones, by name.


class Target(NamedTuple):
    """What code is generated for. `dtypes` are those in which the model holds its parameters and buffers."""

    groups: ProcessGroups  # The ranks of one stage.
    everyone: ProcessGroups
    tracer: Tracer
    dtypes: Mapping[str, torch.dtype]
    reduce_dtype: torch.dtype | None


class Context(NamedTuple):
    """Of one call. `seed` is the same on every rank."""

    seed: Tensor
    compiler: Compiler | None


class Executable:
    """Every rank constructs one at the same time. A rank that cannot generate its code makes all of them refuse."""

    def __init__(self, program: StepProgram, nodes: Sequence[Node], target: Target) -> None:
        self.program = program = coalesced(program, target.groups)
        self._groups, self._device = ProcessGroups(target.groups.mesh, program.parts), target.groups.device
        collectives = iter(list(self._groups.connect(program.parts)))
        writer = Writer(target.tracer, Var(TensorType.dense((), torch.int64)))
        parts = [Part(each, collectives) for each in program.parts]
        translator = Translator(program, parts, nodes, writer, target.reduce_dtype)
        stored = [translator.input(id, target.dtypes.get(name)) for name, id in program.stored.items()]
        with target.everyone.raising_on_all_ranks():
            self._generate(translator, stored)

    def _generate(self, translator: Translator, stored: list[Var]) -> None:
        raise NotImplementedError

    def _write_forward(self, translator: Translator) -> tuple[list[Var], list[Var]]:
        inputs = [translator.input(id) for id in self.program.inputs.values()]
        translator.run(self.program.forward)
        return inputs, [translator.required(id) for id in self.program.outputs.values()]

    def _arguments(self, tensors: Tensors, context: Context) -> list[Tensor]:
        return [context.seed, *(tensors[name] for name in (*self.program.stored, *self.program.inputs))]


class Forward(Executable):
    def _generate(self, translator: Translator, stored: list[Var]) -> None:
        translator.publish_lazily()
        inputs, outputs = self._write_forward(translator)
        self._function = Function(
            translator.writer.calls, [translator.writer.seed, *stored, *inputs], outputs, self._device
        )

    def __call__(self, tensors: Tensors, context: Context) -> Tensors:
        results = self._function(self._arguments(tensors, context), context.compiler)
        return dict(zip(self.program.outputs, results, strict=True))


class Backward(NamedTuple):
    """Its function takes the saved tensors and then the outputs' gradients, and gives those of `weights`."""

    function: Function
    weights: list[str]


class ForwardAndBackward(Executable):
    """The backward pass has code for each set of outputs that get gradients, so the others cost nothing."""

    def _generate(self, translator: Translator, stored: list[Var]) -> None:
        translator.publish_lazily()
        inputs, outputs = self._write_forward(translator)
        self._turn, self._backwards = translator, dict[tuple[str, ...], Backward]()
        self._saved: list[Var] = []
        self._backward_for(tuple(self.program.seeds))
        writer = translator.writer
        self._function = Function(writer.calls, [writer.seed, *stored, *inputs], outputs + self._saved, self._device)

    def _backward_for(self, outputs: tuple[str, ...]) -> Backward:
        if outputs not in self._backwards:
            translator, program = self._turn.continued(), self.program
            seeds = [translator.input(program.seeds[name]) for name in outputs]
            for name in program.seeds.keys() - outputs:
                translator.omit(program.seeds[name])
            translator.run(program.backward)
            gradients = {name: each for name, id in program.gradients.items() if (each := translator.get(id))}
            results = list(gradients.values())
            calls = live_calls(translator.writer.calls, results)
            if not self._backwards:  # The first is for all outputs, and reads the most.
                self._saved = [each for each in free_variables(calls, results) if each not in seeds]
            self._backwards[outputs] = Backward(
                Function(calls, self._saved + seeds, results, self._device), list(gradients)
            )
        return self._backwards[outputs]

    def forward(self, tensors: Tensors, context: Context) -> tuple[Tensors, list[Tensor]]:
        """The outputs, and what the backward pass reads."""
        results = self._function(self._arguments(tensors, context), context.compiler)
        return dict(zip(self.program.outputs, results, strict=False)), results[len(self.program.outputs) :]

    def backward(self, saved: list[Tensor], gradients: Tensors, context: Context) -> Tensors:
        """Empties `saved`, so that each tensor is freed after its last use."""
        function, weights = self._backward_for(tuple(gradients))
        saved += gradients.values()
        return dict(zip(weights, function(saved, context.compiler), strict=True))
