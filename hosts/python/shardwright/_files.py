"""Writing files whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from shardwright._errors import Refusal


def check_writable(path: Path) -> None:
    """Before any work is done for it."""
    if path.is_dir() or not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
        raise Refusal(f"{path} cannot be written")


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    staged = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with staged.open("xb") as file:
            yield file
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)
