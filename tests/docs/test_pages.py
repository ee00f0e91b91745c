"""Follows each page of the manual as a reader would, from top to bottom, in a folder that looks like a checkout.

| A block of | Is |
| --- | --- |
| Any language, whose first line is a comment with a file's name | Saved as that file |
| `sh` | Run, a line at a time, in the page's one shell |
| `console` | Run likewise, and must print the lines that are shown |
| `python` | Run, in one interpreter with the Python blocks next to it |
| `jsonl` | Sent to `shardwright query`, which must answer it |
"""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from harness import BUILD, ROOT, parse
from language_model import save_small_gpt2
from pages import PAGES, Step, shows, steps

# A command is run only if it starts in one of these ways, so that no page can make a test install or reach out.
RUNS = re.compile(r"(shardwright|python|cc|cmake|export|source) |\w+='[^']*'$")

HOST_TESTS = "tests/hosts/python"

# What is not run here, by a pattern that is found in it: the test that runs it, or why none can.
NOT_RUN = {
    r"^\./dev ": "It installs packages, and starts these tests",
    r"^pip install -r examples/generate/requirements.txt$": "It downloads what ./dev test has installed",
    r"^pip install '\.\[": "tests/install/test_wheel.py::test_it_runs_its_programs",
    r"^srun ": "It needs Slurm",
    r" --cann ": "It needs CANN",
    r" build/smol": "It needs onnxruntime-genai, and downloads a model",
    r"^mpirun .* shardwright run ": f"{HOST_TESTS}/runtime/test_two_hosts.py::test_each_host_needs_only_its_own_files",
    r"^mpirun .* shardwright calibrate ": f"{HOST_TESTS}/runtime/test_two_hosts.py::test_calibration_finds_the_hosts",
    r"^python examples/generate/generate.py ": f"{HOST_TESTS}/runtime/test_serving.py::test_the_example_generates",
    r"^build/bin/shardwright-mlir ": "tests/examples/test_mlir.py::test_the_perceptron_is_split",
    r"^SHARDWRIGHT_PYTHON=.venv/mindspore": f"{HOST_TESTS}/mindspore_host/test_mindir_package.py::test_the_example",
    r"^from mindspore import": f"{HOST_TESTS}/mindspore_host/test_mindspore_package.py::test_shard_takes_the_strategy",
    r"^torchrun .* examples/torch/train.py ": f"{HOST_TESTS}/pytorch/test_torch_example.py::test_the_example_learns",
    r"^torchrun .* examples/finetune/": f"{HOST_TESTS}/pytorch/test_distribute_huggingface.py::test_the_example_has",
    r"shardwright.torch.distribute\(": f"An outline. {HOST_TESTS}/pytorch/test_distribute.py makes these calls",
    r"shardwright.torch.parallelize\(": f"A GPU outline or a fragment. {HOST_TESTS}/pytorch makes these calls on CPUs",
    r"^from shardwright.advice import": f"{HOST_TESTS}/test_advice.py::test_torchtitans_configuration",
    r'Session\("programs"\)': "A fragment, of which the tutorial has the whole",
}

CACHED = """g (float[batch, seq, 8] x, float[batch, total] mask, float[batch, past, 8] past_x)
    => (float[batch, total, 8] y, float[batch, total, 8] present_x) <int64[1] last = {2}> {
    present_x = Concat<axis = 1>(past_x, x)
    column = Unsqueeze(mask, last)
    y = Mul(present_x, column)
}"""


def steps_of(page):
    return steps((ROOT / page).read_text())


def is_run(step):
    return step.kind == "file" or not any(re.search(pattern, step.text) for pattern in NOT_RUN)


