"""`verify` can fail: a wrong rule of each kind is caught, and a right one of the user's passes."""

import json
import shlex
import subprocess

import pytest
from harness import BUILD, ROOT, Refused, shardwright

# Each is wrong in one way, for an operator of its own. With it is what the fault must say.
PLANTED = {
    "shape": ("onnx.Transpose", "in: {x: m n}, out: m n, examples: ['x=4x6']", "the rule says float32[4, 6]"),
    "dtype": ("onnx.IsNaN", "in: {x: B}, out: B, examples: ['x=4x6']", "4x6:bool"),
    "outputs": ("aten.sort.default", "in: {x: m n}, out: m n, whole: [n], examples: ['x=4x6']", "gives 2 outputs"),
    "refuses a valid call": ("onnx.Add", "in: {a: B, b: B}, out: B, examples: ['a=4x6 b=6']", "the rule does not"),
    "no whole": ("onnx.Softmax", "like: onnx.Softmax, whole: , steps: ", "whole call's"),
    "reduction": ("onnx.ReduceMax", "like: onnx.ReduceMax, reduce: {R: sum}", "whole call's"),
    "mean as a sum": ("onnx.ReduceMean", "like: onnx.ReduceMean, reduce: {R: sum}", "whole call's"),
    "linear if positive": ("onnx.Relu", "like: onnx.Relu, linear: [x], examples: ['x=4x6=1..2']", "whole call's"),
    "linear if whole numbers": ("onnx.Floor", "like: onnx.Floor, linear: [x], examples: ['x=4x6=2']", "whole call's"),
    "linear in both": ("onnx.Mul", "like: onnx.Mul, linear: [a and b]", "whole call's"),
    "bias on every rank": ("onnx.Gemm", "like: onnx.Gemm, once: ", "whole call's"),
    "size not made local": (
        "aten.expand.default",
        "in: {x: m n}, out: m n, passes: [size], examples: ['x=4x6 size=[4,6]']",
        "refuses a rank's call",
    ),
    "no offset": ("onnx.Trilu", "like: onnx.Trilu, steps: ", "whole call's"),
    "attribute passed over": (
        "com.microsoft.FusedMatMul",
        "in: {a: m k, b: k n}, out: m n, passes: [transB], examples: ['a=4x6 b=6x6 transB=1']",
        "refuses a rank's call",
    ),
    "right only if even": (
        "onnx.CumSum",
        "like: onnx.CumSum, steps: {s: 'call() + before(x, s) * local(s) / shortest(s)'}, examples: ['x=10 axis=0']",
        "whole call's",
    ),
    "no halo": (
        "aten.conv1d.default",
        "in: {x: n c s, w: o c k}, out: n o s, passes: [padding], examples: ['x=2x3x8 w=4x3x3 padding=[1]']",
        "whole call's",
    ),
    "value": ("onnx.Sub", "like: onnx.Sub, value: b - a", "`value`"),
    "shards draw alike": ("aten.rand_like.default", "like: aten.rand_like.default, random: ", "whole call's"),
    "uninitialised gradient": (
        "aten._grouped_mm.default",
        "like: aten._grouped_mm.default, steps: {m e: 'select(sum(cast(ends <= iota(m), int32), e) - start(e) < "
        "local(e) and sum(cast(ends <= iota(m), int32), e) >= start(e), "
        "call(ends = minimum(maximum(ends - start(m), 0), local(m))), 0)'}",
        "the gradient of input 0 has nan",
    ),
    "padding row not shifted": (
        "aten.embedding.default",
        "like: aten.embedding.default, examples: ['x=9x6 ids=9:int64=distinct(0..9) padding_idx=0'], steps: {v: "
        "'select(ids >= start(v) and ids < start(v) + local(v), call(ids = (ids - start(v)) % local(v)), 0)'}",
        "the gradient of input 0",
    ),
    "epsilon dropped": (
        "onnx.InstanceNormalization",
        "like: onnx.InstanceNormalization, steps: {S: "
        "'(x - mean(x, S)) / sqrt(mean(pow(x - mean(x, S), 2), S)) * scale + bias'}",
        "where an epsilon counts",
    ),
    "tiny epsilon's default": (
        "own.Norm",
        "args: 'x, gain, *, eps = 1e-11', in: {x: m n, gain: n}, out: m n, whole: [n], "
        "steps: {n: 'x / sqrt(mean(x * x, n) + eps) * gain'}, examples: ['x=4x6 gain=6 eps=0.01']",
        "without eps, as in no example: on inputs of about 1e-06",
    ),
    "flag that no example sets": (
        "own.Product",
        "in: {a: m k, b: k n}, out: m n, passes: [transposed], examples: ['a=4x6 b=6x5 transposed=0']",
        "with transposed=1, as in no example",
    ),
    "list that no example sets": (
        "aten.max_pool1d.default",
        "in: {x: n c s}, out: n c s, whole: [s], passes: [dilation, kernel_size, stride, padding], "
        "examples: ['x=2x3x9 kernel_size=[3] stride=[1] padding=[1]']",
        "with dilation=[2], as in no example",
    ),
    "stride that no example sets": (
        "onnx.LpPool",
        "in: {x: n c s}, out: n c s, whole: [s], passes: [kernel_shape, strides], "
        "examples: ['x=2x3x9 kernel_shape=[1]']",
        "with strides=[2], as in no example",
    ),
    "halo on the wrong side": (
        "own.Smooth",
        "in: {x: c T}, window: {over: T, span: 2, before: 0, after: 1}, out: c T, examples: ['x=3x11']",
        "whole call's",
    ),
    "right only with every output": (
        "onnx.LayerNormalization",
        "like: onnx.LayerNormalization, whole: , steps: ",
        "whole call's",
    ),
}
TIMID = "- {ops: [onnx.MatMul], in: {a: m k, b: k n}, out: m n, examples: ['a=4x6 b=6x5']}\n"
WITHOUT_KERNEL = "- {ops: [com.example.Absent], in: {x: B}, out: B, examples: ['x=4x6']}\n"
WITHOUT_EXAMPLE = "- {ops: [onnx.Tanh], in: {x: B}, out: B}\n"

