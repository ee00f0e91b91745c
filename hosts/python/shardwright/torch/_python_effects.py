"""What a module does in Python, and a graph would lose: random choices, and state in attributes."""

import contextlib
import pickle
import random
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils import _pytree as pytree

from shardwright._errors import Refusal
from shardwright.torch._terms import Terms

MODULE_INTERNALS = frozenset(vars(nn.Module()))
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
MERSENNE_TOP = 0x12DD9BB3  # The word of a Mersenne Twister's state that comes out as all ones.
FAR_COUNTS = (10**9 - 1, 10**9, -1)  # Past any warm-up or countdown, and at a multiple of any round period.

Attributes = dict[str, list[Any]]  # The tensors and numbers in each buffer or plain attribute, by its path.


def custom_backwards(outputs: Any) -> set[str]:
    """The `torch.autograd.Function`s behind the outputs. Export keeps only what their `forward` calls."""
    waiting = [each.grad_fn for each in pytree.tree_leaves(outputs) if isinstance(each, Tensor)]
    seen: set[Any] = set()
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting.extend(earlier for earlier, _ in node.next_functions)
    names = {each._forward_cls.__name__ for each in seen if hasattr(each, "_forward_cls")}
    names.discard("BackwardHookFunction")  # It only calls a module's hooks, which are judged by themselves.
    return {name for name in names if not name.startswith("GeneratedBackwardFor_")}  # A custom operator keeps its own.


def plain_attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for prefix, each in module.named_modules():
        for name in vars(each).keys() - MODULE_INTERNALS:
            yield f"{prefix}.{name}".removeprefix("."), vars(each)[name]


def generators_of(module: nn.Module) -> dict[str, Any]:
    own = {name: value for name, value in plain_attributes(module) if isinstance(value, GENERATORS)}
    return {"Python's random": random._inst, "NumPy's random": np.random.mtrand._rand} | own


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator.get_state(False)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


