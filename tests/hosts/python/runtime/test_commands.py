"""`run` and `calibrate`, alone and under mpirun."""

import json
import sys

import numpy as np
import onnx
import pytest
from harness import ROOT, parse, shardwright
from jobs import LOOKUP, MPIRUN_HERE, TOOL, call


def test_a_transformer_is_run_checked_and_profiled_on_a_calibrated_cluster(tmp_path):
    example, cluster = ROOT / "examples/transformer", tmp_path / "cluster.yaml"
    measured = json.loads(shardwright("calibrate", "--seconds", 0, "-o", cluster, "--json"))
    assert 1e8 < measured["device"]["flops"] < 1e14
    assert 1e6 < measured["links"]["default"]["bandwidth"] < 1e12
    sustained, link = measured["device"]["sustained"], measured["links"]["default"]
    assert 0 < sustained["products"] <= 1 and 0 < sustained["attention"] <= 1 and sustained["dtypes"]["float64"] > 0
    assert sustained["latency"] > 0 and measured["runtime"]["launch"] > 0
    assert max(link[kind] for kind in ("all_reduce", "all_gather", "all_to_all")) == 1
    assert "hop_latency" not in link and "# Not measured: links.default.hop_latency" in cluster.read_text()

    model = example / "model.onnx"
    options = ["--mesh", "dp=1,tp=2", "--pins", example / "pins.yaml", "--cluster", cluster, "--json"]
    summary = json.loads(shardwright("plan", model, *options, "--emit", tmp_path))
    np.savez(tmp_path / "in.npz", input_ids=np.random.default_rng(0).integers(256, size=(8, 16)))
    files = ["--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"]
    report = json.loads(shardwright("run", tmp_path, *files, "--check", model, "--profile", "--json"))

    assert report["check"]["logits"]["matches"]
    assert np.load(tmp_path / "out.npz")["logits"].shape == (8, 16, 256)
    profile = report["profile"]
    assert profile["total"]["predicted"] == pytest.approx(summary["seconds"])
    assert profile["compute"]["predicted"] == pytest.approx(summary["compute_seconds"])
    assert len(profile["collectives"]) == sum(summary["collectives"].values()) > 0
    assert all(row["predicted"] > 0 and row["measured"] > 0 for row in profile["collectives"])


def test_a_manifest_with_sorted_keys_means_the_same(tmp_path):
    model = tmp_path / "model.onnx"
    ports = "(float[4,6] x, float[4,6] b) => (float[4,6] y, float[4,6] c)"
    onnx.save(parse(f"g {ports} {{ y = Sub(x, b) c = Div(x, b) }}"), model)
    pins = ["--pin", "x=[z, a]", "--pin", "b=[a, _]", "--pin", "y=[z*a, _]", "--pin", "c=[_, z]"]
    shardwright("plan", model, "--mesh", "z=2,a=2", *pins, "--emit", tmp_path / "programs")
    manifest = tmp_path / "programs/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), sort_keys=True))
    x, b = np.random.default_rng(0).random((2, 4, 6), np.float32)
    np.savez(tmp_path / "in.npz", x=x, b=b)
    report = shardwright("run", tmp_path / "programs", "--inputs", tmp_path / "in.npz", "--check", model, "--json")
    assert {name: each["matches"] for name, each in json.loads(report)["check"].items()} == {"y": True, "c": True}


def test_four_ranks_show_how_latency_grows():
    link = json.loads(shardwright("calibrate", "--seconds", 0, "--ranks", 4, "--json"))["links"]["default"]
    assert min(link["latency"], link["hop_latency"]) >= 0 and link["latency"] + link["hop_latency"] > 0


def test_a_check_against_another_model_fails(lookup):
    onnx.save(parse(LOOKUP.replace("ReduceSum", "ReduceMax")), lookup / "other.onnx")
    done = call([TOOL, "run", lookup, "--inputs", lookup / "good.npz", "--check", lookup / "other.onnx"])
    assert done.returncode == 1
    assert "total: float32[1, 4] DOES NOT MATCH the whole model's: 4 of 4 elements differ" in done.stdout


