"""Reads the manual: the pages, and their code blocks, links and anchors."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]

FENCE = re.compile(r"^ *```(\S*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w-]+\.\w+)\n")
ONLY_SHOWN = {"", "json", "mlir", "yaml"}


@dataclass(frozen=True)
class Step:
    """Something that a reader does: runs a `command` or a block of `python`, saves a `file`, or sends a `query`."""

    kind: str
    text: str
    name: str = ""  # Of a file.
    shown: str = ""  # What the page says that a command prints.


def steps(markdown: str) -> list[Step]:
    return [step for language, text in FENCE.findall(markdown) for step in steps_of_block(language, text)]


def steps_of_block(language: str, text: str) -> list[Step]:
    if named := FILE_NAME.match(text):
        return [Step("file", text, name=named[1])]
    if language == "python":
        return [Step("python", text)]
    if language == "sh":
        return [Step("command", line) for line in text.replace("\\\n", "").splitlines() if line]
    if language == "console":
        exchanges = re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]
        return [Step("command", command, shown=shown) for command, shown in (each.split("\n", 1) for each in exchanges)]
    if language == "jsonl":
        return [Step("query", line) for line in text.splitlines()]
    assert language in ONLY_SHOWN, f"a block of {language} would be neither run nor saved"
    return []


def shows(shown: str, printed: str) -> bool:
    """Whether those lines were printed, in that order. Spacing does not count, and `...` stands for anything."""
    position, printed = 0, " ".join(printed.split())
    for piece in re.split(r"\n|\.\.\.", shown):
        piece = " ".join(piece.split())
        position = printed.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def prose(path: Path) -> str:
    return FENCE.sub("", path.read_text())


def relative_links(path: Path) -> list[str]:
    without_code = re.sub(r"`[^`\n]*`", "", prose(path))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", without_code) if "://" not in target]


def anchors(path: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