@contextlib.contextmanager
def restoring_generators(generators: Iterable[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for each in generators:
            stack.callback(set_state, each, state_of(each))
        yield


@contextlib.contextmanager
def noting_draws(module: nn.Module, drawn: dict[str, Any]) -> Iterator[None]:
    """Adds to `drawn` the generators that were used inside."""
    generators = generators_of(module)
    before = {name: pickle.dumps(state_of(each)) for name, each in generators.items()}
    yield
    drawn |= {name: each for name, each in generators.items() if pickle.dumps(state_of(each)) != before[name]}


def trial_states(generator: Any) -> list[Any]:
    """Some ordinary ones, and for a Mersenne Twister those that next give its least and its greatest numbers."""
    usual = [random.Random(seed).getstate()[1][:624] for seed in range(3)]
    words = [*usual, *((each,) * 600 + usual[0][600:] for each in (0, MERSENNE_TOP))]
    if isinstance(generator, random.Random):
        return [(random.Random.VERSION, (*each, 0), None) for each in words]
    state = state_of(generator)
    if state["bit_generator"] == "MT19937":
        return [state | {"state": {"key": np.array(each, np.uint32), "pos": 0}} for each in words]
    return [state | getattr(np.random, state["bit_generator"])(seed).state for seed in range(8)]


def check_draws(drawn: Mapping[str, Any], outcome: Callable[[], Hashable]) -> None:
    """Refuses a draw that the results depend on. One against a probability of 0, as for LayerDrop, passes."""
    for name, generator in drawn.items():
        outcomes = set()
        for state in trial_states(generator):
            with restoring_generators(drawn.values()):
                set_state(generator, state)
                outcomes.add(outcome())
            if len(outcomes) > 1:
                raise Refusal(f"forward draws from {name}, and a plan would repeat one draw for ever; use torch.rand")
        warnings.warn(f"forward draws from {name}, to no effect that was seen; a plan repeats one draw", stacklevel=2)


def attributes_of(module: nn.Module) -> Attributes:
    def is_state(value: Any) -> bool:
        return isinstance(value, Tensor | int | float | np.number) and not isinstance(value, nn.Parameter)

    named = [*plain_attributes(module), *module.named_buffers()]
    return {name: list(filter(is_state, pytree.tree_leaves(value))) for name, value in named}


def changed(before: Attributes, after: Attributes) -> Attributes:
    def keys(values: Sequence[Any]) -> list[Any]:
        return [id(each) if isinstance(each, Tensor) else repr(each) for each in values]

    return {name: values for name, values in after.items() if keys(values) != keys(before.get(name, ()))}


def outcomes_at_far_counts(module: nn.Module, path: str, outcome: Callable[[], Hashable]) -> Iterator[Hashable]:
    prefix, _, name = path.rpartition(".")
    table = vars(module.get_submodule(prefix))
    for count in FAR_COUNTS if type(table.get(name)) in (int, float) else ():
        with mock.patch.dict(table, {name: type(table[name])(count)}):
            yield outcome()


def check_state(module: nn.Module, outcome: Callable[[], Hashable]) -> None:
    """Refuses an attribute by which one call changes the next's results. A cache passes, as does a mere count."""
    start, first, between, second = attributes_of(module), outcome(), attributes_of(module), outcome()
    names, again = sorted(changed(start, between)), changed(between, attributes_of(module))
    for name in sorted(names, key=lambda each: each not in again):
        if first != second or (name in again and {*outcomes_at_far_counts(module, name, outcome)} - {first}):
            raise Refusal(
                f"forward keeps state in the attribute {name}, which a plan would fix; use a buffer of one shape"
            )
        if not all(isinstance(each, Tensor) for each in again.get(name, ())):
            warnings.warn(f"forward changes {name}, to no effect that was seen; a plan leaves it alone", stacklevel=2)


def check_repeats(module: nn.Module, call: Callable[[], Any], sources: Sequence[Any], drawn: Mapping[str, Any]) -> None:
    """Calls the module several times, to see that its results depend on neither its draws nor its earlier calls."""
    terms = Terms(sources)

    def outcome() -> Hashable:
        try:
            with restoring_generators(drawn.values()):
                return terms.of_call(call)
        except (ArithmeticError, LookupError, ValueError):  # At a count or a draw that it was not written for.
            return object()

    check_state(module, outcome)
    check_draws(drawn, outcome)


@contextlib.contextmanager
def assignments_as_copies(module: nn.Module) -> Iterator[None]:
    """Turns `self.buffer = value` into a change in place. Export follows it only in the root module."""
    held = [(each._buffers, dict(each._buffers)) for each in module.modules()]
    hooks = nn.modules.module._global_buffer_registration_hooks
    with mock.patch.dict(hooks, clear=True):  # Export's own would copy the root's a second time.
        yield
    copies = []
    for table, before in held:
        for name, old in before.items():
            new = table.get(name)
            if old is None or new is None or new is old or (old.shape, old.dtype) != (new.shape, new.dtype):
                continue  # `check_state` tells whether one of another shape is only a cache.
            table[name] = old
            copies.append((old, new.detach().clone()))  # It may be a view of another that is replaced.
    for old, new in copies:
        old.copy_(new)


@contextlib.contextmanager
def restoring_buffers(module: nn.Module) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for each in module.modules():
            stack.enter_context(mock.patch.dict(each._buffers))
        yield


@contextlib.contextmanager
def without_new_attributes(module: nn.Module) -> Iterator[None]:
    """Export restores a module's attributes, and leaves those that `forward` adds. Libraries' flags must stay."""
    known = [(each, set(vars(each))) for each in module.modules()]
    try:
        yield
    finally:
        for each, names in known:
            for name in vars(each).keys() - names:
                if not name.startswith("_") or pytree.tree_any(lambda x: isinstance(x, FakeTensor), vars(each)[name]):
                    del vars(each)[name]
