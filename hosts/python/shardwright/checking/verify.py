"""Checks a rule against its operator's real kernel.

Each example runs whole, and then as the ranks' programs for these strategies:

- The example: all on `a=2`, and all on `a=5`, which leaves uneven and empty shards.
- A seeded variation, with other extents, axes, `keepdims` or opset: all on `a=3`, and six on `a=2,b=2`, strided ones
  among them.
- The example with only its first output: all on `a=2`.
- An example with another value of an attribute that all leave at its default, or without one that all set: all on
  `a=2`. Defaults and types come from the kernel's schema. A custom operator of ONNX Runtime has none, so each attribute
  is tried as a flag. A call that is then invalid is tried with equal extents, as a transposition needs.
- Floats of about 1e-3 and 1e-6, at which an epsilon counts: those on `a=2` whose steps divide, or take a root, a power
  or a logarithm.

A partial input is dealt out as fractional addends of both signs, so that neither a ReLU nor a rounding passes for
linear. A random operator's copies must draw equal numbers, and its shards different ones. A rule's `value` is compared
too. PyTorch's gradients are, but for calls that have no derivative or draw random numbers, and `*_backward` operators.
"""

import contextlib
import shlex
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from shardwright._arrays import Array
from shardwright._layouts import without_windows
from shardwright._native import Json
from shardwright.checking.attributes import untried_values
from shardwright.checking.calls import Call, Example, Fault, KernelError, agree, dtype_name, type_text, value_text
from shardwright.checking.engine import Engine, Entry
from shardwright.checking.kernels import NO_KERNEL, Framework, Kernels
from shardwright.checking.probe import InputDim, Sample, find_splits, sample_of, samples_of
from shardwright.checking.programs import check_trial, has_shape, may_need_epsilon

# Each with the most strategies to try on it; 0 for all. Five ranks leave uneven and empty shards of small tensors.
PAIR = "a=2"
EXAMPLE_MESHES = {PAIR: 0, "a=5": 0}
VARIATION_MESHES = {"a=3": 0, "a=2,b=2": 6}
TRIES_TO_VARY = 4
RERUNS = 10  # To rule out a flaky kernel: MindSpore's SquareSumAll goes wrong from its sixth call on one shape.


@dataclass
class Verdict:
    """What was found for one operator. `reason` is empty only if it is verified."""

    op: str
    status: str = "unverified"  # Or "verified", or "fault".
    reason: str = "its rule has no example for it"
    reproduction: str = ""
    strategies: int = 0  # How many were run.
    gradients: int = 0  # Of how many the gradients were compared too.
    factors: str = ""  # Of the first example that was run.
    examples: list[str] = field(default_factory=list)  # Those that the kernel takes.
    forbidden: list[str] = field(default_factory=list)  # Splits that work, and that the rule does not offer.
    untried: list[str] = field(default_factory=list)  # Attributes of which no value but the default was run.


@dataclass(frozen=True)
class Extras:
    """What is tried beside the examples. Each makes invalid calls too, on which a kernel may crash."""

    variations: int  # Of each example.
    attributes: bool = True  # Whether to set those that no example sets.
    probes: bool = True  # Whether to look for splits that a rule forbids.


def check_types(answer: Json, wanted: list[Array]) -> None:
    if problem := answer.get("refused") or answer.get("uncovered"):
        raise Fault(f"the kernel takes the call, and the rule does not: {problem}")
    if len(answer["types"]) != len(wanted):
        raise Fault(f"the kernel gives {len(wanted)} outputs, and the rule {len(answer['types'])}")
    for index, (said, whole) in enumerate(zip(answer["types"], wanted, strict=True)):
        if said["dtype"] != dtype_name(whole) or not has_shape(whole, said["shape"]):
            raise Fault(f"output {index} is {type_text(whole)}, and the rule says {said['dtype']}{said['shape']}")


def check_value(answer: Json, wanted: list[Array]) -> None:
    for index, (elements, whole) in enumerate(zip(answer.get("value", []), wanted, strict=False)):
        if not agree(np.array(elements).astype(whole.dtype).reshape(whole.shape), whole):
            raise Fault(f"the rule's `value` for output {index} is not the kernel's")


def split_dims(trial: Json, call: Call) -> set[InputDim]:
    return {
        (index, dim)
        for index, array in call.tensors().items()
        for dim, extent in enumerate(array.shape)
        if any(indices[dim] != [[0, extent]] for indices in trial["inputs"][index]["indices"])
    }


def layout_options(trial: Json) -> list[str]:
    """A layout cannot state a halo. Given the plain split, `shardwright op` shows the move that fetches it."""
    layouts = [without_windows(each["layout"]) for each in trial["inputs"]]
    return [word for layout in layouts for word in ("--layout", layout)]


