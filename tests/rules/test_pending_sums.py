"""Calls through which a sum stays pending, and scatters that leave a reduction pending."""

import onnx
import pytest
from harness import parse, shard, shardwright

CROSSED = {"x": "[_, _] sum(a)", "w": "[_, _] sum(b)", "y": "[_, _] sum(a, b)"}


def product(node):
    return f"g (float[6,6] x, float[6,6] w, float[6] c) => (float[6,6] y) {{ y = {node} }}"


@pytest.mark.parametrize("node", ["MatMul(x, w)", "Mul(x, w)", "Gemm(x, w, c)", 'Einsum<equation="ik,jk">(x, w)'])
def test_sums_on_different_axes_multiply_locally(node):
    assert shard(product(node), "a=2,b=3", CROSSED)["received_bytes"] == 0


def test_sums_on_one_axis_do_not():
    assert shard(product("Mul(x, w)"), "a=2", dict.fromkeys("xwy", "[_, _] sum(a)"))["received_bytes"] > 0


def test_a_plan_file_keeps_which_operand_pends_on_which_axis(tmp_path):
    model, plan = tmp_path / "model.onnx", tmp_path / "plan.json"
    onnx.save(parse(product("Gemm(x, w, c)")), model)
    pins = [word for pin in CROSSED.items() for word in ("--pin", "=".join(pin))]
    shardwright("plan", model, "--mesh", "a=2,b=3", *pins, "-o", plan, "--emit", tmp_path / "first")
    shardwright("plan", model, "--from", plan, "--emit", tmp_path / "again")
    assert (tmp_path / "first/rank5.onnx").read_bytes() == (tmp_path / "again/rank5.onnx").read_bytes()


def test_a_fill_value_counts_once():
    model = """g (float[4,6] x, bool[4,6] keep) => (float[5,9] y) <float fill = {2.5}, int64[4] pads = {1, 1, 0, 2}> {
        masked = Where(keep, x, fill)  y = Pad(masked, pads, fill) }"""
    assert shard(model, "a=3", dict.fromkeys("xy", "[_, _] sum(a)"))["received_bytes"] == 0


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize(("op", "width"), [("ScatterElements", 3), ("ScatterND", 1)])
def test_a_scatter_that_reduces_splits_its_updates(op, width, reduction):
    model = f"""g (float[4,3] x, int64[20,{width}] ids, float[20,3] updates) => (float[4,3] y) {{
        y = {op}<reduction="{reduction}">(x, ids, updates) }}"""
    summary = shard(model, "a=3", {"x": "[_, _]", "ids": "[a, _]", "updates": "[a, _]", "y": "[_, _]"})
    assert summary["collectives"] == {"AllReduce": 1}
