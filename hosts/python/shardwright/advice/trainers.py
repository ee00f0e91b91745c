"""What a trainer can run, as data."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# By name: the job's devices, batch and length, the model's dimensions, and those keys of a recipe that are known.
Facts = Mapping[str, Any]
Choices = dict[str, Sequence[int | str]]
Settings = dict[str, Any]

MESH_KEYS = ("dp", "cp", "tp", "pp", "ep")


class Rule(NamedTuple):
    """The parameters of `holds` name the facts that it needs, as in `lambda tp, heads: heads % tp == 0`."""

    text: str
    holds: Callable[..., object]

    def needs(self, facts: Facts) -> dict[str, Any] | None:
        names = inspect.signature(self.holds).parameters
        return {name: facts[name] for name in names} if names.keys() <= facts.keys() else None


@dataclass(frozen=True)
class Trainer:
    """`values` limits keys of a recipe. Of a switch, which is never searched, the first is the default."""

    name: str
    values: Choices
    rules: Sequence[Rule]
    likenesses: Sequence[Rule]  # Where one does not hold, it runs the plan a little otherwise, as the text says.
    settings: Callable[[Facts, Sequence[int]], Settings]  # From a whole recipe, and the count of layers in each stage.
    text: Callable[[Settings], str]  # A file in which a line that starts with # is a comment.

    def objection(self, facts: Facts) -> str | None:
        """The first thing that it could not run. A rule is not asked until all that it needs is known."""
        for key, values in self.values.items():
            if key in facts and facts[key] not in values:
                return f"{key} must be {' or '.join(map(str, values))}, not {facts[key]}"
        for rule in self.rules:
            if (needed := rule.needs(facts)) is not None and not rule.holds(**needed):
                return f"{rule.text} ({', '.join(f'{name}={value}' for name, value in needed.items())})"
        return None

    def caveats(self, facts: Facts) -> list[str]:
        return [rule.text for rule in self.likenesses if not rule.holds(**rule.needs(facts) or {})]

    def choices(self, facts: Facts) -> Choices:
        """For each key that is open and limited, the values that the facts do not rule out."""
        counts = dict.fromkeys(MESH_KEYS, divisors(facts["devices"]))
        every: Choices = {**counts, "sequence_parallel": (0, 1), **self.values}
        left: Choices = {
            key: [value for value in values if not self.objection({**facts, key: value})]
            for key, values in every.items()
            if key not in facts
        }
        return {key: values for key, values in left.items() if key in self.values or len(values) < len(every[key])}


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, int(number**0.5) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


# Both trainers split heads, widths and experts evenly, and balance causal attention by giving a rank two runs.
EVEN_SPLITS = (
    Rule("tp must divide the heads", lambda tp, heads: heads % tp == 0),
    Rule("tp must divide the feed-forward widths", lambda tp, widths: widths % tp == 0),
    Rule("ep must divide the experts", lambda ep, experts: (experts or 1) % ep == 0),
    Rule("twice cp must divide the length", lambda cp, length: cp == 1 or length % (2 * cp) == 0),
)
