"""Verifies in a child process, one for each framework: kernels can crash, and frameworks disturb one another."""

import multiprocessing
import os
import shlex
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

from shardwright.checking.engine import Engine, Entry
from shardwright.checking.kernels import Kernels, dialect_of
from shardwright.checking.verify import Extras, Verdict, verify


@dataclass(frozen=True)
class Settings:
    sources: tuple[str, ...]  # The options --rules and --plugins.
    kernels: tuple[Path, ...]
    seed: int
    extras: Extras


@cache
def _opened(sources: tuple[str, ...], kernels: tuple[Path, ...]) -> tuple[Engine, Kernels]:
    """Cached, so a worker starts the engine and loads the kernels only once."""
    return Engine(list(sources)), Kernels(list(kernels))


def _work(entry: Entry, settings: Settings) -> Verdict:
    engine, kernels = _opened(settings.sources, settings.kernels)
    verdict = verify(entry, engine, kernels, settings.seed, settings.extras)
    if verdict.reproduction and settings.sources:
        verdict.reproduction += f" {shlex.join(settings.sources)}"
    return verdict


def _silence() -> None:
    """Kernels print as they refuse a probe or crash on one, and standard output may have to be JSON alone."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def isolated_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _silence)


class _Worker:
    """At most one child process, which is replaced when a kernel crashes it."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def verdict(self, entry: Entry, settings: Settings) -> Verdict:
        self._pool = self._pool or isolated_process()
        try:
            return self._pool.submit(_work, entry, settings).result()
        except BrokenProcessPool:
            self.close()
        # The extras make invalid calls too, for which the rule is not to blame.
        extras = settings.extras
        for fewer in (replace(extras, probes=False), replace(extras, attributes=False), replace(extras, variations=0)):
            if fewer != extras:
                return self.verdict(entry, replace(settings, extras=fewer))
        return Verdict(entry.op, "fault", "its kernel crashed on an example, or on a shard of one")


def verdicts(entries: list[Entry], settings: Settings) -> Iterator[Verdict]:
    for _, group in groupby(entries, lambda entry: dialect_of(entry.op)):
        worker = _Worker()
        try:
            yield from (worker.verdict(entry, settings) for entry in group)
        finally:
            worker.close()
