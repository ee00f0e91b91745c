"""The frameworks' real kernels, behind one interface. A framework is imported when its first operator is met."""

import importlib
import re
import runpy
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shardwright._arrays import Array
from shardwright._errors import Refusal
from shardwright._native import Json
from shardwright._rank_program import RankProgram
from shardwright.checking.attributes import Choices, choices_in_signature
from shardwright.checking.calls import Call, Example, KernelError

NO_KERNEL = "its framework has no CPU kernel for it"
# How the frameworks say so.
ABSENT = re.compile(
    "Could not find an implementation|No Op registered|from the 'CPU' backend|unregistered|Unsupported op"
)

GradientCheck = Callable[[Json, Sequence[RankProgram]], None]  # Raises a `Fault` of a trial and its ranks' programs.


class Framework(ABC):
    """A source of kernels. Whatever `invoke` raises, `run` raises as a `KernelError`."""

    def calls(self, example: Example, random: np.random.Generator) -> list[Call]:
        """The ways to write the example as a call, the most usual first."""
        return [example.call(random)]

    def choices(self, call: Call, attribute: str) -> Choices | None:
        """None if the kernel has no such attribute, as far as the framework can tell."""
        return None

    def may_omit_outputs(self, op: str) -> bool:
        return True

    def gradient_check(self, call: Call) -> GradientCheck | None:
        """None if the framework cannot differentiate the call."""
        return None

    @abstractmethod
    def invoke(self, call: Call) -> list[Array]: ...

    def run(self, call: Call) -> list[Array]:
        try:
            return self.invoke(call)[: call.outputs or None]
        except Exception as error:  # Each framework has its own kinds, some with no common base.
            if ABSENT.search(str(error)):
                raise KernelError(NO_KERNEL) from error
            message = textwrap.shorten(str(error).replace("--", ""), 240, placeholder=" ...")
            raise KernelError(message or type(error).__name__) from error


class Function(Framework):
    """A Python callable on NumPy arrays, which takes attributes by name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def choices(self, call: Call, attribute: str) -> Choices | None:
        return choices_in_signature(self._function, attribute)

    def invoke(self, call: Call) -> list[Array]:
        result = self._function(*[None if each is None else each.copy() for each in call.inputs], **call.attrs)
        return [np.asarray(each) for each in (result if isinstance(result, tuple | list) else [result])]


def dialect_of(op: str) -> str:
    if op.startswith(("jax.", "mindspore.")):
        return op.partition(".")[0]
    return "aten" if op.startswith("aten.") or op.endswith(".default") else "onnx"


class Kernels:
    """Finds the framework of an operator. Each is loaded at most once, and the user's functions come first."""

    def __init__(self, files: list[Path]) -> None:
        """A Python file is run: it may register torch operators, or list callables in KERNELS. Others are libraries."""
        self._libraries = [file for file in files if file.suffix != ".py"]
        self._functions: dict[str, Framework] = {}
        self._frameworks: dict[str, Framework] = {}
        for file in files:
            if not file.is_file():
                raise Refusal(f"{file} does not exist")
            if file.suffix == ".py":
                try:
                    listed = runpy.run_path(str(file)).get("KERNELS", {})
                except Exception as error:
                    raise Refusal(f"{file} fails with {type(error).__name__}: {error}") from error
                self._functions |= {op: Function(function) for op, function in listed.items()}

    def framework(self, op: str) -> Framework:
        if op in self._functions:
            return self._functions[op]
        dialect = dialect_of(op)
        if dialect not in self._frameworks:
            try:
                module = importlib.import_module(f"shardwright.checking.kernels.{dialect}")
            except ModuleNotFoundError as error:
                raise KernelError(f"{error.name} is not installed") from error
            try:
                self._frameworks[dialect] = module.load(self._libraries)
            except Exception as error:
                raise Refusal(f"the kernels of {dialect} cannot be loaded: {error}") from error
        return self._frameworks[dialect]
