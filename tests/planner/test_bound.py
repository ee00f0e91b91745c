"""The bound and the memory limit, held against other plans of the same model."""

import itertools
import math
import random

import pytest
import shardwright
from harness import Refused, parse, shard
from networks import cluster_file, perceptron, plan, saved

UNLIMITED = 10**15
SETTLED = 1.0031  # The search ends within 0.3% of its bound.


def random_model(draw):
    """A few nodes on small matrices, whose extents few axes divide. Returns it and its tensors' names."""
    rows, columns = draw.choice([2, 3, 4, 6]), draw.choice([2, 4, 5])
    names, lines = ["x"], []
    for i in range(draw.randint(2, 4)):
        first, second = names[-1], draw.choice(names)
        call = draw.choice(
            [f"MatMul({first}, w)", f"Add({first}, {second})", f"Softmax<axis = {i % 2}>({first})", f"Relu({first})"]
        )
        names.append(f"t{i}")
        lines.append(f"{names[-1]} = {call}")
    matrix, ones = f"float[{rows},{columns}]", ",".join("1" * columns**2)
    weight = f"<float[{columns},{columns}] w = {{{ones}}}>"
    return parse(f"g ({matrix} x) => ({matrix} {names[-1]}) {weight} {{ {' '.join(lines)} }}"), names


def random_pin(draw, axes):
    dims = [[], [], []]  # The last is for the axes left out.
    for axis in draw.sample(axes, len(axes)):
        draw.choices(dims, [2, 2, 1])[0].append(axis)
    return f"[{', '.join('*'.join(dim) or '_' for dim in dims[:2])}]"


@pytest.mark.parametrize("seed", range(8))
def test_no_pin_beats_the_bound_and_more_memory_never_hurts(tmp_path, seed):
    draw = random.Random(seed)
    model, names = random_model(draw)
    path, mesh = saved(model, tmp_path / "model.onnx"), draw.choice(["a=3", "a=6", "a=2,b=2", "a=2,b=3"])
    link = {"bandwidth": draw.choice([1e5, 1e7]), "latency": draw.choice([0, 1e-5])}
    cluster = cluster_file(
        tmp_path, device={"flops": 1e6, "bandwidth": 1e6, "memory": UNLIMITED}, links={"default": link}
    )

    def ask(pins, memory):
        words = [word for pin in pins for word in ("--pin", pin)]
        try:
            return pins, memory, plan(path, "--mesh", mesh, "--cluster", cluster, "--memory", memory, *words)
        except Refused as refusal:
            if memory == UNLIMITED or "that fits" not in str(refusal):
                raise
            return pins, memory, {"seconds": math.inf, "lower_bound_seconds": math.inf, "peak_bytes": math.inf}

    answers = [ask(set(), UNLIMITED)]
    limits = [int(share * answers[0][2]["peak_bytes"]) for share in (0.95, 0.7)]
    answers += [ask(set(), limit) for limit in limits]
    for memory in (UNLIMITED, UNLIMITED, *limits):
        answers.append(ask({f"{draw.choice(names)}={random_pin(draw, 'ab'[: mesh.count('=')])}"}, memory))
    answers.append(ask(set(), min(summary["peak_bytes"] for _, _, summary in answers)))

    for (pins, memory, own), (more_pins, _, other) in itertools.product(answers, repeat=2):
        if pins <= more_pins and other["peak_bytes"] <= memory:
            assert own["lower_bound_seconds"] <= 1.0001 * other["seconds"], (pins, memory, more_pins)
            assert own["seconds"] <= SETTLED * other["seconds"], (pins, memory, more_pins)


@pytest.mark.parametrize("mesh", ["a=6,b=6", "a=3,b=7", "a=12,b=12", "a=8,b=8"])
def test_a_large_graph_nests_axes_that_leave_ranks_idle(tmp_path, mesh):
    body = " ".join(f"x{i + 1} = Tanh(x{i})" for i in range(40))
    model = saved(parse(f"g (float[32] x0) => (float[32] x40) {{ {body} }}"), tmp_path / "model.onnx")
    free, pinned = plan(model, "--mesh", mesh), plan(model, "--mesh", mesh, "--pin", "x0=[a*b]")
    assert free["seconds"] <= SETTLED * pinned["seconds"]


def test_a_wide_mesh_is_bounded_by_sketches(tmp_path):
    body = """
        h = MatMul(x, w)  heads = Reshape(h, split)  turned = Transpose<perm = [0, 2, 3, 1, 4]>(heads)
        p = Softmax(turned)  y = Add(p, turned)"""
    model = parse(f"""g (float[16,64,512] x, float[512,512] w) => (float[16,8,4,64,16] y)
        <int64[5] split = {{16,64,8,4,16}}> {{ {body} }}""")
    path, mesh = saved(model, tmp_path / "model.onnx"), ("--mesh", "a=2,b=2,c=2,d=2")
    free = plan(path, *mesh, "--pin", "x=[_, _, a*b]")
    assert free["lower_bound_seconds"] <= free["seconds"] <= 1.02 * free["lower_bound_seconds"]
    assert (
        free["lower_bound_seconds"] <= plan(path, *mesh, "--pin", "x=[_, _, a*b]", "--pin", "h=[d*c, b, a]")["seconds"]
    )


