"""Why a tensor is not split: in `explain`, in the summary's warnings, and in a refusal for memory."""

import json
import re

import numpy as np
import onnx
import pytest
import shardwright as package
from harness import Refused, parse, shardwright
from networks import plan, saved

RULES = "- {ops: [onnx.MatMul], in: {a: m k, b: k n}, out: m n, whole: [k, n]}"


def product(folder, body="y = MatMul(x, w)", rows=1):
    model = parse(f"g (float[{rows},256] x) => (float[{rows},256] y) {{ {body} }}")
    model.opset_import.add(domain="acme", version=1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((256, 256), np.float32), "w"))
    return saved(model, folder / "model.onnx")


def unsplit(model, *options, name=(), rules=()):
    summary = plan(model, "--mesh", "tp=2", *options, *rules, "-o", model.parent / "plan.json")
    entries = json.loads(shardwright("explain", model.parent / "plan.json", *name, *rules, "--json"))["unsplit"]
    return entries, [each for each in summary["warnings"] if "whole on every device" in each]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES)
    return "--rules", tmp_path / "rules.yaml"


@pytest.mark.parametrize("body", ["y = MatMul(x, w)", "v = Transpose(w) y = MatMul(x, v)"])
def test_a_rule_that_lacks_a_form_is_named_everywhere(tmp_path, rules, body):
    model, cause = product(tmp_path, body), "the rule of onnx.MatMul splits no dimension of its input 1"
    (entry,), (warning,) = unsplit(model, rules=rules)
    assert (entry["tensors"], entry["bytes"], entry["op"]) == (["w"], 256 * 256 * 4, "onnx.MatMul")
    assert ["Because", cause] in entry["lines"]
    assert warning == f"'w' (256.0 KiB) is whole on every device, since {cause}"
    with pytest.raises(Refused, match=f"'w' .* since {cause}"):
        plan(model, "--mesh", "tp=2", "--memory", "200KiB", *rules)


def test_an_operator_without_a_rule_is_named(tmp_path):
    (entry,), (warning,) = unsplit(product(tmp_path, "y = acme.Mix(x, w)"))
    assert entry["op"] == "acme.Mix" and warning.endswith("since acme.Mix has no rule")


def test_a_pin_is_named_but_not_warned_of(tmp_path):
    model = product(tmp_path)
    (entry,), warnings = unsplit(model, "--pin", "w*=[_, _]")
    assert entry["pins"] == ["w*"] and not warnings
    with pytest.raises(Refused, match=r"'w' .* since the pin w\*=\[_, _\]"):
        plan(model, "--mesh", "tp=2", "--memory", "200KiB", "--pin", "w*=[_, _]")


def test_a_choice_of_the_search_is_priced_and_a_split_tensor_is_not_listed(tmp_path):
    model, pins = product(tmp_path, rows=512), ("--pin", "x=[tp, _]", "--pin", "y=[tp, _]")
    (entry,), warnings = unsplit(model, *pins, name=["w"])
    split = min(plan(model, "--mesh", "tp=2", *pins, "--pin", f"w={each}")["seconds"] for each in ("[tp,_]", "[_,tp]"))
    assert entry["next_best"]["seconds"] == pytest.approx(split) and not warnings
    assert unsplit(model, *pins, name=["y"])[0] == []


def test_python_plans_inside_a_files_bodies_only_on_request_and_names_the_subgraph(tmp_path):
    branch = "{0}_branch = {0} () => (float[1,256] {0}_y) {{ {0}_h = MatMul(x, w) {0}_y = MatMul({0}_h, w) }}"
    condition = "m = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(m)"
    model = product(tmp_path, f"{condition} y = If(c) <{branch.format('then')}, {branch.format('else')}>")
    released, asked = (package.plan(model, "tp=2", **keys) for keys in ({}, {"bodies": True}))
    assert released.program(0)["instructions"]
    assert re.search("'w' .* since the subgraph of onnx.If .* ask for 'bodies'", released.summary["warnings"][-1])
    assert asked.summary["warnings"] == [] and "then_h" in asked.tensors
