"""Values to try for an attribute that a rule's examples leave at its default, or never leave out."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from shardwright._native import Json
from shardwright.checking.calls import Example


class Choices(NamedTuple):
    """What a kernel says of one of its attributes. The kernel may yet refuse any of the `values`."""

    default: Json  # None if it has none.
    values: list[Json]


def choices_of(kind: type, default: Json) -> Choices:
    """An integer is mostly a flag or an axis. Kernels do not always refuse other values that mean nothing."""
    if kind is float:
        return Choices(default, [2 * (default or 0) + 0.5])
    if kind in (list, tuple) and default and all(isinstance(each, int) for each in default):
        return Choices(list(default), [[each + 1 for each in default]])
    return Choices(default, [1, 0] if kind in (bool, int) else [])


def choices_in_signature(function: Callable[..., Any], name: str) -> Choices | None:
    formals = inspect.signature(function).parameters
    if name not in formals:
        return None
    default = None if formals[name].default is inspect.Parameter.empty else formals[name].default
    return choices_of(int if default is None else type(default), default)


def untried_values(name: str, choices: Choices, examples: Iterable[Example]) -> list[Json]:
    """Other values than the default, if no example has one. None stands for leaving it out, if no example does."""
    given = [example.attribute(name) for example in examples]
    is_varied = any(value not in (None, choices.default) for value in given)
    others = [] if is_varied else [value for value in choices.values if value != choices.default]
    return others if None in given or choices.default is None else [*others, None]