class Verifier:
    """Checks one operator, example by example, and adds to `verdict`. A disagreement raises `Fault`."""

    def __init__(self, engine: Engine, kernel: Framework, op: str, seed: int) -> None:
        self._engine = engine
        self._kernel = kernel
        self._random = np.random.default_rng([seed, zlib.crc32(op.encode())])
        self._taken: list[tuple[Example, Call]] = []  # The examples that the kernel takes, each in its call's opset.
        self.verdict = Verdict(op)

    def check_example(self, example: Example, variations: int, probes: bool) -> None:
        try:
            sample = sample_of(self._kernel, example, self._random)
        except KernelError as error:
            if self.verdict.status == "unverified" and self.verdict.reason != NO_KERNEL:
                self.verdict.reason = str(error)
            return
        offered = self._check_call(sample, EXAMPLE_MESHES)
        self.verdict.status, self.verdict.reason = "verified", ""
        self.verdict.examples.append(example.text)
        self._taken.append((replace(example, opset=sample[0].opset), sample[0]))
        # A factor that only a later output lacks is free in a call that leaves that output out.
        has_more = len(sample[1]) > 1 and self._kernel.may_omit_outputs(example.op)
        if variations and has_more and (first := self._if_taken(replace(sample[0], outputs=1))):
            self._check_call(first, {PAIR: 0})
        for _ in range(variations):
            with contextlib.suppress(KernelError):  # It may be impossible to fill, or leave a result undefined.
                if varied := self._variation(example):
                    self._check_call(varied, VARIATION_MESHES)
        if probes:
            self._find_forbidden(*self._taken[-1], offered)

    def check_attribute(self, name: str, may_run: bool) -> None:
        """A rule that mentions an attribute is trusted with every value of it, whether or not an example has one."""
        having = [(each, choices) for each, call in self._taken if (choices := self._kernel.choices(call, name))]
        if not having:
            return
        examples, choices = [each for each, _ in having], having[0][1]
        is_varied = any(each.attribute(name) not in (None, choices.default) for each in examples)
        for value in untried_values(name, choices, examples) if may_run else []:
            if not (sample := self._first_taken([each.with_attribute(name, value) for each in examples])):
                continue
            try:
                self._check_call(sample, {PAIR: 0})
            except Fault as fault:
                change = f"without {name}" if value is None else f"with {name}={value_text(value)}"
                raise Fault(f"{change}, as in no example: {fault}") from None
            except KernelError:  # The value leaves the result undefined.
                continue
            is_varied |= value is not None
        if not is_varied:
            self.verdict.untried.append(name)

    def _first_taken(self, examples: list[Example]) -> Sample | None:
        for example in [*examples, *(each.squared() for each in examples)]:
            with contextlib.suppress(KernelError):  # It may be impossible to fill.
                if sample := self._if_taken(self._kernel.calls(example, self._random)[0]):
                    return sample
        return None

    def _if_taken(self, call: Call) -> Sample | None:
        """The rule sees it first, since kernels can crash on bad shapes."""
        if "types" not in self._engine.ask(call.query() | {"mesh": "a=1"}):
            return None
        try:
            return call, self._kernel.run(call)
        except KernelError:
            return None

    def _variation(self, example: Example) -> Sample | None:
        """In ONNX it may be of another opset."""
        for _ in range(TRIES_TO_VARY):
            calls = self._kernel.calls(example.varied(self._random), self._random)
            if sample := self._if_taken(calls[self._random.integers(len(calls))]):
                return sample
        return None

    def _check_call(self, sample: Sample, meshes: dict[str, int]) -> set[InputDim]:
        """Returns the dimensions that some strategy splits."""
        call, wanted = sample
        offered: set[InputDim] = set()
        where: list[str] = []
        gradients = self._kernel.gradient_check(call)
        try:
            for mesh, most in meshes.items():
                where = ["--mesh", mesh]
                seed = int(self._random.integers(1 << 30))
                answer = self._engine.ask(call.query() | {"mesh": mesh, "most": most, "seed": seed})
                check_types(answer, wanted)
                self.verdict.factors = self.verdict.factors or answer["factors"]
                for trial in answer["trials"]:
                    where[2:] = layout_options(trial)
                    check_trial(trial, call, wanted, self._kernel, self._random, gradients)
                    if mesh == PAIR and may_need_epsilon(trial):
                        self._check_small_inputs(trial, call)
                    offered |= split_dims(trial, call)
                    self.verdict.strategies += 1
                    self.verdict.gradients += gradients is not None
            del where[2:]
            check_value(self._engine.ask(call.query(all_contents=True)), wanted)
        except Fault:
            if not all(all(map(agree, self._kernel.run(call), wanted)) for _ in range(RERUNS)):
                raise KernelError("its kernel gives other results when the same call is made again") from None
            self.verdict.reproduction = shlex.join(call.command() + where)
            raise
        return offered

    def _check_small_inputs(self, trial: Json, call: Call) -> None:
        for factor, small in call.shrunk():
            try:
                with contextlib.suppress(KernelError):
                    check_trial(trial, small, self._kernel.run(small), self._kernel, self._random, None)
            except Fault as fault:
                raise Fault(f"on inputs of about {factor:.0e}, where an epsilon counts: {fault}") from None

    def _find_forbidden(self, example: Example, call: Call, offered: set[InputDim]) -> None:
        if all((i, d) in offered or n < 2 for i, each in call.tensors().items() for d, n in enumerate(each.shape)):
            return
        try:
            samples = samples_of(self._kernel, example, self._random)
        except KernelError:
            return
        for split in find_splits(self._kernel, samples, offered):
            places = " with ".join(f"dimension {dim} of input {index}" for index, dim in split.places)
            self.verdict.forbidden.append(f"{places}, in `{example.text}`")


def verify(entry: Entry, engine: Engine, kernels: Kernels, seed: int, extras: Extras) -> Verdict:
    try:
        verifier = Verifier(engine, kernels.framework(entry.op), entry.op, seed)
        with np.errstate(all="ignore"):
            for example in entry.examples:
                verifier.check_example(example, extras.variations, extras.probes)
            for name in dict.fromkeys(entry.attributes):
                verifier.check_attribute(name, extras.attributes)
    except KernelError as error:
        return Verdict(entry.op, reason=str(error))
    except Fault as fault:
        return replace(verifier.verdict, status="fault", reason=str(fault))
    return verifier.verdict