def furnish(folder, page):
    """What a built checkout has, and the files that a page takes the reader to have."""
    (folder / "build").mkdir()
    for name in (".venv", "abi", "examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    for name in ("bin", "cmake_install.cmake", "examples", "share"):
        (folder / "build" / name).symlink_to(BUILD / name)
    for name in ("model.onnx", "pins.yaml", "cluster.yaml"):
        shutil.copy(ROOT / "examples/transformer" / name, folder)
    if page == "docs/programs.md":
        onnx.save(parse(CACHED), folder / "decoder.onnx")
    if page == "docs/tutorial.md":  # transformers takes a folder of that name before it asks the hub.
        save_small_gpt2(folder / "distilbert/distilgpt2", width=768, heads=12, words=16000)


def with_python_joined(some_steps):
    for kind, run in itertools.groupby(some_steps, lambda step: step.kind):
        alike = list(run)
        yield from [Step(kind, "\n".join(step.text for step in alike))] if kind == "python" else alike


def as_shell(step):
    text = shlex.quote(step.text)
    return {
        "command": step.text,
        "python": f"python -c {text}",
        "file": f"printf %s {text} > {step.name}",
        "query": f"echo {text} | shardwright query",
    }[step.kind]


def follow(some_steps, folder):
    """Fails at the first step that does. A command that ends in the comment `# Fails` must exit with status 1."""
    some_steps = list(with_python_joined(some_steps))
    statuses = [int(step.text.endswith("# Fails")) for step in some_steps]
    script = "".join(
        f"{{ {as_shell(step)}\n}} &> .printed{index}; status=$?; echo $status; ((status == {status})) || exit\n"
        for index, (step, status) in enumerate(zip(some_steps, statuses, strict=True))
    )
    environment = os.environ | {
        "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(BUILD / "share/shardwright/python"),
        "HF_HUB_OFFLINE": "1",
    }
    shell = ["bash", "-o", "pipefail", "-c", script]
    done = subprocess.run(shell, cwd=folder, env=environment, input="", capture_output=True, text=True, timeout=900)
    ended = [int(word) for word in done.stdout.split()]
    for index, step in enumerate(some_steps):
        assert index < len(ended), f"{step.text}\nended the shell:\n{done.stderr}"
        printed = (folder / f".printed{index}").read_text()
        assert ended[index] == statuses[index], f"{step.text}\nended with {ended[index]}:\n{printed}"
        assert shows(step.shown, printed), f"{step.text}\nprinted something else:\n{printed}"
        assert step.kind != "query" or json.loads(printed)["ok"], f"{step.text}\nwas refused:\n{printed}"


def unaccounted(some_steps):
    return [step.text for step in some_steps if step.kind == "command" and is_run(step) and not RUNS.match(step.text)]


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)])
def test_a_page_can_be_followed(page, tmp_path):
    assert unaccounted(steps_of(page)) == [], "add each to RUNS or NOT_RUN"
    furnish(tmp_path, page)
    follow(filter(is_run, steps_of(page)), tmp_path)


@pytest.mark.parametrize(("pattern", "reason"), NOT_RUN.items())
def test_an_exception_is_still_needed_and_its_test_exists(pattern, reason):
    assert any(re.search(pattern, step.text) for page in PAGES for step in steps_of(page))
    file, _, test = reason.partition("::")
    assert not test or f"def {test}" in (ROOT / file).read_text()


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "shardwright plan absent.onnx --mesh tp=2", "ended with 2"),
        ("sh", "shardwright --version  # Fails", "ended with 0"),
        ("console", "$ shardwright --help\nUsage: another", "printed something else"),
        ("python", "import shardwright\nshardwright.absent", "ended with 1"),
        ("jsonl", '{"op": "onnx.Absent", "inputs": []}', "was refused"),
        ("bash", "shardwright --version", "neither run nor saved"),
    ],
)
def test_a_wrong_page_is_caught(language, text, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        follow(steps(f"```{language}\n{text}\n```\n"), tmp_path)


def test_a_new_kind_of_command_is_caught():
    assert unaccounted(steps("```sh\nshardwright --version\nsbatch job.sh\n```\n")) == ["sbatch job.sh"]
