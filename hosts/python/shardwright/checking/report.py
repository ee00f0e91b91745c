"""What `verify` prints, and docs/operators.md."""

from collections import Counter, defaultdict
from pathlib import Path

from shardwright.checking.engine import Entry
from shardwright.checking.kernels import dialect_of
from shardwright.checking.verify import Verdict

STATUSES = ("verified", "unverified", "fault")

PREFACE = """# Operators

Written by `./dev verify`. [The manual](rules.md#verifying) says what *verified* means. An operator
that is not listed runs whole on every rank; [rules.md](rules.md) says how to add it.

*Splits* is the factor map of the operator's first example. Dimensions with one name are split together, and any factor
may be split unless it is `whole` or an output lacks it. `sum(k)` leaves a pending sum, `steps(s)` shares statistics or
rebases positions, and `window(h)` reads a halo. `shardwright rules show OP` prints the rule.
"""


def counts(verdicts: list[Verdict]) -> dict[str, dict[str, int]]:
    found = Counter((dialect_of(verdict.op), verdict.status) for verdict in verdicts)
    return {dialect: {status: found[dialect, status] for status in STATUSES} for dialect, _ in sorted(found)}


def lines_for(verdict: Verdict, source: str, built_in: bool = False) -> list[str]:
    if verdict.status == "fault":
        return [f"FAULT {verdict.op} ({source}): {verdict.reason}\n  {verdict.reproduction}".rstrip()]
    if verdict.status == "unverified":
        return [f"unverified {verdict.op}: {verdict.reason}"]
    notes = [f"the rule forbids a split that works: {split}" for split in verdict.forbidden]
    if verdict.untried and not built_in:
        notes.append(f"nothing but the default was tried for {', '.join(verdict.untried)}; set each in an example")
    return [f"note {verdict.op}: {note}" for note in notes]


def tally(count: dict[str, int]) -> str:
    return f"{count['verified']} verified, {count['unverified']} unverified, {count['fault']} faults"


def summary(verdicts: list[Verdict]) -> list[str]:
    lines = [f"{dialect}: {tally(each)}" for dialect, each in counts(verdicts).items()]
    return [*lines, f"{sum(verdict.strategies for verdict in verdicts)} strategies run"]


def markdown(entries: list[Entry], verdicts: list[Verdict]) -> str:
    lines = [PREFACE.rstrip()]
    for dialect, each in counts(verdicts).items():
        rows = defaultdict(list)
        for entry, verdict in zip(entries, verdicts, strict=True):
            if dialect_of(entry.op) == dialect:
                file = Path(entry.source.partition(":")[0]).name if not entry.is_plugin else "plugin"
                factors = (verdict.factors or entry.factors).strip()
                rows[factors, file, verdict.status].append(entry.op.removeprefix(f"{dialect}."))
        lines += [f"\n## {dialect}\n\n{tally(each)}.\n", "| Operators | Splits | Source | Status |", "| --- " * 4 + "|"]
        for (factors, file, status), ops in rows.items():
            names = ", ".join(f"`{op}`" for op in ops)
            lines.append(f"| {names} | {f'`{factors}`' if factors else ''} | {file} | {status} |")
    return "\n".join(lines) + "\n"
