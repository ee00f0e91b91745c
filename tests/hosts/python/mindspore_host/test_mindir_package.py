"""Cells are exported, planned and emitted, and MindSpore runs each rank's file. NumPy makes the collectives."""

import ast
import gc
import inspect
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest
import shardwright
import shardwright.mindspore
from shardwright._running.comparison import compare
from shardwright._running.manifest import read_manifest

mindspore = pytest.importorskip("mindspore")

import cells  # noqa: E402
from shardwright.mindspore._program import Program  # noqa: E402
from shardwright.mindspore.run_command import joined, named_results, pieces_of  # noqa: E402

gc.freeze()  # As a rank does, which halves the time of each compilation.
mindspore.set_device("CPU")  # Before any kernel runs, whichever test comes first.

# Links cost next to nothing here, so a plan splits all that it can.
FAST_LINKS = {
    "device": {"flops": 1e6, "bandwidth": 1e6, "memory": 1e12},
    "links": {"default": {"bandwidth": 1e9, "latency": 0}},
}


def run_in_one_process(folder, inputs):
    """The whole outputs, and the collectives that were made. The manifest is as it was written, so in order."""
    manifest, made = read_manifest(folder), []
    pieces = pieces_of(dict(zip(manifest.inputs, inputs, strict=True)), manifest)
    ranks = [Program(path).run(own, lambda _: False) for path, own in zip(manifest.programs, pieces, strict=True)]
    results, outputs = [None] * len(ranks), []
    while not outputs:
        waiting = []
        for steps, result in zip(ranks, results, strict=True):
            try:
                waiting.append(steps.send(result))
            except StopIteration as done:
                outputs.append(done.value)
        given = [dict(zip(each.ranks, each.pieces(operand), strict=True)) for each, operand in waiting]
        results = [each.joined([given[other][rank] for other in each.ranks]) for rank, (each, _) in enumerate(waiting)]
        made += [each for each, _ in waiting[:1]]
    return joined(outputs, manifest), made


def check(cell, inputs, folder, mesh, example=None, **options):
    plan = shardwright.mindspore.plan(cell, example or inputs, mesh, cluster=FAST_LINKS, **options)
    assert not plan.summary["warnings"]
    plan.emit(folder)
    outputs, made = run_in_one_process(folder, inputs)
    wanted = named_results(cell(*map(mindspore.Tensor, inputs)), outputs)
    assert [name for name in outputs if not compare(outputs[name], wanted[name]).matches] == []
    return made


@pytest.mark.parametrize(
    ("name", "pin"),
    [
        ("sequences", "[_, tp, _]"),
        ("images", "[_, _, tp, _]"),
        ("images", "[_, tp, _, _]"),
        ("indexing", "[_, tp, _]"),
        ("arithmetic", "[_, _, tp]"),
        ("losses", "[_, tp]"),
        ("mint", "[_, tp, _]"),
        ("encoder", "[_, _, tp]"),
        ("recurrent", "[tp, _, _]"),
    ],
)
def test_common_layers_are_split_and_give_the_same_values(name, pin, tmp_path):
    first = "input_data" if name == "encoder" else "x"
    check(*cells.network(name), tmp_path, "tp=2", pins={first: pin})


class Copy(mindspore.nn.Cell):
    def construct(self, x):
        return x


@pytest.mark.parametrize(
    ("before", "after", "op", "ranks"),
    [
        ("[_, b]", "[_, _]", "AllGather", (0, 1)),
        ("[_, b*a]", "[_, _]", "AllGather", None),
        ("[_, _] max(a)", "[_, _]", "AllReduce", (0, 2)),
        ("[_, _] sum(a)", "[_, a]", "ReduceScatter", (0, 2)),
        ("[a, _]", "[_, a]", "AlltoAll", (0, 2)),
        ("[a, b]", "[b, a]", "AlltoAllV", None),
    ],
)
def test_the_collectives_that_the_cpu_lacks(before, after, op, ranks, tmp_path):
    made = check(Copy(), [cells.floats(4, 8)], tmp_path, "a=2,b=2", pins={"x": before, "output": after})
    assert op in {each.op for each in made}
    assert ranks is None or [each.ranks for each in made] == [ranks]


def test_strategies_become_pins_and_leave_the_programs(tmp_path):
    check(*cells.network("sharded"), tmp_path, "a=2,b=2")
    assert b"_strategy" not in (tmp_path / "rank0.mindir").read_bytes()


