"""From a config.json to recipes, and to a trainer's settings."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from shardwright import Refusal
from shardwright.__main__ import main
from shardwright.advice import advise

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 10,
    "hidden_size": 1536,
    "intermediate_size": 6144,
    "num_attention_heads": 12,
    "num_key_value_heads": 6,
    "vocab_size": 64000,
    "max_position_embeddings": 8192,
}
PARAMETERS = 10 * (3 * 1536 * 1536 + 3 * 1536 * 6144 + 2 * 1536) + 2 * 64000 * 1536 + 1536
MIXTRAL = LLAMA | {"model_type": "mixtral", "num_hidden_layers": 2, "num_local_experts": 4}
JOB = {"devices": 16, "batch": 48, "length": 2048, "cluster": "h100"}
WORDS = [f"--{key}={value}" for key, value in JOB.items()]


def saved(folder, config=LLAMA, encoding="utf-8"):
    (folder / "config.json").write_text(json.dumps(config), encoding)
    return folder / "config.json"


def megatron_flags(script):
    """As a shell reads them."""
    shell = f'{script}\nprintf "%s\\n" "${{PARALLEL_ARGS[@]}}"'
    words = subprocess.run(["bash", "-ec", shell], capture_output=True, text=True, check=True).stdout.split()
    pairs = zip(words, [*words[1:], "--"], strict=True)
    return {word: after.startswith("--") or after for word, after in pairs if word.startswith("--")}


def unrolled(layout):
    while repeat := re.search(r"\((.*?)\)\*(\d+)", layout) or re.search(r"(t)\*(\d+)", layout):
        layout = layout.replace(repeat[0], repeat[1] * int(repeat[2]), 1)
    return layout


def test_the_command_turns_a_folder_into_megatrons_flags(tmp_path, capsys):
    saved(tmp_path, encoding="utf-16")
    assert main(["plan", str(tmp_path), *WORDS, "--for", "megatron", "--recipe", "pp=4,tp=2"]) == 0
    printed = capsys.readouterr().out
    assert f"{PARAMETERS:,} parameters" in printed and "are estimates" in printed
    best = dict(each.split("=") for each in re.search(r"# Best +(\S+)", printed)[1].split(","))
    flags = megatron_flags(printed)
    for key, kind in (("tp", "tensor-model"), ("pp", "pipeline-model"), ("cp", "context")):
        assert flags[f"--{kind}-parallel-size"] == best[key]
    assert (flags["--global-batch-size"], flags["--seq-length"]) == ("48", "2048")
    assert flags["--micro-batch-size"] == best["microbatch"]
    assert ("--use-distributed-optimizer" in flags) == {"0": False, "1": True}[best["zero"]]

    layout = unrolled(flags["--pipeline-model-parallel-layout"])
    stages = layout.split("|")
    assert layout.replace("|", "") == f"E{'t' * 10}L" and len(stages) == 4 * int(best["virtual_stages"])
    assert stages[-1].count("t") < max(each.count("t") for each in stages)  # The head is worth several layers.


def test_recipes_are_ranked_and_a_large_batch_is_costed_as_a_small_one(tmp_path, capsys):
    assert main(["plan", str(saved(tmp_path)), *WORDS, "--json", "--top=3"]) == 0
    answer = json.loads(capsys.readouterr().out)
    seconds = [each["seconds"] for each in answer["recipes"]]
    assert len(seconds) == 3 and seconds == sorted(seconds)

    best = answer["recipes"][0]
    arithmetic = 48 * 2048 * (6 * (PARAMETERS - 64000 * 1536) + 10 * 6 * 2048 * 1536)
    assert best["utilisation"] == pytest.approx(arithmetic / (16 * 989.4e12 * best["seconds"]), rel=0.05)
    large = advise(tmp_path, **JOB | {"batch": 4800}, recipe=best["recipe"]).recipes[0]
    assert large.tokens_per_second >= best["tokens_per_second"] and large.peak_bytes < 1.2 * best["peak_bytes"]


def test_only_what_megatron_can_run_is_searched(tmp_path):
    """A rank's 6 or 3 rows make no count of microbatches that four stages divide, so only dp=1 or 2 can interleave."""
    advice = advise(saved(tmp_path), **JOB | {"batch": 24}, recipe="pp=4", trainer="megatron", count=99)
    recipes = [each.recipe for each in advice.recipes]
    assert {each["tp"] for each in recipes} == {1, 2} and 4 in {each["dp"] for each in recipes}
    for each in recipes:
        assert each["zero"] in (0, 1) and each["recompute"] != "selective" and each["fused"] == 1
        assert each["schedule"] == "1f1b" or 24 // each["dp"] // each["microbatch"] % 4 == 0


