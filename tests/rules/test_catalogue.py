"""The built-in rules against the real kernels, against their page, and against the schema."""

import json
import re

import jsonschema
import pytest
import yaml
from harness import ROOT, Refused, shardwright

SCHEMA = json.loads((ROOT / "rules/schema.json").read_text())


def section(page, dialect):
    return page.read_text().split(f"\n## {dialect}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize(
    ("dialect", "globs"),
    [("onnx", ["onnx.*", "com.microsoft.*"]), ("aten", ["aten.*", "shardwright.*", "transformers.*"])],
)
def test_no_rule_is_at_fault_and_the_page_is_current(dialect, globs, tmp_path):
    shardwright("verify", *globs, "--markdown", tmp_path / "operators.md")
    written = section(ROOT / "docs/operators.md", dialect)
    assert section(tmp_path / "operators.md", dialect) == written, "./dev verify writes the page again"


@pytest.mark.parametrize("file", [*sorted(ROOT.glob("rules/*.yaml")), *ROOT.glob("examples/fused/*.yaml")], ids=str)
def test_the_schema_admits_the_rules(file):
    jsonschema.validate(yaml.safe_load(file.read_text()), SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "- {ops: [a.B], in: {x: m}, out: m, hole: [m]}",
        "- {ops: [a.B], in: {x: m}}",
        "- {ops: [B], in: {x: m}, out: m}",
        "- {ops: [a.B], in: {x: m k}, out: m, reduce: {k: add}}",
        "- {ops: [a.B], in: {x: m}, out: m, window: {span: 3}}",
        "- {version: 2}",
    ],
)
def test_the_schema_and_the_engine_refuse_alike(text, tmp_path):
    (tmp_path / "rules.yaml").write_text(text)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
    with pytest.raises(Refused):
        shardwright("rules", "check", tmp_path / "rules.yaml")


def test_the_schema_and_the_manual_have_the_same_keys():
    table = section(ROOT / "docs/rules.md", "Keys")
    assert set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == set(SCHEMA["$defs"]["rule"]["properties"])


def test_show_prints_the_rule_its_place_and_its_splits():
    shown = shardwright("rules", "show", "aten.mm.default")
    file, line = re.search(r"by the rule at (.+):(\d+)", shown).groups()
    assert (ROOT / file).read_text().splitlines()[int(line) - 1] in shown
    assert "reduce: {k: sum}" in shown  # From the rule that it is like.
    assert "[_, tp] [tp, _] -> [_, _] sum(tp)" in shown
