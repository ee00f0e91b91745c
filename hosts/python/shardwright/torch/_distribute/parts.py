"""Writes a rank's part of a step as code: a reshard, or a node's call and its derivative."""

import functools
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shardwright import _rank_program as ir
from shardwright._errors import Refusal
from shardwright.torch._collectives import Collective, Group
from shardwright.torch._distribute.buckets import Bucket, Traceable, key_of, kind_of
from shardwright.torch._distribute.code import TensorType, Var
from shardwright.torch._distribute.paired import paired_kernel
from shardwright.torch._distribute.tracing import Template, Tracer, Writer, checked
from shardwright.torch._kernels import invocation, primitive
from shardwright.torch._nodes import Node

NodeOf = Callable[[ir.Invoke], tuple[int, Node]]  # The node that an instruction calls, with its number.
# Writes a program's calls. It yields each collective with its operand, is sent the result, and returns the outputs.
Walk = Generator[tuple[Collective, Var], Var, list[Var]]


class Part:
    """A rank's program, with its collectives bound to process groups."""

    def __init__(self, program: ir.RankProgram, collectives: Iterator[Collective]) -> None:
        self.program = program
        self.collectives, self._paired = dict[int, Traceable](), dict[int, tuple[ir.Paired, Group]]()
        for at, each in enumerate(program.instructions):
            if isinstance(each.operation, ir.Collective):
                self.collectives[at] = Traceable.of(next(collectives))
            elif isinstance(each.operation, ir.Invoke) and each.operation.paired:
                self._paired[at] = each.operation.paired, next(collectives).group

    def key(self, at: int, node_of: NodeOf | None) -> Hashable:
        """Equal for instructions that compute the same from the same operands."""
        each = self.program.instructions[at]
        if at in self.collectives:
            return key_of(self.collectives[at]), each.backward
        if isinstance(each.operation, ir.Invoke) and node_of:
            node = node_of(each.operation)[1]
            absent = tuple(id is None for id in each.operands)
            return node.op, repr(each.operation.attributes(node.attrs)), absent, self._paired.get(at)
        result = self.program.value(each.results[0])
        return repr(each.operation), result.dtype, result.shape

    def kernel(self, at: int, node_of: NodeOf | None, device: torch.device, *operands: Tensor) -> list[Tensor]:
        """Takes the operands that are present, and gives the results that are."""
        each, remaining = self.program.instructions[at], iter(operands)
        if isinstance(each.operation, ir.Invoke) and node_of:
            node = node_of(each.operation)[1]
            kernel = paired_kernel(node.op, *self._paired[at]) if at in self._paired else None
            function = invocation(each.operation, each.operands, node, device, None, kernel)
        else:
            function = primitive(each.operation, self.program.value(each.results[0]), device)
        results = function(*(None if id is None else next(remaining) for id in each.operands))
        made = zip(each.results, results if isinstance(results, tuple | list) else [results], strict=False)
        kept = [(result, self.program.value(id).shape) for id, result in made if id is not None]
        for result, shape in kept:
            if result.shape != shape:
                raise Refusal(f"its kernel gives the shape {list(result.shape)}, and its rule {list(shape)}")
        return [result for result, _ in kept]

    def stream(self, node_of: NodeOf | None, instructions: Sequence[ir.Instruction]) -> tuple[int, ...]:
        """Tells apart the random numbers of different nodes and shards."""
        invokes = [each.operation for each in instructions if isinstance(each.operation, ir.Invoke)]
        return (node_of(invokes[0])[0], invokes[0].random_shard or 0) if invokes and node_of else ()

    def walk(self, writer: Writer, operands: Sequence[Var], node_of: NodeOf | None = None) -> Walk:
        values = dict(zip(self.program.inputs, operands, strict=True))
        for at, each in enumerate(self.program.instructions):
            given = [values[id] for id in present(each.operands)]
            if at in self.collectives:
                made = [(yield self.collectives[at], given[0])]
            else:
                kernel = functools.partial(self.kernel, at, node_of, writer.tracer.device)
                key = self.key(at, node_of), tuple(id is None for id in each.results)
                made = writer.call(key, kernel, given, self.stream(node_of, [each]))
            values.update(zip(present(each.results), made, strict=True))
        return [values[id] for id in self.program.outputs]


