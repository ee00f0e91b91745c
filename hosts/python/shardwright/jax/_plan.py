"""A plan for one trace of a function, with the function that runs it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import NamedSharding

import shardwright
from shardwright.jax._layouts import Layout
from shardwright.jax._tracing import Arguments, Function, Static, Trace, unmarked
from shardwright.jax._writer import Writer


class Plan(shardwright.Plan):
    """A `shardwright.Plan` whose tensors are named by their paths, as in "state/params/embed/kernel".

    `in_specs` has a pytree of `PartitionSpec`s for each positional argument that is not static, and `out_specs` one for
    the result. `in_shardings` and `out_shardings` have them as `NamedSharding`s on `jax_mesh`, as `jax.jit` takes them.
    """

    def __init__(self, found: shardwright.Plan, function: Function, trace: Trace, mesh: Any) -> None:
        super().__init__(found._handle)
        self.recipe = found.recipe
        self.jax_mesh = mesh
        self._function = function
        self._trace = trace
        self._shardings = [self._sharding_of(name) for name in trace.program.inputs]
        self._structure = jax.tree.structure(trace.arguments)
        positional, _ = jax.tree.unflatten(self._structure, self._shardings)
        self.in_shardings = tuple(each for each in positional if not isinstance(each, Static))
        self.out_shardings = jax.tree.unflatten(jax.tree.structure(trace.result), map(self._sharding_of, trace.results))
        self.in_specs, self.out_specs = jax.tree.map(lambda each: each.spec, (self.in_shardings, self.out_shardings))

    def _sharding_of(self, name: str) -> NamedSharding:
        """An argument that nothing reads is not in the plan."""
        layout = Layout.parse(self.tensors[name].layout) if name in self.tensors else Layout(())
        return NamedSharding(self.jax_mesh, layout.spec)

    def init(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function that makes the first argument, so that each device makes only its own shards."""
        return jax.jit(function, out_shardings=self.in_shardings[0])(*args, **kwargs)

    @functools.cached_property
    def _jitted(self) -> Any:
        function, trace = self._function, self._trace
        writer = Writer(trace.program, self, self.jax_mesh)

        def replayed(leaves: list[Any]) -> list[Any]:
            return writer.run(leaves, trace.results)

        def original(leaves: list[Any]) -> list[Any]:
            args, kwargs = self._arguments(leaves)
            return jax.tree.leaves(function.function(*args, **kwargs))

        run: Any = replayed
        if trace.program.has_own_derivatives:  # Inlining lost them, so a caller differentiates the original.
            run = jax.custom_jvp(replayed)
            run.defjvp(lambda primals, tangents: jax.jvp(original, primals, tangents))

        @functools.wraps(function.function, updated=())
        def step(*args: Any, **kwargs: Any) -> Any:
            return jax.tree.unflatten(
                jax.tree.structure(trace.result), run(jax.tree.leaves(function.marked(args, kwargs)))
            )

        return jax.jit(step, out_shardings=self.out_shardings, **function.options)

    def _arguments(self, leaves: list[Any]) -> Arguments:
        return unmarked(jax.tree.unflatten(self._structure, leaves))

    @functools.cached_property
    def _lowered(self) -> Any:
        leaves = zip(jax.tree.leaves(self._trace.arguments), self._shardings, strict=True)
        args, kwargs = self._arguments([leaf.update(sharding=sharding) for leaf, sharding in leaves])
        return self._jitted.lower(*args, **kwargs)

    def _call(self, leaves: list[Any]) -> Any:
        def placed(leaf: Any, sharding: NamedSharding) -> Any:
            is_there = not isinstance(leaf, jax.core.Tracer) and getattr(leaf, "sharding", None) == sharding
            return leaf if is_there else jax.device_put(leaf, sharding)

        args, kwargs = self._arguments(list(map(placed, leaves, self._shardings)))
        return self._jitted(*args, **kwargs)
