"""The wheel, in a virtual environment of its own. It borrows this one's frameworks, so that nothing is downloaded."""

import json
import os
import re
import shutil
import socket
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT
from outside import run
from pages import steps

RUNTIMES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")

IMPORTS = """
import importlib, os, sys
if sys.argv[1] == "global":
    sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
for name in sys.argv[2:]:
    module = importlib.import_module(name)
    if name == "shardwright":
        module.Engine()  # This loads the native libraries.
import onnx, onnxruntime, shardwright, torch
shardwright.plan("transformer/model.onnx", "one=1").emit(f"whole{os.getpid()}")
model = onnx.load(f"whole{os.getpid()}/rank0.onnx")
session = onnxruntime.InferenceSession(model.SerializeToString())
print(session.run(None, {"input_ids": torch.zeros(8, 16, dtype=torch.int64).numpy()})[0].shape)
"""

# Around the README's loop, what it takes the reader to have.
TRAINING = """
import collections
import shardwright.torch, torch

Outputs = collections.namedtuple("Outputs", "loss")

class Regressor(torch.nn.Linear):
    def forward(self, x, y):
        return Outputs(torch.nn.functional.mse_loss(super().forward(x), y))

torch.distributed.init_process_group("gloo")
torch.manual_seed(torch.distributed.get_rank())
module, rows = Regressor(8, 4), [dict(x=torch.randn(8), y=torch.randn(4)) for _ in range(4)]
loader = torch.utils.data.DataLoader(rows * 5, batch_size=4)
{}
with torch.no_grad():
    untrained = shardwright.torch.distribute(module, batch)
    assert model(**batch).loss < untrained(**batch).loss
print("It has learnt")
torch.distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the environment `env`, and a copy of the examples."""
    folder = tmp_path_factory.mktemp("wheel")
    # With the flags of the build tree, every object comes from the compiler cache.
    werror = re.search(r"SHARDWRIGHT_WERROR:BOOL=(\w+)", (BUILD / "CMakeCache.txt").read_text())[1]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    options = ["--no-build-isolation", "--no-index", "--no-deps", "-C", f"cmake.define.SHARDWRIGHT_WERROR={werror}"]
    run(*pip, "wheel", *options, ROOT, cwd=folder)
    venv.create(folder / "env", symlinks=True)
    run(*pip, "--python", folder / "env/bin/python", "install", "--no-index", *folder.glob("*.whl"), cwd=folder)
    [packages] = folder.glob("env/lib/*/site-packages")
    (packages / "frameworks.pth").write_text(sysconfig.get_path("purelib"))
    for example in ("python", "transformer"):
        shutil.copytree(ROOT / "examples" / example, folder / example)
    return folder


def command(home, *words):
    return run(home / "env/bin/shardwright", *words, cwd=home)


def test_the_command_and_the_package_write_the_same_programs(home):
    files = ["--pins", "transformer/pins.yaml", "--cluster", "transformer/cluster.yaml"]
    text = command(
        home, "plan", "transformer/model.onnx", "--mesh", "dp=2,tp=4", *files, "--emit", "by_command", "--json"
    )
    assert json.loads(text)["without_rule"] == []
    assert "rank 5 holds" in run(home / "env/bin/python", "python/plan_model.py", "by_package", cwd=home)
    assert (home / "by_command/rank7.onnx").read_bytes() == (home / "by_package/rank7.onnx").read_bytes()


def test_it_runs_its_programs(home):
    command(home, "plan", "transformer/model.onnx", "--mesh", "tp=2", "--pin", "logits=[_, _, tp]", "--emit", "two")
    np.savez(home / "in.npz", input_ids=np.arange(8 * 16).reshape(8, 16))
    command(home, "run", "two", "--inputs", "in.npz", "--outputs", "out.npz", "--check", "transformer/model.onnx")
    assert np.load(home / "out.npz")["logits"].shape == (8, 16, 256)


def under_torchrun(home, folder, loop):
    (folder / "train.py").write_text(TRAINING.format(loop))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    torchrun = [home / "env/bin/python", "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    return run(*torchrun, "train.py", cwd=folder, GLOO_SOCKET_IFNAME="lo")


def test_it_runs_the_readmes_examples(home, tmp_path):
    shutil.copytree(home / "transformer", tmp_path / "examples/transformer")
    printed = {}
    for step in steps((ROOT / "README.md").read_text()):
        if step.kind == "file":
            (tmp_path / step.name).write_text(step.text)
        elif step.kind == "python":
            printed["python"] = under_torchrun(home, tmp_path, step.text)
        elif not step.text.startswith(("./dev ", "export ")):  # Those are for a checkout.
            assert step.text.startswith("shardwright ")
            path = f"{home / 'env/bin'}:{os.defpath}"
            printed[step.text.split()[1]] = run("bash", "-c", step.text, cwd=tmp_path, PATH=path)
    assert list(printed) == ["plan", "explain", "python", "verify"]
    assert "Recipe" in printed["plan"] and printed["explain"]
    assert printed["python"].count("It has learnt") == 2
    assert "1 verified, 0 unverified, 0 faults" in printed["verify"]


def test_it_verifies_a_rule_and_a_plugin(home):
    report = json.loads(command(home, "verify", "onnx.MatMul", "onnx.Reshape", "--json"))
    assert [each["status"] for each in report["operators"]] == ["verified", "verified"]


def test_the_tiling_plugin_is_there(home):
    words = ["tile", "ReduceSum", "--in", "64x1024:float32", "--attr", "axis=1", "--soc", "Ascend910A", "--json"]
    assert json.loads(command(home, *words))["block_dim"] >= 1


def test_it_carries_its_libraries_and_types(home):
    [package] = home.glob("env/lib/*/site-packages/shardwright")
    assert (package / "py.typed").exists()
    tree = package / "_install"
    binaries = [tree / "bin/shardwright", *package.parent.glob("_shardwright*.so"), *tree.glob("lib/*/plugins/*.so")]
    assert len(binaries) >= 4
    for binary in binaries:
        for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary, cwd=home)):
            assert RUNTIMES.match(name) or Path(path).resolve().is_relative_to(tree), f"{binary.name} takes {path}"


@pytest.mark.parametrize(
    "order", ["local shardwright torch onnx onnxruntime", "global onnxruntime onnx torch shardwright"]
)
def test_it_works_beside_the_frameworks(home, order):
    assert run(home / "env/bin/python", "-c", IMPORTS, *order.split(), cwd=home) == "(8, 16, 256)\n"