def present(ids: Sequence[ir.ValueId]) -> list[int]:
    return [id for id in ids if id is not None]


class Flight:
    """Programs that run side by side, and share their collectives. The first of those start at once."""

    def __init__(self, writer: Writer, walks: Sequence[Walk]) -> None:
        self._walks = walks
        self._outputs: dict[int, list[Var]] = {}
        self._started = self._start(writer, dict.fromkeys(range(len(walks))))

    def _start(self, writer: Writer, received: dict[int, Any]) -> list[tuple[Bucket, list[int], list[Var]]]:
        kinds = defaultdict[Hashable, list[tuple[int, Collective, Var]]](list)
        for at, result in sorted(received.items()):
            try:
                collective, operand = self._walks[at].send(result)
                kinds[kind_of(collective, operand.type.dtype)].append((at, collective, operand))
            except StopIteration as end:
                self._outputs[at] = end.value
        started = []
        for members in kinds.values():
            places, collectives, operands = zip(*members, strict=True)
            bucket = Bucket(collectives, [each.type for each in operands])
            started.append((bucket, list(places), writer.call(("start", bucket.key), bucket.start, operands)))
        return started

    def finish(self, writer: Writer) -> list[list[Var]]:
        """Each program's outputs."""
        while self._started:
            received: dict[int, Var] = {}
            for bucket, places, pending in self._started:
                received.update(zip(places, writer.call(("finish", bucket.key), bucket.finish, pending), strict=True))
            self._started = self._start(writer, received)
        return [self._outputs[at] for at in range(len(self._walks))]


class Copies(NamedTuple):
    """Of a result's gradient: the `ranks` that hold the same as this one, and how many of them shared the work."""

    sharing: int = 1
    ranks: frozenset[int] = frozenset()


class Cut(NamedTuple):
    """A collective that gradients cross. Autograd stops there, so that all ranks make its transpose, in one order."""

    collective: Collective
    members: tuple[int, ...]
    operand: Tensor
    result: Tensor


