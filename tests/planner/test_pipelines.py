"""Stages are cut where they should be, and their time, memory and traffic follow the schedules' formulas."""

import itertools
import json
from dataclasses import replace

import pytest
import shardwright as package
from harness import Refused, parse, shardwright
from networks import cluster_file, perceptron, plan, saved
from transformer import Transformer

LAYERS = Transformer(layers=8, hidden=512, heads=4, kv_heads=4, ffn=2048, vocab=8, batch=16, seq=64)
PLAIN = "zero=0,microbatch=1,recompute=none"


def follow(tmp_path, shape, recipe, *options):
    return plan(saved(shape.model(), tmp_path / "model.onnx"), "--train", "--recipe", recipe, *options)


def layers_of(stage):
    return sorted({int(name.split(".")[2]) for name in stage["weights"] if ".layers." in name})


def run_schedule(turns, stages):
    """Plays it with sends that do not block. Returns the turns that ran."""
    done, queues = set(), [list(own) for own in turns]

    def is_ready(stage, microbatch, phase):
        if phase == "forward":
            return stage == 0 or (stage - 1, microbatch, phase) in done
        if phase == "weights":
            return (stage, microbatch, "backward") in done
        return (stage, microbatch, "forward") in done and (
            stage == stages - 1 or (stage + 1, microbatch, phase) in done
        )

    while ready := [own for own in queues if own and is_ready(*own[0])]:
        done.update(own.pop(0) for own in ready)
    return done


@pytest.mark.parametrize(
    ("name", "virtual"), [("1f1b", 1), ("zb-1p", 1), ("zb-2p", 1), ("interleaved", 2), ("interleaved", 3)]
)
def test_a_schedule_runs_every_turn_once_for_any_count_of_microbatches(name, virtual):
    phases = ["forward", "backward"] + ["weights"] * name.startswith("zb")
    for ranks, microbatches in itertools.product(range(1, 7), range(1, 20)):
        turns = package.schedule(name, ranks, virtual, microbatches)
        wanted = set(itertools.product(range(ranks * virtual), range(microbatches), phases))
        assert run_schedule(turns, ranks * virtual) == wanted
        assert sum(map(len, turns)) == len(wanted)
        assert all(stage % ranks == rank for rank, own in enumerate(turns) for stage, _, _ in own)


@pytest.mark.parametrize(
    ("schedule", "share"), [("1f1b", 1), ("interleaved,virtual_stages=2", 1 / 2), ("zb-1p", 1 / 3), ("zb-2p", 0)]
)
@pytest.mark.parametrize("batch", [16, 100])
def test_the_bubble_is_that_of_theory(tmp_path, schedule, share, batch):
    """Products take nearly all the time here, so the three kinds of turn are equally long."""
    summary = follow(tmp_path, replace(LAYERS, batch=batch), f"pp=4,{PLAIN},schedule={schedule}")
    turn = summary["compute_seconds"] / batch
    assert summary["bubble_seconds"] / turn == pytest.approx(3 * share, abs=0.1)
    assert summary["lower_bound_seconds"] <= summary["seconds"]


def test_each_copy_holds_one_microbatch_fewer_than_the_one_before(tmp_path):
    def peaks(batch):
        summary = follow(tmp_path, replace(LAYERS, batch=batch), f"pp=4,{PLAIN},schedule=1f1b")
        return [stage["peak_bytes"] for stage in summary["pipeline"]["stages"]]

    many, one = peaks(16), peaks(1)
    assert peaks(64) == many
    extra = [more - alone for more, alone in zip(many, one, strict=True)]
    assert [each / extra[2] for each in extra] == pytest.approx([3, 2, 1, 0], abs=0.05)


def test_a_large_head_takes_the_place_of_layers(tmp_path):
    layer = 4 * LAYERS.hidden + 3 * LAYERS.ffn
    stages = follow(tmp_path, replace(LAYERS, vocab=4 * layer), f"pp=3,{PLAIN},schedule=1f1b")["pipeline"]["stages"]
    assert [layers_of(stage) for stage in stages] == [[0, 1, 2, 3], [4, 5, 6, 7], []]