@pytest.mark.parametrize("pp", [1, 2])
def test_torchtitans_configuration(tmp_path, pp):
    advice = advise(saved(tmp_path), **JOB, recipe={"pp": pp}, trainer="torchtitan")
    tables, best = tomllib.loads(str(advice)), advice.recipes[0].recipe
    assert tables == advice.settings
    assert {each.recipe["zero"] for each in advice.recipes} == {3 if pp == 1 else 1}
    training, parallelism = tables["training"], tables["parallelism"]
    degrees = [parallelism[f"{kind}_degree"] for kind in ("data_parallel_shard", "context_parallel", "tensor_parallel")]
    assert degrees == [best["dp"], best["cp"], best["tp"]]
    assert parallelism.get("pipeline_parallel_microbatch_size", training["local_batch_size"]) == best["microbatch"]
    if pp > 1:
        stages = parallelism["module_fqns_per_model_part"]
        assert len(stages) == 2 * best["virtual_stages"] and training["local_batch_size"] * best["dp"] == 48
        assert [name for each in stages for name in each] == [
            "tok_embeddings",
            *(f"layers.{layer}" for layer in range(10)),
            "norm",
            "output",
        ]


def test_experts_and_a_split_sequence(tmp_path):
    config = MIXTRAL | {"sliding_window": 512, "quantization_config": {"quant_method": "fp8"}}
    advice = advise(saved(tmp_path, config), **JOB, recipe="ep=4,cp=2,tp=2,pp=1", trainer="megatron")
    flags = megatron_flags(str(advice))
    assert (flags["--expert-model-parallel-size"], flags["--moe-token-dispatcher-type"]) == ("4", "alltoall")
    assert flags["--cp-comm-type"] == "p2p" and flags["--sequence-parallel"]  # Four ranks cannot share six key heads.
    assert all(word in " ".join(advice.notes) for word in ("window of 512", "quantised"))


@pytest.mark.parametrize(
    ("config", "words", "complaint"),
    [
        (LLAMA, ["--mesh", "tp=2"], "--mesh applies only to an ONNX file"),
        (LLAMA, ["--batch=0"], "batch must be a count from 1"),
        (LLAMA, ["--recipe=tp=2,tp=4"], "gives tp twice"),
        ([], [], "has no model_type"),
        ({"model_type": "lama"}, [], "does not know the architecture 'lama'; did you mean 'llama'"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}, [], "own code is never run"),
        ({"model_type": "vit"}, [], "a vit is not a language model"),
        (LLAMA | {"hidden_size": "wide"}, [], "transformers cannot"),
        ({"model_type": "bert"}, ["--for=megatron"], "only for a causal language model"),
        (LLAMA, ["--for=megatron", "--recipe=zero=3"], "Megatron-LM cannot run this: zero must be 0 or 1, not 3"),
        (LLAMA, ["--for=torchtitan", "--recipe=tp=4"], "tp must divide the key heads (tp=4, key_heads=6)"),
        (LLAMA | {"num_hidden_layers": 2}, ["--memory=1MiB"], "memory"),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, capsys, config, words, complaint):
    assert main(["plan", str(saved(tmp_path, config)), *WORDS, "--json", *words]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and complaint in printed.err


def test_a_model_that_cannot_be_found_or_read(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "model.onnx").touch()
    (tmp_path / "cut.json").write_text('{"model_type": ')
    for model, complaint in {
        "model.onx": "no file or folder 'model.onx'; did you mean 'model.onnx'",
        "cut.json": "it is not JSON: .* column 16",
        ".": "has no config.json",
        "nobody/nothing": "not a file or a folder, and Hugging Face gave no config.json",
    }.items():
        with pytest.raises(Refusal, match=complaint):
            advise(model, **JOB)
    assert main(["plan", "some/model", "--devices=8", "--length=64"]) == 2
    assert "give --batch" in capsys.readouterr().err


def test_without_transformers_the_user_is_told(tmp_path):
    script = "sys.modules['transformers'] = None; import runpy; runpy.run_module('shardwright', None, '__main__')"
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {script}", "plan", saved(tmp_path), *WORDS]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "plan needs transformers" in done.stderr
