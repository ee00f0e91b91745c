"""Replays a program under a plan, with a sharding constraint on every value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from jax import lax
from jax.extend import source_info_util

from shardwright._plan import Plan
from shardwright.jax._layouts import Layout, constrained, moved, on_each_rank
from shardwright.jax._program import Barrier, Block, Cond, Equation, Program, Scan, While, is_array


@dataclass
class Value:
    """A traced array, and the copies that readers have asked for. Without a layout, XLA chooses one."""

    array: Any
    layout: Layout | None
    copies: dict[Layout, Any] = field(default_factory=dict)

    @property
    def pending(self) -> tuple[str, ...]:
        return self.layout.pending if self.layout else ()


class Scope(dict[str, Value]):
    """The values of one block. It has its own entry for each that it reads from outside, so its tracers stay in it."""

    def __init__(self, outer: "Scope | None" = None) -> None:
        self._outer = outer

    def __missing__(self, name: str) -> Value:
        assert self._outer is not None, name
        value = self._outer[name]
        self[name] = Value(value.array, value.layout)
        return self[name]


def gives_addends(equation: Equation, operands: Sequence[Layout]) -> bool:
    """Whether the primitive, with its own parameters, gives a rank's addend from that rank's shards."""
    params = equation.source.params
    match equation.source.primitive.name:
        case "dot_general" | "reduce_sum":
            return True
        case "conv_general_dilated":
            return bool(params["feature_group_count"] == params["batch_group_count"] == 1)
        case "scatter-add":
            return not any(operands[0].dims[dim] for dim in params["dimension_numbers"].inserted_window_dims)
    return False


class Writer:
    """Where only XLA can split a primitive, its sum is finished earlier than planned. None is finished later."""

    def __init__(self, program: Program, plan: Plan, mesh: Any) -> None:
        self._program = program
        self._mesh = mesh
        self._held = {name: Layout.parse(tensor.layout) for name, tensor in plan.tensors.items()}
        self._nodes = {each["name"]: node for node in plan.nodes for each in node["outputs"] if each}

    def run(self, arguments: Sequence[Any], results: Sequence[str]) -> list[Any]:
        scope = Scope()
        for name, array in [*zip(self._program.inputs, arguments, strict=True), *self._program.constants.items()]:
            scope[name] = self._placed(name, array, self._held.get(name))
        self._run(self._program.main, scope)
        outputs = zip(self._program.main.outputs, results, strict=True)
        return [self._read(scope[name], self._held[result]) for name, result in outputs]

    def _placed(self, name: str, array: Any, layout: Layout | None) -> Value:
        if layout is None or not is_array(self._program.types[name]):
            return Value(array, None)
        return Value(constrained(array, layout, self._mesh), layout)

    def _read(self, value: Value, layout: Layout | None) -> Any:
        """Without a layout, in any that is not pending."""
        if value.layout is None or value.layout == layout or not (layout or value.pending):
            return value.array
        layout = layout or Layout(value.layout.dims)
        if layout not in value.copies:
            value.copies[layout] = moved(value.array, value.layout, layout, self._mesh)
        return value.copies[layout]

    def _define(self, name: str, array: Any, layout: Layout | None, scope: Scope) -> None:
        """From the layout in which it is made to that in which it is held."""
        value = self._placed(name, array, layout)
        if value.layout and (held := self._held.get(name)):
            held = Layout(held.dims, tuple(axis for axis in held.pending if axis in value.pending))
            value = Value(self._read(value, held), held)
        scope[name] = value

    def _made_in(self, name: str) -> Layout | None:
        outputs = self._nodes[name]["outputs"] if name in self._nodes else []
        return next((Layout.parse(each["layout"]) for each in outputs if each and each["name"] == name), None)

    def _run(self, block: Block, scope: Scope) -> None:
        for statement in block.statements:
            match statement:
                case Equation(source):
                    stack = source_info_util.current_name_stack().extend(statement.scope)
                    with source_info_util.user_context(source.source_info.traceback, name_stack=stack):
                        self._equation(statement, scope)
                case Barrier(tensors):
                    names = [name for name in dict.fromkeys(tensors) if is_array(self._program.types[name])]
                    arrays = lax.optimization_barrier([scope[name].array for name in names])
                    for name, array in zip(names, arrays, strict=True):
                        scope[name] = self._placed(name, array, scope[name].layout)
                case Scan():
                    self._scan(statement, scope)
                case While():
                    self._while(statement, scope)
                case Cond():
                    self._cond(statement, scope)

    def _equation(self, equation: Equation, scope: Scope) -> None:
        source, values = equation.source, [scope[name] for name in equation.inputs]

        def bind(*operands: Any) -> list[Any]:
            results = source.primitive.bind(*operands, **source.primitive.get_bind_params(source.params))
            return list(results) if source.primitive.multiple_results else [results]

        node = self._nodes.get(equation.outputs[0]) if equation.outputs else None
        with source.ctx.manager:
            if node is None:  # Only an effect needs it.
                results = [(array, None) for array in bind(*(self._read(value, None) for value in values))]
            else:
                results = self._split(equation, bind, values, node)
        for name, (array, layout) in zip(equation.outputs, results, strict=True):
            self._define(name, array, layout, scope)

    def _split(self, equation: Equation, bind: Any, values: list[Value], node: Any) -> list[tuple[Any, Any]]:
        needed, made = ([Layout.parse(each["layout"]) for each in node[key]] for key in ("inputs", "outputs"))
        if made[0].pending and gives_addends(equation, needed):
            # Each device contracts its own shards. The axes that a scatter's updates are split on leave its target
            # pending too, so that it counts once.
            def on_a_rank(*blocks: Any) -> Any:
                return bind(*(b[0] if each.pending else b for b, each in zip(blocks, needed, strict=True)))[0][None]

            arrays = [self._read(value, layout) for value, layout in zip(values, needed, strict=True)]
            return [(on_each_rank(on_a_rank, arrays, needed, made[0], self._mesh), made[0])]

        # A linear primitive is mapped over the addends. Whatever else is pending in the plan, XLA finishes.
        split = {axis for each in needed for axes in each.dims for axis in axes}
        arriving = [set(value.pending) & set(each.pending) - split for value, each in zip(values, needed, strict=True)]
        passing = tuple(axis for axis in made[0].pending if axis in max(arriving, key=len))
        needed = [Layout(each.dims, passing if set(passing) <= set(each.pending) else ()) for each in needed]
        if passing:
            bind = jax.vmap(bind, [0 if each.pending else None for each in needed])
        results = bind(*(self._read(value, layout) for value, layout in zip(values, needed, strict=True)))
        return [(array, Layout(each.dims, passing)) for array, each in zip(results, made, strict=True)]

    def _body(self, block: Block, outer: Scope, inputs: dict[str, Any], layouts: Sequence[Layout | None]) -> list[Any]:
        scope = Scope(outer)
        for name, array in inputs.items():
            self._define(name, array, self._made_in(name), scope)
        self._run(block, scope)
        return [self._read(scope[name], layout) for name, layout in zip(block.outputs, layouts, strict=True)]

    def _finish(self, results: Sequence[str], arrays: Sequence[Any], scope: Scope) -> None:
        for name, array in zip(results, arrays, strict=True):
            self._define(name, array, self._made_in(name), scope)

    def _inits(self, inits: dict[str, str], scope: Scope) -> list[Any]:
        return [self._read(scope[init], self._made_in(name)) for name, init in inits.items()]

    def _scan(self, scan: Scan, scope: Scope) -> None:
        count, params = len(scan.inits), scan.source.params
        layouts = [self._made_in(name) for name in scan.inits]
        layouts += [each and Layout(each.dims[1:]) for each in map(self._made_in, scan.results[count:])]
        wholes = []
        for name, whole in scan.sliced.items():
            layout = self._made_in(name)
            wholes.append(self._read(scope[whole], layout and Layout(((), *layout.dims))))

        def body(carries: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
            inputs = dict(zip([*scan.inits, *scan.sliced], carries + slices, strict=True))
            outputs = self._body(scan.body, scope, inputs, layouts)
            return outputs[:count], outputs[count:]

        inits = self._inits(scan.inits, scope)
        last, stacked = lax.scan(body, inits, wholes, params["length"], params["reverse"], params["unroll"])
        self._finish(scan.results, last + stacked, scope)

    def _while(self, loop: While, scope: Scope) -> None:
        def run(block: Block, carries: list[Any], layouts: Sequence[Layout | None]) -> list[Any]:
            return self._body(block, scope, dict(zip(loop.inits, carries, strict=True)), layouts)

        last = lax.while_loop(
            lambda carries: run(loop.condition, carries, [None])[0],
            lambda carries: run(loop.body, carries, [self._made_in(name) for name in loop.inits]),
            self._inits(loop.inits, scope),
        )
        self._finish(loop.results, last, scope)

    def _cond(self, cond: Cond, scope: Scope) -> None:
        layouts = [self._made_in(name) for name in cond.results]
        branches = [lambda each=each: self._body(each, scope, {}, layouts) for each in cond.branches]
        self._finish(cond.results, lax.switch(self._read(scope[cond.index], None), branches), scope)
