"""The MLIR example, which is built only where MLIR 19 is installed."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, SLOW_LINKS

MLIR = Path("/usr/lib/llvm-19/lib/cmake/mlir")  # With it, a build that lacks the tool fails these tests.
TOOL = BUILD / "bin/shardwright-mlir"
PLACEMENT = re.compile(r'shardwright\.layout[.\d]* = "(.*?)",.*?shardwright\.local_shape[.\d]* = array<i64:? ?(.*?)>')

pytestmark = pytest.mark.skipif(not MLIR.exists(), reason="MLIR 19 is not installed")


def run(path, *words):
    return subprocess.run([TOOL, path, *words], capture_output=True, text=True, check=False)


def placements(text):
    """Of the arguments, the function's results, and then each operation's, as (layout, local shape)."""
    return [(layout, json.loads(f"[{shape}]")) for layout, shape in PLACEMENT.findall(text)]


@pytest.fixture
def annotate(tmp_path):
    """On slow links, so that an operation follows its pinned operands wherever its factor map lets it."""
    (tmp_path / "cluster.yaml").write_text(json.dumps(SLOW_LINKS))

    def annotate(text):
        (tmp_path / "in.mlir").write_text(re.sub(r'@("\[.*?")', r"{shardwright.layout = \1}", text))
        done = run(tmp_path / "in.mlir", "--mesh=tp=2", f"--cluster={tmp_path / 'cluster.yaml'}")
        assert done.returncode == 0, done.stderr
        return placements(done.stdout)

    return annotate


def test_the_perceptron_is_split_as_megatron_splits_it(tmp_path):
    done = run(ROOT / "examples/mlir/mlp.mlir", "--mesh=dp=2,tp=4", "--memory=140MiB")
    assert done.returncode == 0, done.stderr
    x, up, down, y, _, _, hidden, active, *_ = placements(done.stdout)
    assert x == y == ("[dp, _]", [1024, 4096])
    assert up == ("[_, tp]", [4096, 4096])
    assert down == ("[tp, _]", [4096, 4096])
    assert hidden == active == ("[dp, tp]", [1024, 4096])

    # MLIR verifies what it parses, and the layouts that were written are now pins.
    (tmp_path / "again.mlir").write_text(done.stdout)
    assert run(tmp_path / "again.mlir", "--mesh=dp=2,tp=4", "--memory=140MiB").stdout == done.stdout


def reduction(combiner):
    return f"""
      func.func @f(%x: tensor<3x64xf32> @"[_, tp]", %init: tensor<3xf32>) -> tensor<3xf32> {{
        %y = linalg.reduce {{ {combiner} }} ins(%x : tensor<3x64xf32>) outs(%init : tensor<3xf32>) dimensions = [1]
        %e = tensor.empty() : tensor<3xf32>
        %z = linalg.exp ins(%y : tensor<3xf32>) outs(%e : tensor<3xf32>) -> tensor<3xf32>
        return %z : tensor<3xf32>
      }}"""


@pytest.mark.parametrize(
    ("combiner", "layout"), [("arith.addf", "[_] sum(tp)"), ("arith.maximumf", "[_] max(tp)"), ("arith.subf", "[_]")]
)
def test_only_a_known_reduction_is_split(annotate, combiner, layout):
    assert annotate(reduction(combiner))[3] == (layout, [3])


@pytest.mark.parametrize(
    ("pin", "expected"), [("[tp, _, _]", ("[tp, _, _]", [1, 8, 3])), ("[_, tp, _]", ("[_, _, _]", [1, 8, 3]))]
)
def test_a_convolution_is_split_on_its_batch_but_not_along_its_window(annotate, pin, expected):
    n = 2 if pin.startswith("[tp") else 1
    x, w, y = f"tensor<{n}x10x5xf32>", "tensor<3x5x3xf32>", f"tensor<{n}x8x3xf32>"
    found = annotate(f"""
      func.func @f(%x: {x} @"{pin}", %w: {w}, %init: {y}) -> {y} {{
        %y = linalg.conv_1d_nwc_wcf ins(%x, %w : {x}, {w}) outs(%init : {y}) -> {y}
        return %y : {y}
      }}""")
    assert found[-1] == expected


def test_a_split_survives_a_transpose_and_a_reshape(annotate):
    found = annotate("""
      func.func @f(%x: tensor<4x3xf32> @"[tp, _]") -> tensor<12xf32> {
        %e = tensor.empty() : tensor<3x4xf32>
        %t = linalg.transpose ins(%x : tensor<4x3xf32>) outs(%e : tensor<3x4xf32>) permutation = [1, 0]
        %y = tensor.collapse_shape %t [[0, 1]] : tensor<3x4xf32> into tensor<12xf32>
        return %y : tensor<12xf32>
      }""")
    assert found[-2:] == [("[_, tp]", [3, 2]), ("[3*tp]", [6])]


def test_a_body_that_reads_its_position_runs_whole(annotate):
    found = annotate("""
      func.func @f(%x: tensor<8xindex> @"[tp]") -> tensor<8xindex> {
        %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
            outs(%x : tensor<8xindex>) {
        ^bb0(%old: index):
          %i = linalg.index 0 : index
          linalg.yield %i : index
        } -> tensor<8xindex>
        return %y : tensor<8xindex>
      }""")
    assert found[-1] == ("[_]", [8])


def test_an_odd_extent_is_not_split(annotate):
    found = annotate("""
      func.func @f(%x: tensor<999xf32>, %init: tensor<999xf32>) -> tensor<999xf32> {
        %y = linalg.exp ins(%x : tensor<999xf32>) outs(%init : tensor<999xf32>) -> tensor<999xf32>
        return %y : tensor<999xf32>
      }""")
    assert found == 4 * [("[_]", [999])]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("tensor<?xf32>", "shape must be static"),
        ('tensor<4xf32> {shardwright.layout = "[pp]"}', "pp"),
        ('tensor<5xf32> {shardwright.layout = "[tp]"}', "even"),
    ],
)
def test_a_refusal_names_its_place(tmp_path, argument, message):
    kind = argument.split()[0]
    (tmp_path / "in.mlir").write_text(f"func.func @f(%x: {argument}) -> {kind} {{ return %x : {kind} }}")
    done = run(tmp_path / "in.mlir", "--mesh=tp=2")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(rf"in\.mlir:1:\d+: error: .*{message}", done.stderr)