class Derivative:
    """A part's calls, traced under autograd, from which those of its backward pass are traced on demand."""

    def __init__(
        self, tracer: Tracer, part: Part, node_of: NodeOf | None, types: Sequence[TensorType], wanted: Sequence[bool]
    ) -> None:
        self._recorder = recorder = tracer.recorder()
        operands = [
            recorder.input(each).requires_grad_(is_wanted) for each, is_wanted in zip(types, wanted, strict=True)
        ]
        self._operands = [each for each in operands if each.requires_grad]
        self._cuts: list[Cut] = []
        self._backwards: dict[Hashable, Template] = {}
        inputs = [recorder.variable(each) for each in operands]
        with recorder.recording() as calls:
            self._results = self._run(part, node_of, tracer.device, operands)
        self.forward = checked(Template(calls, inputs, [recorder.variable(each) for each in self._results]))
        self.views = {result: call for call in calls if call.is_view for result in call.results}

    def _run(self, part: Part, node_of: NodeOf | None, device: torch.device, operands: list[Tensor]) -> list[Tensor]:
        values = dict(zip(part.program.inputs, operands, strict=True))
        for at, each in enumerate(part.program.instructions):
            given = [values[id] for id in present(each.operands)]
            if not isinstance(each.operation, ir.Collective):
                made = part.kernel(at, node_of, device, *given)
            else:
                made = [part.collectives[at](given[0].detach()).detach().requires_grad_(each.backward)]
                if each.backward:
                    self._cuts.append(Cut(part.collectives[at], each.operation.group, given[0], made[0]))
            values.update(zip(present(each.results), made, strict=True))
        return [values[id] for id in part.program.outputs]

    def backward(self, types: Sequence[TensorType | None], copies: Sequence[Copies]) -> Template:
        """From the results' gradients that exist to the wanted operands'. It also reads the variables of `forward`.

        A transpose takes addends, so a gradient is first divided among its copies on the ranks that shared the work.
        """
        key = tuple(types), tuple(copies)
        if key not in self._backwards:
            recorder = self._recorder
            given = [(self._results[at], recorder.input(each), copies[at]) for at, each in enumerate(types) if each]
            inputs = [recorder.variable(gradient) for _, gradient, _ in given]
            with recorder.recording() as calls:
                outputs = [recorder.variable(each) for each in self._gradients(given)]
            self._backwards[key] = Template(calls, inputs, outputs)
        return self._backwards[key]

    def _gradients(self, given: Sequence[tuple[Tensor, Tensor, Copies]]) -> list[Tensor]:
        leaves = [*self._operands, *(each.result for each in self._cuts)]
        sums: dict[int, Tensor] = {}

        def propagate(pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
            if pairs := [pair for pair in pairs if pair[0].requires_grad]:
                roots, seeds = zip(*pairs, strict=True)
                found = torch.autograd.grad(roots, leaves, seeds, retain_graph=True, allow_unused=True)
                for leaf, each in zip(leaves, found, strict=True):
                    if each is not None:
                        sums[id(leaf)] = sums[id(leaf)] + each if id(leaf) in sums else each

        def gradient_of(leaf: Tensor) -> Tensor:
            return sums[id(leaf)] if id(leaf) in sums else leaf.new_zeros(leaf.shape)

        propagate([(result, gradient / n if n > 1 else gradient) for result, gradient, (n, _) in given])
        for cut in reversed(self._cuts):
            collective, gradient = cut.collective, gradient_of(cut.result)
            is_last_sum = cut is self._cuts[-1] and (collective.op, collective.reduce) == ("AllReduce", "sum")
            if is_last_sum and all(copies.ranks.issuperset(cut.members) for _, _, copies in given):
                moved = gradient * len(cut.members)  # All members did the same after it, so their addends are equal.
            else:
                moved = collective.backward(gradient, None if collective.reduce == "sum" else cut.operand.detach())
            propagate([(cut.operand, moved)])
        return [gradient_of(each) for each in self._operands]


class Run(NamedTuple):
    """One place in the code where a derivative's forward calls stand."""

    derivative: Derivative
    variables: dict[Var, Var]

    def backward(
        self, writer: Writer, gradients: Sequence[Var | None], copies: Sequence[Copies], operands: Sequence[Var | None]
    ) -> list[Var]:
        """`operands` replace those that the forward calls read, as a weight does that was gathered again."""
        forward, views = self.derivative.forward, self.derivative.views
        template = self.derivative.backward([each.type if each else None for each in gradients], copies)
        known = {old: new or self.variables[old] for old, new in zip(forward.inputs, operands, strict=True)}
        known |= zip(template.inputs, filter(None, gradients), strict=True)

        def look_up(variable: Var) -> Var:
            # A view is made again, since keeping it would keep the operand that was replaced.
            if variable not in known and variable in views:
                known.update(writer.copy(views[variable], look_up))
            return known.get(variable) or self.variables[variable]

        for call in template.calls:
            known |= writer.copy(call, look_up)
        return [look_up(each) for each in template.outputs]


def run_for_gradients(
    writer: Writer, part: Part, node_of: NodeOf | None, operands: Sequence[Var], wanted: Sequence[bool]
) -> Run:
    program, tracer, types = part.program, writer.tracer, tuple(each.type for each in operands)
    calls = tuple((part.key(at, node_of), each.operands, each.results) for at, each in enumerate(program.instructions))
    key = calls, program.inputs, program.outputs, types, tuple(wanted)
    derivative = tracer.cached(key, lambda: Derivative(tracer, part, node_of, types, wanted))
    return Run(derivative, writer.inline(derivative.forward, operands, part.stream(node_of, program.instructions)))
