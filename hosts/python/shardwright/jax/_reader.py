"""From a program to the engine's graph."""

from collections.abc import Collection, Mapping, Sequence

from shardwright._graph import Graph, Result
from shardwright.jax._primitives import attributes_of, dtype_name, operator_of
from shardwright.jax._program import Block, Cond, Equation, Program, Scan, While


class Reader:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.graph = Graph()

    def typed(self, name: str) -> Result:
        aval = self._program.types[name]
        return Result(name, getattr(aval, "shape", ()), dtype_name(getattr(aval, "dtype", bool)))

    def read(self, block: Block) -> None:
        for statement in block.statements:
            match statement:
                case Equation(source, inputs, outputs, scope) if outputs:
                    results, attrs = [self.typed(name) for name in outputs], attributes_of(source.params)
                    if source.primitive.name == "random_unwrap":  # Only the key's dtype says how long it is.
                        attrs["words"] = results[0].shape[-1]
                    self.graph.node(operator_of(source), inputs, results, attrs=attrs, module=scope)
                case Scan():
                    self._scan(statement)
                case While():
                    self._while(statement)
                case Cond(index, branches, results):
                    with self.graph.branch(index, results=results) as branch:
                        for each in branches:
                            self.read(each)
                            branch.case(*each.outputs)

    def _scan(self, scan: Scan) -> None:
        with self.graph.loop(trips=scan.source.params["length"], name=scan.results[0]) as loop:
            for name, init in scan.inits.items():
                loop.carry(name, init=init)
            for name, whole in scan.sliced.items():
                loop.slice(name, of=whole)
            self.read(scan.body)
            ends = list(zip(scan.body.outputs, scan.results, strict=True))
            for name, (value, result) in zip(scan.inits, ends, strict=False):
                loop.next(name, value, result=result)
            for value, result in ends[len(scan.inits) :]:
                loop.stack(value, result=result)

    def _while(self, statement: While) -> None:
        with self.graph.loop(name=statement.results[0]) as loop:
            for name, init in statement.inits.items():
                loop.carry(name, init=init)
            self.read(statement.condition)
            self.read(statement.body)
            for name, value, result in zip(statement.inits, statement.body.outputs, statement.results, strict=True):
                loop.next(name, value, result=result)
            loop.repeat_while(statement.condition.outputs[0])


def graph_of(
    program: Program, results: Sequence[str], kept: Collection[str], roles: Mapping[str, str] | None = None
) -> Graph:
    """`results` names the outputs. Arguments in `kept` take memory to the end, and those in `roles` are stored."""
    reader = Reader(program)
    graph = reader.graph
    for name in program.inputs:
        getattr(graph, (roles or {}).get(name, "input"))(*reader.typed(name))
    for name in program.constants:
        graph.constant(name, program.types[name].shape, reader.typed(name).dtype)
    reader.read(program.main)
    # One value may be returned twice, or be an argument, and each result has a name and a layout of its own.
    for value, result in zip(program.main.outputs, results, strict=True):
        graph.node("jax.copy", [value], result)
    graph.output(*results, *kept)
    return graph
