"""A jaxpr with its calls inlined and its values named. The reader and the writer both walk this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from shardwright._errors import Refusal

# Primitives that only call a jaxpr, with the parameter that holds it.
CALLS = {
    "call": "call_jaxpr",
    "closed_call": "call_jaxpr",
    "composite": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}
# Their bodies alone would be differentiated wrongly, or with other residuals.
OWN_DERIVATIVES = {"custom_jvp_call", "custom_linear_solve", "custom_vjp_call", "remat2"}


@dataclass(frozen=True)
class Equation:
    """One primitive. `scope` is the path of the named scopes and Flax modules around it."""

    source: core.JaxprEqn
    inputs: list[str]
    outputs: list[str]
    scope: str


@dataclass(frozen=True)
class Barrier:
    """What reads these afterwards waits for all of them, and is not merged with what read them before."""

    tensors: list[str]


@dataclass(frozen=True)
class Block:
    """A body. It reads the tensors of the blocks around it by their own names."""

    statements: list["Statement"]
    outputs: list[str]


@dataclass(frozen=True)
class Scan:
    """The body's outputs, and `results`, are the carries and then what is stacked."""

    source: core.JaxprEqn
    inits: dict[str, str]  # By the carry's name in the body.
    sliced: dict[str, str]  # By the slice's name in the body.
    body: Block
    results: list[str]


@dataclass(frozen=True)
class While:
    inits: dict[str, str]
    condition: Block
    body: Block
    results: list[str]


@dataclass(frozen=True)
class Cond:
    index: str
    branches: list[Block]
    results: list[str]


Statement = Equation | Barrier | Scan | While | Cond


@dataclass
class Program:
    inputs: list[str]
    main: Block
    types: dict[str, Any] = field(default_factory=dict)  # JAX's abstract values.
    constants: dict[str, Any] = field(default_factory=dict)
    annotations: dict[str, Any] = field(default_factory=dict)  # The shardings that the function asks for itself.
    has_own_derivatives: bool = False


def is_array(aval: Any) -> bool:
    """Tokens, references and the tangents of integers take no sharding."""
    return isinstance(aval, jax.core.ShapedArray) and aval.dtype != jax.dtypes.float0


class Inliner:
    def __init__(self, program: Program, platform: str) -> None:
        self._program = program
        self._platform = platform

    def _define(self, stem: str, aval: Any) -> str:
        name = f"{stem}:{len(self._program.types)}"
        self._program.types[name] = aval
        return name

    def _constant(self, value: Any, aval: Any) -> str:
        name = self._define("constant", aval)
        self._program.constants[name] = value
        return name

    def _taken(self, platforms: Sequence[Sequence[str] | None]) -> int:
        for index, names in enumerate(platforms):
            if names is None or self._platform in names:
                return index
        raise Refusal(f"the function has code for the platforms {platforms}, and none for {self._platform}")

    def block(self, jaxpr: Any, inputs: Sequence[str], scope: str) -> Block:
        jaxpr, consts = (jaxpr.jaxpr, jaxpr.consts) if isinstance(jaxpr, core.ClosedJaxpr) else (jaxpr, ())
        names = dict(zip(jaxpr.invars, inputs, strict=True))
        names |= {var: self._constant(value, var.aval) for var, value in zip(jaxpr.constvars, consts, strict=True)}

        def name_of(atom: Any) -> str:
            return self._constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else names[atom]

        statements: list[Statement] = []
        for eqn in jaxpr.eqns:
            inner = "/".join(filter(None, [scope, str(eqn.source_info.name_stack)]))
            made = self._equation(eqn, [name_of(atom) for atom in eqn.invars], inner)
            statements += made.statements
            names.update(zip(eqn.outvars, made.outputs, strict=True))
        return Block(statements, [name_of(atom) for atom in jaxpr.outvars])

    def _equation(self, eqn: core.JaxprEqn, inputs: list[str], scope: str) -> Block:
        primitive, params = eqn.primitive.name, eqn.params
        self._program.has_own_derivatives |= primitive in OWN_DERIVATIVES
        if primitive in CALLS:
            body = self.block(params[CALLS[primitive]], inputs, scope)
            is_recomputed = primitive == "remat2" and params["differentiated"] and params["prevent_cse"]
            return Block([Barrier(inputs), *body.statements], body.outputs) if is_recomputed else body
        if primitive == "optimization_barrier":
            return Block([Barrier(inputs)], inputs)
        if primitive == "custom_linear_solve":
            lengths = params["const_lengths"]
            own = inputs[lengths.matvec + lengths.vecmat :][: lengths.solve]
            return self.block(params["jaxprs"].solve, own + inputs[sum(lengths) :], scope)
        if primitive == "reshape" and params["dimensions"] is not None:
            in_two = jax.make_jaxpr(lambda x: x.transpose(params["dimensions"]).reshape(params["new_sizes"]))
            return self.block(in_two(eqn.invars[0].aval), inputs, scope)
        if platforms := params.get("branches_platforms"):
            return self.block(params["branches"][self._taken(platforms)], inputs[1:], scope)
        if primitive == "platform_index":
            return Block([], [self._constant(np.int32(self._taken(params["platforms"])), eqn.outvars[0].aval)])

        stem = params["name"] if primitive == "name" else primitive
        results = [self._define(stem, var.aval) for var in eqn.outvars]
        if primitive == "sharding_constraint":
            self._program.annotations[results[0]] = params["sharding"]
        control = self._control(eqn, inputs, results, scope)
        return Block([control or Equation(eqn, inputs, results, scope)], results)

    def _control(self, eqn: core.JaxprEqn, inputs: list[str], results: list[str], scope: str) -> Statement | None:
        """None for any other primitive, and for a loop or a branch that has to run as it is."""
        primitive, params = eqn.primitive.name, eqn.params
        if not results or not all(is_array(self._program.types[name]) for name in inputs + results):
            return None
        if primitive == "scan" and params["length"] > 0:
            first, count = params["num_consts"], params["num_carry"]
            avals = params["jaxpr"].in_avals[first:]
            inner = [self._define("carry" if i < count else "slice", aval) for i, aval in enumerate(avals)]
            pairs = list(zip(inner, inputs[first:], strict=True))
            body = self.block(params["jaxpr"], inputs[:first] + inner, scope)
            return Scan(eqn, dict(pairs[:count]), dict(pairs[count:]), body, results)
        if primitive == "while" and not params["cond_jaxpr"].out_avals[0].shape:
            middle, first = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            carries = [self._define("carry", var.aval) for var in eqn.outvars]
            condition = self.block(params["cond_jaxpr"], inputs[:middle] + carries, scope)
            body = self.block(params["body_jaxpr"], inputs[middle:first] + carries, scope)
            return While(dict(zip(carries, inputs[first:], strict=True)), condition, body, results)
        if primitive == "cond":
            return Cond(inputs[0], [self.block(each, inputs[1:], scope) for each in params["branches"]], results)
        return None


def program_of(closed: core.ClosedJaxpr, inputs: list[str], platform: str) -> Program:
    """`inputs` names the jaxpr's own. Of code that differs by platform, only that for `platform` is kept."""
    live, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    program = Program(inputs, Block([], []), dict(zip(inputs, closed.in_avals, strict=True)))
    program.main = Inliner(program, platform).block(core.ClosedJaxpr(live, closed.consts), inputs, "")
    return program
