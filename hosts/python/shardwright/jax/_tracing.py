"""Traces a function, and names its arguments and results by their paths."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from shardwright.jax._program import Program, program_of

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Static:
    """Stands in a pytree for an argument that is no array, and compares as `jax.jit` compares one."""

    def __init__(self, value: Any) -> None:
        self.value = value


jax.tree_util.register_pytree_node(
    Static, lambda each: ((), (type(each.value), each.value)), lambda key, _: Static(key[1])
)


class Function:
    """A function with the options of `jax.jit`."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self.function = function
        self.options = options
        parameters = inspect.signature(function).parameters.values()
        self._positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
        numbers, names = options["static_argnums"], options["static_argnames"]
        self._static_numbers = [numbers] if isinstance(numbers, int) else list(numbers or ())
        self._static_names = {names} if isinstance(names, str) else set(names or ())
        if numbers is None:
            self._static_numbers = [i for i, name in enumerate(self._positional) if name in self._static_names]
        elif names is None:
            self._static_names = {name for i, name in enumerate(self._positional) if i in self._static_numbers}

    def marked(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        """With each static argument in a `Static`."""
        numbers = {number + len(args) if number < 0 else number for number in self._static_numbers}
        return (
            tuple(Static(each) if i in numbers else each for i, each in enumerate(args)),
            {name: Static(each) if name in self._static_names else each for name, each in kwargs.items()},
        )

    def name_of(self, position: int) -> str:
        extra = position - len(self._positional)
        return self._positional[position] if extra < 0 else f"{self._rest}/{extra}"


def unmarked(arguments: Arguments) -> Arguments:
    def plain(each: Any) -> Any:
        return each.value if isinstance(each, Static) else each

    return tuple(map(plain, arguments[0])), {name: plain(each) for name, each in arguments[1].items()}


def type_of(leaf: Any) -> tuple[tuple[int, ...], Any, bool]:
    """The shape, the dtype and whether it is weak. Not the sharding, which the plan replaces."""
    aval = jax.typeof(leaf)
    return aval.shape, aval.dtype, aval.weak_type


def paths_of(tree: Any, root: str) -> list[str]:
    """Such as "state/params/embed/kernel"."""
    paths = [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in jax.tree.leaves_with_path(tree)]
    return [f"{root}/{path}" if path else root for path in paths]


def are_alike(a: Any, b: Any) -> bool:
    def form(tree: Any) -> tuple[Any, list[Any]]:
        return jax.tree.structure(tree), [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)]

    return form(a) == form(b)


@dataclass(frozen=True)
class Trace:
    """`arguments` and `result` are pytrees of abstract arrays. `carry` maps results to the arguments that they feed."""

    program: Program
    arguments: Arguments
    result: Any
    groups: list[list[str]]  # The program's inputs, argument by argument.
    results: list[str]
    donated: set[str]
    carry: dict[str, str]

    @property
    def kept(self) -> Sequence[str]:
        return [name for name in self.program.inputs if name not in self.donated]


def carry_of(first: Any, name: str, result: Any) -> dict[str, str]:
    candidates = {"result": result} | ({"result/0": result[0]} if type(result) in (tuple, list) and result else {})
    for root, tree in candidates.items():
        if jax.tree.leaves(first) and are_alike(first, tree):
            return {root: name} if paths_of(first, name) == [name] else {f"{root}/*": f"{name}/*"}
    return {}


def trace(function: Function, arguments: Arguments, platform: str) -> Trace:
    args, kwargs = unmarked(arguments)
    traced = jax.jit(function.function, **function.options).trace(*args, **kwargs)
    names = [function.name_of(position) for position in range(len(args))] + sorted(kwargs)
    trees = [*arguments[0], *(arguments[1][name] for name in sorted(kwargs))]
    roots = ["result_" if name == "result" else name for name in names]
    groups = [paths_of(tree, root) for tree, root in zip(trees, roots, strict=True)]
    inputs = [name for group in groups for name in group]
    donated = {name for name, info in zip(inputs, jax.tree.leaves(traced.args_info), strict=True) if info.donated}
    result = traced.out_info
    carry = carry_of(trees[0], roots[0], result) if trees else {}
    program = program_of(traced.jaxpr, inputs, platform)
    return Trace(program, arguments, result, groups, paths_of(result, "result"), donated, carry)
