"""How the engine's errors and messages reach Python. module.cpp calls `fail` and `log`."""

import difflib
import logging
from collections.abc import Iterable
from typing import NoReturn


class Refusal(ValueError):
    """Input that shardwright will not take. The message names the cause and the place.

    `code` is for programs: "invalid_input", "unknown_operator", "out_of_memory" (no plan fits), and others.
    """

    __module__ = "shardwright"

    def __init__(self, message: str, code: str = "invalid_input") -> None:
        super().__init__(message)
        self.code = code


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """The end of a message about a name that may be mistyped. It is empty if no known one is that much like it."""
    return "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(name, list(known), 1, likeness))


def fail(code: str, message: str) -> NoReturn:
    if code == "system":
        raise OSError(message)
    if code == "internal":
        raise RuntimeError(f"{message}. This is a bug in shardwright.")
    raise Refusal(message, code)


def log(is_warning: bool, message: str) -> None:
    logging.getLogger("shardwright").log(logging.WARNING if is_warning else logging.DEBUG, "%s", message)