def test_a_plan_under_the_least_limit_runs_within_it(tmp_path):
    model, options = perceptron(6, 5, 2), ("--cluster", cluster_file(tmp_path))
    peak = shard(model, "a=2,b=3", {}, *options)["peak_bytes"]
    assert shard(model, "a=2,b=3", {}, *options, "--memory", peak - 1)["measured"]["peak_bytes"] < peak


def test_a_call_that_gives_nothing_takes_no_memory():
    model = """g (float[8,1,9] x) => (float[0,1,9] nothing, float[8,3,3] y)
        <int64[2] starts = {1,9}, int64[2] ends = {-100,2}, int64[2] axes = {1,0}, int64[2] steps = {-2,3},
         int64[3] shape = {8,3,3}> { nothing = Slice(x, starts, ends, axes, steps)  y = Reshape(x, shape) }"""
    limit = 2 * 4 * 9 * 4 + 3 * 8 + 16  # Half of x and of y, the shape, and an index or two.
    assert shard(model, "a=2", {}, "--memory", limit)["measured"]["peak_bytes"] <= limit


def test_a_call_whose_result_a_rank_drops_takes_none_of_its_memory():
    model = """g (uint8[3] x) => (uint8[1,3,1,1] y)
        <int64[1] starts = {2}, int64[1] ends = {1}, int64[1] axes = {1}, int64[1] steps = {-2}, int64[1,2] at = {0,0},
         uint8[1,2] more = {1,2}, int64[1,3] picks = {0,0,-1}, int64[4] shape = {1,3,1,1}, uint8 low = {1},
         uint8 high = {9}> {
        row = Flatten<axis = 0>(x)  one = Slice(row, starts, ends, axes, steps)
        sum = ScatterElements<axis = 1, reduction = "add">(one, at, more)  three = GatherElements<axis = -1>(sum, picks)
        column = Reshape(three, shape)  clipped = Clip(column, low, high)  y = Add(clipped, clipped) }"""
    assert shard(model, "a=2,b=2", {"y": "[_, a, _, _]"}, "--memory", 84)["measured"]["peak_bytes"] <= 84


def test_an_input_that_nothing_reads_is_in_memory_at_the_start(tmp_path):
    model = """g (int64[1,3] x, float[13,4] table) => (int64[1,2] y, int64[1,3] all, float[0,3,4] nothing)
        <int64[1] starts = {0}, int64[1] ends = {2}, int64[1] axes = {1}, int64[2] sizes = {1,0}> {
        y = Slice(x, starts, ends, axes)  all, none = Split(x, sizes)  nothing = Gather(table, none) }"""
    device = {"flops": 1e6, "bandwidth": 1e6, "memory": UNLIMITED}
    cluster = cluster_file(tmp_path, device=device, links={"default": {"bandwidth": 1e5, "latency": 0}})
    request = (saved(parse(model), tmp_path / "model.onnx"), "--mesh", "a=2,b=2", "--cluster", cluster)
    pinned = plan(*request, "--pin", "x=[_, _]", "--pin", "table=[a, b]")
    assert plan(*request, "--memory", pinned["peak_bytes"])["seconds"] <= SETTLED * pinned["seconds"]


def test_a_plan_with_millions_of_pieces_to_pack_is_refused(tmp_path):
    body = " ".join(f"x{i + 1} = Tanh(x{i})" for i in range(40))
    model = saved(parse(f"g (float[256,256] x0) => (float[256,256] x40) {{ {body} }}"), tmp_path / "model.onnx")
    pins = [word for i in range(41) for word in ("--pin", f"x{i}={'[a, b]' if i % 2 else '[b, a]'}")]
    with pytest.raises(Refused, match="pieces, which is above the limit of 2097152"):
        plan(model, "--mesh", "a=256,b=256", "--cluster", cluster_file(tmp_path), *pins)


def test_a_small_step_is_not_refused_if_one_choice_makes_it_fit(tmp_path):
    model = parse(f"""g (float[3,12,4] x, float[12] scale) => (float[3,12,4] y, float[3,6,4] z, float[3,6,2,2] parts)
        <float[12] bias = {{{",".join("1" * 12)}}}, float[6,12] w = {{{",".join("1" * 72)}}},
         int64[4] shape = {{3,6,2,2}}> {{
        y = InstanceNormalization(x, scale, bias)  z = MatMul(w, x)  parts = Reshape(z, shape) }}""")
    links = {"default": {"bandwidth": 1e6, "latency": 1e-5}}
    options = {"train": True, "cluster": {"device": {"flops": 1e6, "bandwidth": 1e6}, "links": links}}
    path = saved(model, tmp_path / "model.onnx")
    pinned = shardwright.plan(path, "a=2,b=2", pins={"scale": "[a]", "x": "[_, a, b]"}, **options)
    limit = pinned.peak_bytes + 30
    assert shardwright.plan(path, "a=2,b=2", memory=limit, **options).peak_bytes <= limit
