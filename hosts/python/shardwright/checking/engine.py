"""The engine, asked through its command line, so that a faulty plugin ends that process and not this one."""

import os
import subprocess
from dataclasses import dataclass
from types import TracebackType

from shardwright._errors import Refusal
from shardwright._native import Json, decode, encode
from shardwright.checking.calls import Argument, Example, Fault


@dataclass(frozen=True)
class Entry:
    """An operator's rule or plugin, as `rules examples` lists it."""

    op: str
    is_plugin: bool
    source: str
    built_in: bool
    factors: str  # The factor map of its first example, even if the kernel refuses that example.
    attributes: list[str]  # Those that it claims to have considered.
    examples: list[Example]


def command(*words: str) -> list[str]:
    return [os.environ.get("SHARDWRIGHT_PROGRAM", "shardwright"), *words]


def entries(sources: list[str], only: str = "") -> list[Entry]:
    """`sources` are the options --rules and --plugins. `only` names one operator."""
    words = command("rules", "examples", *([only] if only else []), *sources)
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Refusal(done.stderr.strip().removeprefix("error: "))

    def example(op: str, listed: Json) -> Example:
        return Example(op, **listed | {"arguments": [Argument(**each) for each in listed["arguments"]]})

    return [
        Entry(**listed | {"examples": [example(listed["op"], each) for each in listed["examples"]]})
        for listed in decode(done.stdout)
    ]


class Engine:
    """Answers the queries of api/query/trials.cpp."""

    def __init__(self, sources: list[str]) -> None:
        self._words = command("rules", "trials", *sources)
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._stop()

    def _stop(self) -> None:
        if self._process:
            self._process.communicate()
        self._process = None

    def ask(self, query: Json) -> Json:
        if not self._process:
            self._process = subprocess.Popen(self._words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout
        print(encode(query), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return decode(answer)
        self._stop()
        raise Fault("the engine stopped while it applied the rule")
