"""Lists what users of a build may rely on. The same code reads a release, to record it, and today's build."""

import dataclasses
import importlib
import inspect
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

PUBLIC_MODULES = ["shardwright", "shardwright.mindspore", "shardwright.runtime", "shardwright.torch"]
PUBLIC_DUNDERS = ("__enter__", "__exit__")


def output_of(*command: object, cwd: Path | None = None) -> str:
    return subprocess.run(list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def flags(program: Path, *words: str) -> dict[str, list[str]]:
    """The flags of a command and of every subcommand under it, from their help."""
    text = output_of(program, *words, "--help")
    spellings = re.findall(r"^  (-.*?)(?:  | Excludes:| Needs:|$)", text, re.MULTILINE)
    found = {" ".join(["shardwright", *words]): sorted(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(spellings)))}
    for section in re.findall(r"^Subcommands.*:\n((?:  .*\n)+)", text, re.MULTILINE):
        for name in re.findall(r"^  (\w\S*)", section, re.MULTILINE):
            found |= flags(program, *words, name)
    return found


def c_symbols(build: Path) -> list[str]:
    """With their symbol versions, and from the file that a released client asks the loader for."""
    listing = output_of("nm", "--dynamic", "--defined-only", build / "lib/libshardwright.so.1")
    return sorted(name for _, kind, name in map(str.split, listing.splitlines()) if kind == "T")


def key_paths(value: Any, prefix: str = "") -> set[str]:
    """Such as "traffic[].op" in {"traffic": [{"op": "AllReduce"}]}."""
    if isinstance(value, list):
        return {path for each in value for path in key_paths(each, f"{prefix}[]")}
    if not isinstance(value, dict):
        return set()
    paths = {f"{prefix}.{key}".removeprefix("."): each for key, each in value.items()}
    return set(paths).union(*(key_paths(each, path) for path, each in paths.items()))


def parameters(function: Callable[..., Any]) -> list[str]:
    """Each as "kind name" or "kind name=default". Annotations are left out, since callers do not depend on them."""
    return [
        f"{each.kind.name.lower()} {each.name}" + ("" if each.default is each.empty else f"={each.default!r}")
        for each in inspect.signature(function).parameters.values()
    ]


def attributes_set_by_init(kind: type) -> list[str]:
    if "__init__" not in vars(kind) or dataclasses.is_dataclass(kind):
        return []
    return re.findall(r"\bself\.(\w+)(?::| =)", inspect.getsource(vars(kind)["__init__"]))


def members(kind: type) -> dict[str, list[str] | None]:
    """Those that the package defines, in the class or in its bases."""
    found: dict[str, list[str] | None] = {}
    for base in (each for each in reversed(kind.__mro__) if each.__module__.startswith("shardwright")):
        assigned = [*inspect.get_annotations(base), *attributes_set_by_init(base)]
        for name, member in (dict.fromkeys(assigned) | dict(vars(base))).items():
            if not name.startswith("_") or name in PUBLIC_DUNDERS:
                found[name] = parameters(member) if inspect.isfunction(member) else None
    return found


def python_names() -> dict[str, list[str] | None]:
    """Each public name with its parameters, or with None if users do not call it."""
    found: dict[str, list[str] | None] = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            # Users get these from `plan` and `parallelize`, and their constructors are private.
            found[path] = None if name in ("Plan", "ParallelModule") or not callable(value) else parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{key}": each for key, each in members(value).items()}
    return found