def test_a_dynamic_export_is_fixed_by_dims(tmp_path):
    cell, example = cells.network("dynamic")
    check(cell, [cells.floats(4, 8, 16)], tmp_path, "tp=2", example, dims={"x.0": 4}, pins={"x": "[tp, _, _]"})


def test_random_numbers_are_not_emitted(tmp_path):
    plan = shardwright.mindspore.plan(mindspore.nn.Dropout(p=0.5).set_train(), [cells.floats(4, 8)], "tp=2")
    with pytest.raises(shardwright.Refusal, match=r"Dropout.*random numbers"):
        plan.emit(tmp_path)


def test_large_weights_go_to_a_data_file_that_both_can_read(tmp_path):
    cell = mindspore.nn.Dense(4096, 4100, weight_init=mindspore.Tensor(cells.floats(4100, 4096)))
    check(cell, [cells.floats(2, 4096)], tmp_path / "first", "tp=1")
    assert (tmp_path / "first/rank0.mindir").stat().st_size < 10_000
    again = shardwright.plan(tmp_path / "first/rank0.mindir", "tp=2", pins={"weight": "[tp, _]"})
    again.emit(tmp_path / "second")
    [weight] = [each for each in Program(tmp_path / "second/rank1.mindir").graph.parameter if len(each.dims) == 2]
    assert weight.raw_data == cell.weight.asnumpy()[2050:].tobytes()


def test_the_table_of_arguments_has_mindspores_names(request):
    """Reads the table as text, since this environment has no YAML reader."""
    text = (request.config.rootpath / "hosts/mindir/arguments.yaml").read_text()
    rows = " ".join(text.partition("\ninputs:")[2].partition("\n#")[0].replace("? >-", "").split()).split("]")[:-1]
    source = ast.parse(inspect.getsource(mindspore.ops.auto_generate.gen_ops_prim))
    classes = {each.name: each for each in source.body if isinstance(each, ast.ClassDef)}
    by_hand = set()
    for names, _, ops in (row.partition(": [") for row in rows):
        for op in ops.split(", "):
            if op not in classes:
                by_hand.add(op)
                continue
            methods = {each.name: each.args.args[1:] for each in classes[op].body if isinstance(each, ast.FunctionDef)}
            theirs = [each.arg for each in methods["__call__"] + methods["__init__"]]
            assert all(own in ("_", name) for own, name in zip(names.split(), theirs, strict=True)), op
    assert by_hand == {"BatchNorm", "Cast"}


def test_the_example_runs_under_msrun(tmp_path, monkeypatch, request):
    monkeypatch.setattr(sys, "argv", ["plan_transformer.py", str(tmp_path)])
    runpy.run_path(str(request.config.rootpath / "examples/mindspore/plan_transformer.py"), run_name="__main__")
    assert len(mindspore.parallel.build_searched_strategy(str(tmp_path / "strategy.json"))) > 10
    # One collective that the CPU has, and one that it lacks.
    assert all(op in (tmp_path / "programs/rank0.mindir").read_bytes() for op in (b"AllReduce", b"AlltoAll"))
    command = [request.config.rootpath / "build/bin/shardwright", "run", "programs", "--inputs", "inputs.npz"]
    monkeypatch.setenv("SHARDWRIGHT_PYTHON", sys.executable)
    subprocess.run([*command, "--outputs", "got.npz"], cwd=tmp_path, check=True, timeout=600)
    assert compare(np.load(tmp_path / "got.npz")["output"], np.load(tmp_path / "expected.npz")["output"]).matches


class Multiples(mindspore.nn.Cell):
    def construct(self, z, a):
        return [z - a * factor for factor in range(2, 14)]


def test_a_check_does_not_depend_on_the_order_of_the_manifests_keys(tmp_path, monkeypatch, request):
    """Sorted, `a` comes before `z`, and `output_10` before `output_2`."""
    z, a = cells.floats(2, 4, 8)
    model = tmp_path / "model.mindir"
    mindspore.export(Multiples(), *map(mindspore.Tensor, (z, a)), file_name=str(model), file_format="MINDIR")
    shardwright.plan(model, "tp=1").emit(tmp_path / "programs")
    manifest = tmp_path / "programs/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()), sort_keys=True))
    np.savez(tmp_path / "in.npz", z=z, a=a)
    monkeypatch.setenv("SHARDWRIGHT_PYTHON", sys.executable)
    words = ["run", "programs", "--inputs", "in.npz", "--check", model, "--json"]
    printed = subprocess.check_output([request.config.rootpath / "build/bin/shardwright", *words], cwd=tmp_path)
    assert [each["matches"] for each in json.loads(printed)["check"].values()] == [True] * 12
