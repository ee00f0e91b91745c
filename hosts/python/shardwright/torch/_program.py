"""Runs one rank's program on local tensors."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shardwright import _rank_program as ir
from shardwright.torch._collectives import Collective
from shardwright.torch._kernels import invocation, primitive
from shardwright.torch._nodes import Node
from shardwright.torch._rng import ShardRng
from shardwright.torch._token_chain import TokenChain

Values = dict[ir.ValueId, Any]
Fetch = Callable[[str, TokenChain | None], Tensor]  # Gives a stored tensor's shard.


class Instruction(NamedTuple):
    """An instruction of the program, bound to the kernel or process group that runs it."""

    action: Callable[..., Any] | str  # A string is the name of a stored tensor.
    operands: Sequence[ir.ValueId]
    results: Sequence[ir.ValueId]
    has_backward: bool  # Of a collective: whether the backward pass makes its transpose.


class Step(NamedTuple):
    """One load, reshard or node of the plan."""

    instructions: list[Instruction]
    remade: list[Instruction]  # Reshards whose results this step reads. They are run again for its backward pass.
    dead: list[ir.ValueId]  # The values that nothing reads after it.


class RemadeCopies:
    """Hooks that make autograd save a reference in place of each resharded copy, or view of one.

    `values` is empty until the backward pass remakes the copies, and is freed with the last such reference.
    """

    def __init__(self, copies: Values) -> None:
        self._ids = {(each.untyped_storage().data_ptr(), each.dtype): id for id, each in copies.items() if each.numel()}
        self.values: Values = {}

    def pack(self, tensor: Tensor) -> Any:
        id = self._ids.get((tensor.untyped_storage().data_ptr(), tensor.dtype))
        return tensor.detach() if id is None else (self, id, tensor.shape, tensor.stride(), tensor.storage_offset())

    @staticmethod
    def unpack(packed: Any) -> Any:
        return packed if isinstance(packed, Tensor) else packed[0].values[packed[1]].as_strided(*packed[2:])


def execute(instructions: Sequence[Instruction], values: Values, chain: TokenChain | None, fetch: Fetch | None) -> None:
    for action, operand_ids, result_ids, has_backward in instructions:
        operands = [values[each] for each in operand_ids]
        if isinstance(action, str):
            assert fetch
            results = fetch(action, chain)
        elif isinstance(action, Collective) and chain and has_backward:
            results = chain.communicate(action, action.backward, operands[0], keep=action.reduce != "sum")
        elif isinstance(action, Collective):
            results = action(operands[0].detach())
        else:
            results = action(*operands)
        made = zip(result_ids, results if isinstance(results, tuple | list) else [results], strict=False)
        values.update((id, value) for id, value in made if id is not None)


def execute_without_saving_copies(step: Step, values: Values, chain: TokenChain) -> None:
    """Frees resharded operands, such as a gathered weight, and remakes them before the backward pass, as FSDP does."""
    made = {id for each in step.remade for id in each.results}
    sources = sorted({id for each in step.remade for id in each.operands if id is not None} - made)
    read = made.intersection(id for each in step.instructions for id in each.operands)
    copies = RemadeCopies({id: values[id] for id in read})
    with torch.autograd.graph.saved_tensors_hooks(copies.pack, RemadeCopies.unpack):
        execute(step.instructions, values, chain, None)
    saved = weakref.ref(copies)

    def remake(gradients: Sequence[Tensor | None], kept: Sequence[Tensor]) -> Sequence[Tensor | None]:
        again: Values = dict(zip(sources, kept, strict=True))
        execute(step.remade, again, None, None)
        if waiting := saved():
            waiting.values = {id: again[id] for id in read}
        return gradients

    results = [id for each in step.instructions for id in each.results if id is not None and id not in step.dead]
    results = [id for id in results if values[id].requires_grad]
    passed = chain.pass_through(remake, [values[id] for id in results], [values[id] for id in sources])
    values.update(zip(results, passed, strict=True))


class Program:
    """A rank's program, bound to a device. It takes its own collectives, in order, from the front of `collectives`."""

    def __init__(
        self,
        program: ir.RankProgram,
        nodes: Sequence[Node],
        collectives: Iterator[Collective],
        device: torch.device,
        rng: ShardRng,
    ) -> None:
        def action_of(each: ir.Instruction) -> Callable[..., Any] | str:
            match each.operation:
                case ir.Collective():
                    return next(collectives)
                case ir.Invoke() as invoke:
                    return invocation(invoke, each.operands, nodes[invoke.node], device, rng)
                case ir.Stored(tensor):
                    return tensor
            return primitive(each.operation, program.value(each.results[0]), device)

        self._inputs, self._outputs = program.inputs, program.outputs
        steps: defaultdict[int, Step] = defaultdict(lambda: Step([], [], []))
        communicating = {each.step for each in program.instructions if isinstance(each.operation, ir.Collective)}
        last_uses: dict[ir.ValueId, int] = {}
        for index, each in enumerate(program.instructions):
            instruction = Instruction(action_of(each), each.operands, each.results, each.backward)
            step = index if each.step is None else each.step
            steps[step].instructions.append(instruction)
            if each.remade_for is not None and step in communicating:
                step = each.remade_for
                steps[step].remade.append(instruction)
            for id in each.operands + each.results:
                last_uses[id] = max(step, last_uses.get(id, 0))
        for id in last_uses.keys() - {None, *self._outputs}:
            steps[last_uses[id]].dead.append(id)
        self._steps = [steps[step] for step in sorted(steps)]

    def run(
        self, inputs: Sequence[Tensor], chain: TokenChain | None = None, fetch: Fetch | None = None
    ) -> list[Tensor]:
        """Without a chain, nothing is prepared for a backward pass."""
        values: Values = {None: None, **dict(zip(self._inputs, inputs, strict=True))}
        for step in self._steps:
            if chain and step.remade:
                execute_without_saving_copies(step, values, chain)
            else:
                execute(step.instructions, values, chain, fetch)
            for id in step.dead:
                del values[id]
        return [values[id] for id in self._outputs]