def test_only_the_stream_and_a_tied_gradient_travel(tmp_path):
    """The rotary tables are computed on each stage."""
    shape = replace(LAYERS, tied=True)
    summary = follow(tmp_path, shape, f"pp=4,{PLAIN},schedule=1f1b")
    stages = summary["pipeline"]["stages"]
    assert [len(stage["receives"]) for stage in stages] == [0, 1, 1, 1]
    assert ["model.embed_tokens.weight" in stage["weights"] for stage in stages] == [True, False, False, True]
    stream, table = shape.batch * shape.seq * shape.hidden * 2, shape.vocab * shape.hidden * 2
    assert summary["received_bytes"] == (3 * 2 * stream + 2 * table) / 4


SKIPPING = """g (float[8,16] x) => (float[8,16] y) {
    a = MatMul(x, w0)  b = MatMul(a, w1)  c = Tanh(b)  d = MatMul(c, w2)  y = Add(d, a) }"""


def skipping(tmp_path):
    model = parse(SKIPPING)
    model.graph.initializer.extend(perceptron(8, 16, 3).graph.initializer)
    return saved(model, tmp_path / "model.onnx")


def test_a_tensor_goes_straight_to_each_stage_that_reads_it(tmp_path):
    whole = package.plan(skipping(tmp_path), recipe="pp=3,microbatch=2", train=True)
    stages = whole.summary["pipeline"]["stages"]
    assert stages[0]["sends"] == [{"tensor": "a", "to": [1, 2], "has_gradient": True}]
    assert [each["from"] for each in stages[2]["receives"]] == [0, 1]

    program = whole.stage(2).step()
    taken = [
        program["values"][step["operands"][0]]
        for step in program["steps"]
        if step["action"] == "load" and step["operands"]
    ]
    handed_back = [value["tensor"] for value in taken if value["content"] == "gradient"]
    assert handed_back == [each["tensor"] for each in stages[2]["receives"]]
    with pytest.raises(package.Refusal, match="no stage 3"):
        whole.stage(3)
    with pytest.raises(package.Refusal, match="only the whole plan"):
        whole.stage(0).save(tmp_path / "plan.json")


def test_a_stage_has_no_bucket_in_flight_while_other_microbatches_run(tmp_path):
    whole = package.plan(
        saved(LAYERS.model(), tmp_path / "model.onnx"), recipe="dp=2,pp=2,zero=3,microbatch=1", train=True
    )
    steps = whole.stage(0).step()["steps"]
    forward = steps[: next(i for i, step in enumerate(steps) if step["action"] == "load" and step["operands"])]
    started, awaited = (
        {step["bucket"] for step in forward if step["action"] == action} for action in ("start", "wait")
    )
    assert started
    assert started == awaited


def test_weights_stay_on_the_stages_that_are_given(tmp_path):
    model = saved(perceptron(8, 16, 4), tmp_path / "model.onnx")
    placed = package.plan(model, recipe="pp=2", stages={"w0": [0], "w1": [1], "w3": [1]})
    assert [stage["weights"] for stage in placed.summary["pipeline"]["stages"]] == [["w0"], ["w1", "w2", "w3"]]
    with pytest.raises(package.Refusal, match="no cut into 2 stages"):
        package.plan(model, recipe="pp=2", stages={"w0": [1], "w1": [0]})


def test_stages_are_searched_only_on_request(tmp_path):
    model = saved(perceptron(8, 256, 8), tmp_path / "model.onnx")
    slow = cluster_file(tmp_path, links={"default": {"bandwidth": 1e3, "latency": 0}})
    limit = 5 * 256 * 256 * 4
    found = plan(model, "--devices", 2, "--cluster", slow, "--memory", limit)
    assert (found["pipeline"]["ranks"], found["received_bytes"]) == (2, 8 * 256 * 4 / 2)
    assert "pipeline" not in package.plan(model, devices=2, cluster=slow, memory=limit).summary
    assert package.plan(model, devices=2, cluster=slow, memory=limit, stages="search").seconds == found["seconds"]


