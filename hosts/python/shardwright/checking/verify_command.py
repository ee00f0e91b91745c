"""`shardwright verify`."""

import fnmatch
import json
import sys
from dataclasses import asdict
from pathlib import Path

from shardwright._errors import Refusal, suggestion
from shardwright._files import written_whole
from shardwright.checking import engine, report, workers
from shardwright.checking.kernels import dialect_of
from shardwright.checking.options import natural, parser_for
from shardwright.checking.verify import Extras


def chosen(entries: list[engine.Entry], names: list[str]) -> list[engine.Entry]:
    if not names:
        return [entry for entry in entries if not entry.built_in] or entries
    ops, wanted = [entry.op for entry in entries], set()
    for name in names:
        found = [op for glob in (name, f"*.{name}", f"*.{name}.default") for op in fnmatch.filter(ops, glob)]
        if not found:
            raise Refusal(f"the operator '{name}' has no rule{suggestion(name, ops)}", "unknown_operator")
        wanted.update(found)
    return [entry for entry in entries if entry.op in wanted]


def main(words: list[str]) -> int:
    parser = parser_for("verify", "Check rules against the frameworks' real kernels.", "onnx.Gemm 'aten.*softmax*'")
    parser.add_argument("ops", nargs="*", metavar="OP", help="names or globs; by default your own, or else all")
    parser.add_argument("--variations", type=natural, default=1, metavar="N", help="of each example; by default 1")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write a table of the operators")
    options = parser.parse_intermixed_args(words)
    sources = [f"--rules={path}" for path in options.rules] + [f"--plugins={path}" for path in options.plugins]
    if options.markdown and not options.markdown.parent.is_dir():
        raise Refusal(f"the folder {options.markdown.parent} does not exist")
    entries = sorted(chosen(engine.entries(sources), options.ops), key=lambda entry: dialect_of(entry.op))
    settings = workers.Settings(tuple(sources), tuple(options.kernels), options.seed, Extras(options.variations))

    verdicts = []
    for entry, verdict in zip(entries, workers.verdicts(entries, settings), strict=True):
        verdicts.append(verdict)
        for line in [] if options.json else report.lines_for(verdict, entry.source, entry.built_in):
            print(line, flush=True)
    if options.markdown:
        with written_whole(options.markdown) as file:
            file.write(report.markdown(entries, verdicts).encode())
    whole = {"counts": report.counts(verdicts), "operators": [asdict(verdict) for verdict in verdicts]}
    print(json.dumps(whole) if options.json else "\n".join(report.summary(verdicts)))
    statuses = {verdict.status for verdict in verdicts}
    if statuses <= {"unverified"}:
        print("error: nothing was verified", file=sys.stderr)
    return int("fault" in statuses or "verified" not in statuses)
