"""Files as editors really save them give the result of clean ones, and bad input is refused with its place."""

import json
import subprocess

import onnx
import pytest
import shardwright as package
from harness import BUILD, Refused, parse, shard, shardwright
from networks import perceptron, plan, saved

PINS = "# Both weights, \xe9.\n*w0: [_, tp]\n'w[1]': \"[tp, _]\"\n"
CLUSTER = "# Slow.\ndevice: {flops: 1e6}\nlinks:\n  tp: {bandwidth: 1e7}\n"
SAVERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.fixture
def model(tmp_path):
    return saved(perceptron(8, 16, 2), tmp_path / "model.onnx")


def plan_with(model, pins, cluster):
    files = model.parent / "pins.yaml", model.parent / "own.yaml"
    files[0].write_bytes(pins)
    files[1].write_bytes(cluster)
    return plan(model, "--mesh", "tp=4", "--pins", files[0], "--cluster", files[1])


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_how_a_file_was_saved_does_not_matter(model, save):
    clean = plan_with(model, PINS.encode(), CLUSTER.encode())
    assert clean["weight_bytes"] == 2 * 16 * 16
    assert plan_with(model, save(PINS), save(CLUSTER)) == clean


@pytest.mark.parametrize("save", [save for name, save in SAVERS.items() if name != "cr"])
def test_nor_does_it_for_queries_rules_and_plans(model, tmp_path, save):
    def answers(save):
        (tmp_path / "rule.yaml").write_bytes(save("- ops: [my.Op]\n  in: {x: a}\n  out: a\n"))
        line = json.dumps({"op": "my.Op", "mesh": {"a": 2}, "inputs": [{"shape": [4], "layout": "[a]"}]})
        command = [BUILD / "bin/shardwright", "query", "--rules", tmp_path / "rule.yaml"]
        return subprocess.check_output(command, input=save(f"{line}\n{line}\n")).splitlines()

    assert [json.loads(line)["ok"] for line in answers(save)] == [True, True]
    assert answers(save) == answers(str.encode)
    plan(model, "--mesh", "tp=4", "-o", tmp_path / "plan.json")
    (tmp_path / "saved.json").write_bytes(save((tmp_path / "plan.json").read_text()))
    assert shardwright("explain", tmp_path / "saved.json") == shardwright("explain", tmp_path / "plan.json")


def test_pins_may_be_json_or_unquoted(model):
    as_json = plan_with(model, json.dumps({"*0": "[_, tp]", "h1": "[_, _] sum(tp)"}).encode(), CLUSTER.encode())
    assert plan_with(model, b"*0: [_, tp]\nh1: [_, _] sum(tp)\n", CLUSTER.encode()) == as_json


@pytest.mark.parametrize(
    ("pins", "cluster", "message"),
    [
        ("w0: [_, tp]\nw7: [_, tp]", CLUSTER, r"pins\.yaml:2: .*'w7'"),
        ("w0: [_, pt]", CLUSTER, r"pins\.yaml:1: .*'pt' is not an axis"),
        ("w0: [tp, tp]", CLUSTER, r"pins\.yaml:1: .*twice"),
        ("w0: [tp]", CLUSTER, r"pins\.yaml:1: .*1 dimensions"),
        (PINS, "device:\n  flop: 1e6", r"own\.yaml:2: unknown key 'flop'.*flops"),
        (PINS, "device: {flops: -1}", r"own\.yaml:1: "),
    ],
)
def test_a_mistake_is_refused_with_its_place(model, pins, cluster, message):
    with pytest.raises(Refused, match=message):
        plan_with(model, pins.encode(), cluster.encode())


@pytest.mark.parametrize("text", [b"", b"\xef\xbb\xbf\r\n", b"# Nothing yet.\n", b"---\n"])
def test_an_empty_file_is_refused(model, text):
    with pytest.raises(Refused, match=r"pins\.yaml is empty"):
        plan_with(model, text, CLUSTER.encode())
    with pytest.raises(Refused, match=r"own\.yaml is empty"):
        plan_with(model, b"{}", text)


@pytest.mark.parametrize(("text", "warns"), [("", True), ("# - ops: [onnx.Relu]\n", True), ("[]\n", False)])
def test_an_empty_rule_file_gets_a_warning(model, caplog, text, warns):
    rules = model.parent / "rules.yaml"
    rules.write_text(text)
    command = [BUILD / "bin/shardwright", "plan", model, "--mesh", "tp=2", "--rules", rules]
    assert (
        "rules.yaml is empty" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    ) == warns
    package.Engine(rules=[model.parent])
    assert ("rules.yaml is empty" in caplog.text) == warns


def test_json_may_escape_a_character_as_a_surrogate_pair(tmp_path):
    model, name = perceptron(8, 16, 2), "w\U0001f600\\\U00020000"
    model.graph.initializer[0].name = model.graph.node[0].input[1] = name
    pins = json.dumps({name: "[_, tp]", "w1": "[tp, _]"})
    assert r"\ud83d\ude00" in pins
    summary = plan_with(saved(model, tmp_path / "model.onnx"), pins.encode(), CLUSTER.encode())
    assert summary["weight_bytes"] == 2 * 16 * 16


def test_a_truncated_model_is_refused_and_nothing_is_written(model, tmp_path):
    model.write_bytes(model.read_bytes()[:-700])
    with pytest.raises(Refused, match=r"model\.onnx"):
        plan(model, "--mesh", "tp=4", "--emit", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_mesh_past_the_limit_is_refused(model):
    with pytest.raises(Refused, match="limit"):
        plan(model, "--mesh", "a=65536,b=65536")


def test_an_operator_without_a_rule_runs_whole():
    model = parse("""<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]>
        g (float[8,4] x) => (float[8,4] y) { y = ai.onnx.ml.Scaler<scale=[2.0], offset=[1.0]>(x) }""")
    summary = shard(model, "a=4", {"x": "[a, _]"})
    assert summary["without_rule"] == ["ai.onnx.ml.Scaler"]
    assert summary["collectives"] == {"AllGather": 1}


def test_a_nan_attribute_is_planned_like_any_other(tmp_path):
    model = parse("g (float[8,4] x) => (float[8,4] y) { h = LeakyRelu<alpha = 1.0>(x) y = LeakyRelu<alpha = 1.0>(h) }")
    for node in model.graph.node:
        node.attribute[0].f = float("nan")
    onnx.save(model, tmp_path / "model.onnx")
    summary = json.loads(shardwright("plan", tmp_path / "model.onnx", "--mesh", "tp=2", "--pin", "x=[tp,_]", "--json"))
    assert summary["outputs"] == {"y": "[tp, _]"}