def test_the_best_recipe_is_no_slower_than_any_and_can_be_given_back(tmp_path):
    model = saved(replace(LAYERS, batch=8).model(), tmp_path / "model.onnx")
    slow = ("--train", "--cluster", cluster_file(tmp_path, links={"default": {"bandwidth": 1e6, "latency": 0}}))
    best = plan(model, *slow, "--devices", 8, "--recipe", "any")
    assert best["recipe"]["pp"] > 1
    for dp, tp, pp in ((8, 1, 1), (1, 1, 8), (2, 2, 2), (2, 1, 4), (1, 2, 4), (1, 4, 2)):
        assert best["seconds"] <= plan(model, *slow, "--recipe", f"dp={dp},tp={tp},pp={pp}")["seconds"]
    text = ",".join(f"{key}={value}" for key, value in best["recipe"].items())
    assert plan(model, *slow, "--recipe", text)["seconds"] == pytest.approx(best["seconds"])
    assert plan(model, *slow, "--devices", 8)["seconds"] <= best["seconds"]


def test_choices_narrow_the_search(tmp_path):
    model = saved(LAYERS.model(), tmp_path / "model.onnx")
    choices = {"pp": [2], "cp": [1], "tp": [1], "zero": [0], "schedule": ["interleaved"], "virtual_stages": [4]}
    recipe = package.plan(model, devices=4, recipe="any", train=True, choices=choices).recipe
    assert {key: [recipe[key]] for key in choices} == choices
    with pytest.raises(package.Refusal, match="sideways"):
        package.plan(model, devices=4, recipe="any", train=True, choices={"schedule": ["sideways"]})


@pytest.mark.parametrize("options", [("--train", "--recipe", "pp=2,tp=2,schedule=interleaved"), ("--recipe", "pp=3")])
def test_a_stored_pipeline_opens_whole_and_is_explained(tmp_path, options):
    model, file = saved(LAYERS.model(), tmp_path / "model.onnx"), tmp_path / "plan.json"
    made = plan(model, *options, "-o", file, "--report", tmp_path / "report.html")
    read = plan(model, "--from", file)
    assert [read[key] for key in ("pipeline", "seconds", "peak_bytes")] == [
        made[key] for key in ("pipeline", "seconds", "peak_bytes")
    ]
    assert json.loads(shardwright("explain", file, "--json"))["pipeline"] == made["pipeline"]
    assert "Copy's peak" in shardwright("explain", file)
    assert "copies of the mesh" in (tmp_path / "report.html").read_text()

    stored = json.loads(file.read_text())
    stored["stages"][0]["pipeline"]["starts"].reverse()
    file.write_text(json.dumps(stored))
    with pytest.raises(Refused, match="starts must name"):
        plan(model, "--from", file)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("pp=16", "only 10 layers and other parts"),
        ("pp=4,virtual_stages=3", "makes 12 stages"),
        ("pp=2,schedule=1f1b,virtual_stages=2", "needs schedule=interleaved"),
        ("dp=2,schedule=zb-1p", "pp above 1"),
    ],
)
def test_stages_that_cannot_be_are_refused(tmp_path, recipe, cause):
    with pytest.raises(Refused, match=cause):
        follow(tmp_path, LAYERS, recipe)


def test_a_node_that_couples_fixed_microbatches_is_named(tmp_path):
    model = parse(
        "g (float[8,16] x) => (float[8,16] y) { a = MatMul(x, w0)  b = Softmax <axis = 0> (a)  y = MatMul(b, w1) }"
    )
    model.graph.initializer.extend(perceptron(8, 16, 2).graph.initializer)
    path = saved(model, tmp_path / "model.onnx")
    assert plan(path, "--train", "--recipe", "pp=2,microbatch=2")["training"]["coupling_nodes"] == [1]
    assert plan(path, "--train", "--recipe", "pp=2")["training"]["microbatches"] == 1


def test_a_weight_that_is_reached_in_many_ways_is_counted_once(tmp_path):
    chain = " ".join(f"v{i + 1} = Add(v{i}, v{i})" for i in range(60))
    body = f"v0 = Neg(w1) {chain} a = MatMul(x, w0) y = MatMul(a, v60)"
    model = parse(f"g (float[8,16] x) => (float[8,16] y) {{ {body} }}")
    model.graph.initializer.extend(perceptron(8, 16, 2).graph.initializer)
    stages = plan(saved(model, tmp_path / "model.onnx"), "--recipe", "pp=2")["pipeline"]["stages"]
    assert [stage["weights"] for stage in stages] == [["w0"], ["w1"]]
