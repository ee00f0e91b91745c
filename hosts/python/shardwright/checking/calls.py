"""A call of an operator on actual tensors, and how an example becomes one."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shardwright._arrays import Array
from shardwright._native import Json

# The attributes that a variation may change.
AXES = ("axis", "dim")
FLAGS = ("keepdim", "keepdims", "keep_dims")

SHRINKINGS = (2.0**-10, 2.0**-20)  # Their squares are about 1e-6 and 1e-12.

DTYPES = {np.dtype(code).name for code in "?bhiqBHIQefdFD"} | {"string"}


class Fault(Exception):
    """The rule and the kernel disagree."""


class KernelError(Exception):
    """The framework has no such kernel, or the kernel refuses the call."""


def dtype_name(array: Array) -> str:
    return "string" if array.dtype == object else array.dtype.name


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(object if name == "string" else name)


def type_text(array: Array) -> str:
    """As examples and the command line write it: `4x6:int64`."""
    shape = "x".join(map(str, array.shape)) or "scalar"
    return shape if array.dtype == np.float32 else f"{shape}:{dtype_name(array)}"


def value_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def listed(array: Array) -> Json:
    """The command line takes a number or a flat list."""
    return (array.ravel() if array.ndim else array).tolist()


@dataclass(frozen=True)
class Call:
    """An operator with actual operands. None in `inputs` is an optional input that is left out."""

    op: str
    inputs: list[Array | None]
    attrs: dict[str, Json] = field(default_factory=dict)
    constants: frozenset[int] = frozenset()  # The inputs whose contents the rule is told.
    opset: int = 0
    outputs: int = 0  # How many are asked for; 0 for all.
    stream: int = 0  # Which random numbers it draws, if it draws any.

    def tensors(self) -> dict[int, Array]:
        return {i: array for i, array in enumerate(self.inputs) if array is not None and i not in self.constants}

    def with_inputs(self, changed: dict[int, Array]) -> "Call":
        return replace(self, inputs=[changed.get(i, array) for i, array in enumerate(self.inputs)])

    def shrunk(self) -> Iterator[tuple[float, "Call"]]:
        """Factors, each with a call whose floats are so much smaller that an epsilon beside their squares counts.

        One input in turn keeps its size, since a small gain would hide the result in the tolerance.
        """
        wide = {i: array for i, array in self.tensors().items() if array.dtype in (np.float32, np.float64)}
        for factor, kept in itertools.product(SHRINKINGS, [None, *wide] if len(wide) > 1 else [None]):
            if small := {i: np.asarray(array * factor, array.dtype) for i, array in wide.items() if i != kept}:
                yield factor, self.with_inputs(small)

    def query(self, all_contents: bool = False) -> Json:
        def describe(index: int, array: Array) -> Json:
            told = index in self.constants or (all_contents and array.dtype.kind in "biuf")
            return {"shape": array.shape, "dtype": dtype_name(array)} | ({"value": array.tolist()} if told else {})

        inputs = [None if array is None else describe(index, array) for index, array in enumerate(self.inputs)]
        return {"op": self.op, "inputs": inputs, "attrs": self.attrs, "opset": self.opset, "outputs": self.outputs}

    def command(self) -> list[str]:
        """The words that ask `shardwright op` about this call."""
        words = ["shardwright", "op", self.op]
        for index, array in enumerate(self.inputs):
            text = "none" if array is None else type_text(array)
            told = array is not None and index in self.constants
            words += ["--in", f"{text}={value_text(listed(np.asarray(array)))}" if told else text]
        for name, value in self.attrs.items():
            words += ["--attr", f"{name}={value_text(value)}"]
        return words + (["--opset", str(self.opset)] if self.opset else [])


@dataclass(frozen=True)
class Argument:
    """One argument of an example, as `rules examples` gives it. With neither a shape nor a value it is left out."""

    name: str
    positional: bool
    value: Json = None
    shape: list[int] | None = None
    dtype: str = "float32"
    contents: str = ""

    @property
    def is_fixed(self) -> bool:
        return bool(self.contents) and ".." not in self.contents

    def draw(self, random: np.random.Generator) -> Array:
        if self.dtype not in DTYPES:
            raise KernelError(f"NumPy has no dtype {self.dtype}")
        try:
            return self._drawn(random)
        except (TypeError, ValueError) as error:
            raise KernelError(f"cannot fill {self.dtype}{self.shape} with '{self.contents}': {error}") from error

    def _drawn(self, random: np.random.Generator) -> Array:
        """Contents are a number, a list, `LOW..HIGH` or `distinct(LOW..HIGH)`. By default floats have both signs."""
        shape, dtype = tuple(self.shape or ()), numpy_dtype(self.dtype)
        bounds = re.fullmatch(r"(distinct\()?(-?[\d.]+?)\.\.(-?[\d.]+)\)?", self.contents)
        values: Any
        if bounds and bounds[1]:
            values = random.choice(np.arange(int(bounds[2]), int(bounds[3])), shape, replace=False)
        elif bounds and dtype.kind == "f":
            values = random.uniform(float(bounds[2]), float(bounds[3]), shape)
        elif bounds:
            values = random.integers(int(bounds[2]), int(bounds[3]), shape)
        elif self.contents:
            values = np.asarray(json.loads(self.contents))
            values = values.reshape(shape) if values.ndim else np.full(shape, values)
        elif dtype.kind in "fc":
            values = 1.5 * random.standard_normal(shape) + (1j * random.random(shape) if dtype.kind == "c" else 0)
        else:
            values = random.integers(0, 2 if dtype.kind == "b" else 5, shape)
        return np.asarray(values).astype(str if dtype.kind == "O" else dtype).astype(dtype)


@dataclass(frozen=True)
class Example:
    """One of a rule's `examples`: shapes and attributes, from which calls with random contents are made."""

    op: str
    arguments: list[Argument]
    opset: int = 0
    outputs: int = 0
    text: str = ""

    def attribute(self, name: str) -> Json:
        return next((each.value for each in self.arguments if each.name == name), None)

    def with_attribute(self, name: str, value: Json) -> "Example":
        """None leaves it out."""
        arguments = [replace(each, value=value) if each.name == name else each for each in self.arguments]
        is_listed = any(each.name == name for each in arguments)
        return replace(self, arguments=arguments if is_listed else [*arguments, Argument(name, False, value)])

    def _free_extents(self) -> list[int]:
        kept = {0, 1} | {extent for each in self.arguments if each.is_fixed for extent in each.shape or []}
        return sorted({extent for each in self.arguments for extent in each.shape or []} - kept)

    def _resized(self, extents: dict[int, int]) -> "Example":
        def resized(argument: Argument) -> Argument:
            return replace(argument, shape=argument.shape and [extents.get(each, each) for each in argument.shape])

        return replace(self, arguments=[resized(each) for each in self.arguments])

    def squared(self) -> "Example":
        """With its extents equal, so that it stays valid if an attribute transposes a tensor."""
        free = self._free_extents()
        return self._resized(dict.fromkeys(free, max(free, default=0)))

    def varied(self, random: np.random.Generator) -> "Example":
        """With some extents longer, and perhaps along another axis. Equal extents stay equal."""
        free = self._free_extents()
        longer = {extent: extent + int(random.integers(1, 5)) for extent in free if random.random() < 0.5}
        rank = max((len(each.shape or []) for each in self.arguments), default=0)

        def changed(argument: Argument) -> Argument:
            if not isinstance(argument.value, int) or random.random() < 0.5:
                return argument
            if argument.name in AXES and rank:
                return replace(argument, value=int(random.integers(-rank, rank)))
            return replace(argument, value=1 - argument.value) if argument.name in FLAGS else argument

        return replace(self, arguments=[changed(each) for each in self.arguments])._resized(longer)

    def call(self, random: np.random.Generator) -> Call:
        """Tensors are inputs, and every other argument an attribute."""
        inputs: list[Array | None] = []
        attrs, constants = {}, set()
        for argument in self.arguments:
            if argument.value is not None:
                attrs[argument.name] = argument.value
            elif argument.positional:
                if argument.is_fixed and not argument.name:
                    constants.add(len(inputs))
                inputs.append(None if argument.shape is None else argument.draw(random))
        while inputs and inputs[-1] is None:
            inputs.pop()
        return Call(self.op, inputs, attrs, frozenset(constants), self.opset)


def are_close(got: Array, wanted: Array) -> Array:
    """Element by element: equal, but for the rounding of sums taken in another order."""
    equal = np.asarray(got == wanted)
    if wanted.dtype.kind not in "fc" or equal.all():
        return equal
    tolerance = 2e-2 if wanted.dtype == np.float16 else 2e-4
    finite = np.abs(wanted[np.isfinite(wanted)])
    typical = float(np.median(finite)) if finite.size else 0.0
    return np.asarray(np.isclose(got, wanted, tolerance, tolerance * (typical + 0.1), True))


def agree(got: Array, wanted: Array) -> bool:
    return got.shape == wanted.shape and got.dtype == wanted.dtype and bool(are_close(got, wanted).all())