def test_a_check_takes_a_tolerance_and_knows_quantised_activations(lookup):
    rounding = "exact = ReduceSum(rows, axes) q, step, zero = DynamicQuantizeLinear(exact)"
    other = LOOKUP.replace("total = ReduceSum(rows, axes)", f"{rounding} total = DequantizeLinear(q, step, zero)")
    onnx.save(parse(other), lookup / "other.onnx")
    command = [TOOL, "run", lookup, "--inputs", lookup / "good.npz", "--check", lookup / "other.onnx"]
    strict, lenient = call(command), call([*command, "--tolerance", "1e-2"])
    assert (strict.returncode, lenient.returncode) == (1, 0)
    assert "e-04 as a tolerance" in strict.stdout and "quantises its activations" in strict.stderr


def test_in_a_shell_that_srun_gave_it_starts_its_own_ranks(lookup):
    shell = {"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "1", "PMI_RANK": "0", "PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm"}
    done = call([TOOL, "run", lookup, "--inputs", lookup / "good.npz"], **shell)
    assert (done.returncode, done.stdout) == (0, "total: float32[1, 4]\n"), done.stderr


@pytest.mark.parametrize("launcher", [[], [*MPIRUN_HERE, "-n", 2]], ids=["alone", "mpirun"])
def test_a_failing_rank_ends_the_job_and_leaves_no_output(lookup, launcher):
    done = call([*launcher, TOOL, "run", lookup, "--inputs", lookup / "bad.npz", "--outputs", lookup / "out.npz"])
    assert done.returncode == 2
    assert "error: rank 1: " in done.stderr and "idx=99" in done.stderr
    assert not list(lookup.glob("*out.npz*"))


def test_a_job_of_another_size_is_refused_once(lookup):
    done = call([*MPIRUN_HERE, "-n", 3, TOOL, "run", lookup, "--inputs", lookup / "good.npz"])
    assert done.returncode == 2
    assert done.stderr.count("2 ranks are needed, and the launcher started 3") == 1


def test_under_mpirun_a_script_goes_on_once_and_may_open_several_sessions(lookup):
    script = """if True:
        import sys, numpy as np
        from shardwright.runtime import Session
        inputs = {"table": np.eye(8, 4, dtype=np.float32), "ids": [1, 3]}
        with Session(sys.argv[1]) as first:
            second = Session(sys.argv[1])
            print(first.run(inputs)["total"])
        print(second.run(inputs | {"ids": [0, 0]})["total"])
    """
    done = call([*MPIRUN_HERE, "-n", 2, sys.executable, "-c", script, lookup])
    assert (done.returncode, done.stdout) == (0, "[[0. 1. 0. 1.]]\n[[2. 0. 0. 0.]]\n"), done.stderr


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"PATH": ""}, "apt install openmpi-bin"),
        ({"MPI4PY_LIBMPI": "libabsent.so"}, "apt install openmpi-bin"),
        ({"SHARDWRIGHT_MPIEXEC": "false"}, "name the right one in SHARDWRIGHT_MPIEXEC"),
        ({"SLURM_STEP_NUM_TASKS": "2", "OMPI_MCA_ess_singleton_isolated": "1"}, "--mpi=pmix"),
    ],
)
def test_a_user_without_a_working_mpi_is_told_what_to_do(lookup, variables, advice):
    done = call([TOOL, "run", lookup, "--inputs", lookup / "good.npz"], **variables)
    assert done.returncode == 2
    assert advice in done.stderr


@pytest.mark.parametrize(
    ("damaged", "content", "words", "complaint"),
    [
        ("manifest.json", '{"format": "shardwright.programs", "version": 9}', [], "version 9"),
        ("manifest.json", "[", [], "manifest.json cannot be used"),
        ("rank1.onnx", "text", [], "rank1.onnx is cut short"),
        ("good.npz", "text", [], "good.npz is not an .npz file"),
        ("other", "", ["--provider", "abacus"], "no provider 'abacus', only"),
        ("other", "", ["--provider-option", "use_tf32=0"], "takes no options, and was given use_tf32"),
        ("other", "", ["--provider-option", "use_tf32"], "'use_tf32' is not NAME=VALUE"),
        ("other", "", ["--tolerance", "0.1"], "it goes with --check"),
        ("other", "", ["--outputs", "absent/out.npz"], "absent/out.npz cannot be written"),
    ],
)
def test_refusals(lookup, damaged, content, words, complaint):
    (lookup / damaged).write_text(content)
    done = call([TOOL, "run", lookup, "--inputs", lookup / "good.npz", *words])
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr and "Traceback" not in done.stderr