KERNELS = """
import os

import numpy as np

KERNELS = {
    "own.RowSum": lambda x, style="plain": x.sum(1),
    "own.Crash": lambda x: x if len(x) == 4 else os.abort(),
    "own.Norm": lambda x, gain, eps=1e-12: x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * gain,
    "own.Product": lambda a, b, transposed=False: a @ (b.T if transposed else b),
    "own.Smooth": lambda x: x + np.pad(x, [(0, 0), (1, 0)])[:, :-1],
}
"""
OWN = """
- {ops: [own.RowSum], in: {x: m k}, out: m, reduce: {k: sum}, linear: [x], passes: [style], examples: ['x=4x6']}
- {ops: [own.Crash], in: {x: m}, out: m, examples: ['x=4']}
"""


def verify(*arguments):
    command = [BUILD / "bin/shardwright", "verify", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode, {verdict["op"]: verdict for verdict in json.loads(done.stdout)["operators"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    planted = "".join(f"- {{ops: [{op}], {keys}}}\n" for op, keys, _ in PLANTED.values())
    (folder / "rules.yaml").write_text(planted + TIMID + WITHOUT_KERNEL + WITHOUT_EXAMPLE + OWN)
    (folder / "kernels.py").write_text(KERNELS)
    return folder


@pytest.fixture(scope="module")
def verdicts(folder):
    status, found = verify("--rules", folder, "--kernels", folder / "kernels.py")
    assert status == 1
    return found


@pytest.mark.parametrize("kind", PLANTED)
def test_a_wrong_rule_is_caught(kind, verdicts):
    op, _, cause = PLANTED[kind]
    assert verdicts[op]["status"] == "fault"
    assert cause in verdicts[op]["reason"]


def test_the_reproduction_shows_the_strategy_at_fault(verdicts):
    *words, rules = shlex.split(verdicts["onnx.ReduceMax"]["reproduction"])[1:]
    assert "sum(a)" in shardwright(*words, rules)
    assert "max(a)" in shardwright(*words)


@pytest.mark.parametrize("kind", [kind for kind in PLANTED if kind != "refuses a valid call"])
def test_the_reproduction_runs_as_it_is_printed(kind, verdicts):
    assert shardwright(*shlex.split(verdicts[PLANTED[kind][0]]["reproduction"])[1:])


def test_a_forbidden_split_that_works_is_noted(verdicts):
    assert verdicts["onnx.MatMul"]["status"] == "verified"
    assert verdicts["onnx.MatMul"]["forbidden"] == [
        "dimension 1 of input 0 with dimension 0 of input 1, in `a=4x6 b=6x5`"
    ]


@pytest.mark.parametrize("op", ["com.example.Absent", "onnx.Tanh"])
def test_what_was_not_run_is_not_counted_as_verified(op, verdicts):
    assert verdicts[op]["status"] == "unverified"


def test_to_verify_nothing_is_a_failure(tmp_path):
    (tmp_path / "rules.yaml").write_text(WITHOUT_KERNEL + WITHOUT_EXAMPLE)
    assert verify("--rules", tmp_path)[0] == 1


def test_an_attribute_without_values_to_try_is_named(verdicts):
    assert verdicts["own.RowSum"]["untried"] == ["style"]


def test_a_users_kernel_is_used(verdicts):
    assert verdicts["own.RowSum"]["status"] == "verified"
    assert verdicts["own.RowSum"]["strategies"] > 0


def test_a_crash_is_a_fault_of_that_operator_alone(verdicts):
    assert "crashed" in verdicts["own.Crash"]["reason"]


def test_a_users_plugin_is_verified_on_the_examples_written_for_it(tmp_path):
    examples = "- {plugin: [com.microsoft.FusedMatMul], examples: ['3x6x4 5x6 transA=1 transB=1 -> 3x4x5']}"
    (tmp_path / "examples.yaml").write_text(examples)
    status, found = verify("--plugins", BUILD / "examples", "--rules", tmp_path)
    assert (status, [each["status"] for each in found.values()]) == (0, ["verified"])


def test_a_plugin_that_ignores_an_attribute_is_caught(tmp_path):
    source = (ROOT / "examples/fused/fused_matmul.c").read_text()
    (tmp_path / "deaf.c").write_text(source.replace('is_set(call, "transB")', "0"))
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT / "abi", "deaf.c", "-o", "deaf.so"], cwd=tmp_path, check=True)
    (tmp_path / "examples.yaml").write_text("- {plugin: [com.microsoft.FusedMatMul], examples: ['4x6 6x5 -> 4x5']}")
    status, found = verify("--plugins", tmp_path, "--rules", tmp_path)
    assert status == 1
    assert found["com.microsoft.FusedMatMul"]["reason"].startswith("with transB=1, as in no example")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["onnx.MatMull"], "did you mean 'onnx.MatMul'"),
        (["onnx.Abs", "--kernels", "absent.so"], "absent.so does not exist"),
        (["onnx.Abs", "--kernels", ROOT / "README.md"], "cannot be loaded"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(Refused, match=message):
        shardwright("verify", *arguments)
