"""Pipeline stages: programs written out here, for cases that a planner seldom makes, and then planned ones."""

import json
import os
import runpy

import numpy as np
import onnx
import pytest
from harness import ROOT, parse, shardwright
from jobs import MPIRUN_HERE, TOOL, call, is_running, ranks_under, wait_until
from shardwright import Refusal
from shardwright.runtime import RankFailure, Session

# `wide` skips a stage, and is too large for MPI to send unasked.
PROGRAMS = [
    """g (float[S] x, float[P] past) => (float[T] present, float[S, 65536] wide, bfloat16[S] narrow)
        <int64[1] last = {1}, int64[2] shape = {1, 65536}> {
        present = Concat<axis = 0>(past, x)
        column = Unsqueeze(x, last)
        wide = Expand(column, shape)
        narrow = Cast<to = 16>(x)
    }""",
    """g (bfloat16[S] narrow, int64 at) => (float picked) {
        restored = Cast<to = 1>(narrow)
        picked = Gather(restored, at)
    }""",
    """g (float picked, float[S, 65536] wide) => (float[S] y) <int64[1] last = {1}> {
        rows = ReduceMax<keepdims = 0>(wide, last)
        y = Add(rows, picked)
    }""",
]


def manifest():
    def port(shape, *ranks):
        return {"shape": shape, "layout": f"[{'_' * len(shape)}]", "ranks": ranks}

    def stage(rank, receives, sends):
        return {
            "ranks": [rank],
            "receives": [{"tensor": name, "from": source} for name, source in receives.items()],
            "sends": [{"tensor": name, "to": [target]} for name, target in sends.items()],
            "estimate": {"compute_seconds": 1, "collectives": []},
        }

    return {
        "format": "shardwright.programs",
        "version": 2,
        "mesh": {"tp": 1},
        "programs": [f"rank{rank}.onnx" for rank in range(3)],
        "inputs": {"x": port(["S"], 0), "past": port(["P"], 0), "at": port([], 1), "unused": port([1])},
        "outputs": {"present": port(["T"], 0), "y": port(["S"], 2)},
        "carry": {"present": "past"},
        "stages": [
            stage(0, {}, {"wide": 2, "narrow": 1}),
            stage(1, {"narrow": 0}, {"picked": 2}),
            stage(2, {"picked": 1, "wide": 0}, {}),
        ],
    }


@pytest.fixture
def written(tmp_path):
    for rank, program in enumerate(PROGRAMS):
        onnx.save(parse(program), tmp_path / f"rank{rank}.onnx")
    (tmp_path / "manifest.json").write_text(json.dumps(manifest()))
    return tmp_path


def step(x, at=0):
    return {"x": np.array(x, np.float32), "at": at, "unused": [0]}


def test_tensors_skip_stages_the_cache_stays_and_a_failure_stops_all(written):
    with Session(written) as session:
        assert session.run(step([1, 2, 3], at=1))["y"].tolist() == [3, 4, 5]
        profile = session.profile(step([1]), calls=2)
        assert session.run(step([8]))["y"].tolist() == [16]
        assert session.run(step([9]), "present")["present"].tolist() == [1, 2, 3, 8, 9]
        session.reset()
        assert session.run(step([1]), "present")["present"].tolist() == [1]

        ranks = ranks_under(os.getpid())
        with pytest.raises(RankFailure, match=r"rank 1: .*idx=99"):
            session.run(step([1], at=99))
        wait_until(lambda: not any(map(is_running, ranks.values())))
    rows = [(row.name, row.predicted) for row in (profile.compute, *profile.collectives, profile.total)]
    assert rows == [("compute", 3), ("stage 1: receives", None), ("stage 2: receives", None), ("total", 3)]
    assert profile.total.measured >= max(row.measured for row in profile.stages) > 0


@pytest.mark.parametrize(("at", "status", "said"), [(1, 0, "y: float32[2]"), (99, 2, "error: rank 1: ")])
def test_under_mpirun(written, at, status, said):
    np.savez(written / "in.npz", **step([1, 2], at))
    done = call([*MPIRUN_HERE, "-n", 3, TOOL, "run", written, "--inputs", written / "in.npz"])
    assert done.returncode == status and said in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda it: it["stages"][0]["sends"].pop(), "stages 0 and 1 disagree on whether 'narrow' passes"),
        (lambda it: it["stages"].pop(), "3 programs for the mesh .* in each of 2 stages"),
        (lambda it: it["inputs"]["past"].update(ranks=[0, 1]), "'past', which another stage takes"),
        (lambda it: it["outputs"]["y"].update(ranks=[]), "'y' comes from 0 stages"),
    ],
)
def test_a_manifest_that_would_hang_or_mislead_is_refused(tmp_path, damage, complaint):
    damage(content := manifest())
    (tmp_path / "manifest.json").write_text(json.dumps(content))
    with pytest.raises(Refusal, match=complaint):
        Session(tmp_path)


def test_a_planned_pipeline_is_checked_and_profiled(tmp_path):
    model = ROOT / "examples/transformer/model.onnx"
    shardwright("plan", model, "--recipe", "pp=2,dp=2", "--emit", tmp_path)
    np.savez(tmp_path / "in.npz", input_ids=np.random.default_rng(0).integers(256, size=(8, 16)))
    words = ["--inputs", tmp_path / "in.npz", "--check", model, "--profile", "--json"]
    report = json.loads(shardwright("run", tmp_path, *words))
    assert report["check"]["logits"]["matches"]
    assert [row["predicted"] > 0 and row["measured"] > 0 for row in report["profile"]["stages"]] == [True, True]


def test_generation_through_stages_gives_the_whole_models_tokens(tmp_path):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=97, num_hidden_layers=3, initializer_range=0.5, **sizes)
    model = transformers.LlamaForCausalLM(config).eval()
    example = ROOT / "examples/generate"
    runpy.run_path(example / "shard.py")["export"](model, tmp_path / "model.onnx")
    greedy = runpy.run_path(example / "generate.py")["greedy"]
    lengths = ["--dim", "seq=1,past=64,total=65", "--dynamic", "seq,past,total", "--carry", "present*=past*"]

    for recipe, ranks in (("pp=3", 3), ("pp=2,tp=2", 4)):
        shardwright("plan", tmp_path / "model.onnx", "--recipe", recipe, *lengths, "--emit", tmp_path / recipe)
        inputs = json.loads((tmp_path / recipe / "manifest.json").read_text())["inputs"]
        assert 0 in inputs["past_keys0"]["ranks"] and ranks - 1 in inputs["past_keys2"]["ranks"]
        with Session(tmp_path / recipe) as session:
            for prompt in ([5, 8, 13, 21, 34], [7]):
                whole = model.generate(
                    torch.tensor([prompt]), do_sample=False, max_new_tokens=12, eos_token_id=[], pad_token_id=0
                )
                tokens = greedy(session, prompt, 12)
                assert tokens == whole[0, len(prompt) :].tolist() and len(set(tokens)) > 4
