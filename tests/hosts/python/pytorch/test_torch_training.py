"""Llama and GPT-2 on four processes must train as they do in one, and make the collectives that were planned."""

import random

import pytest
from language_models import batches, build, every_weight, planned, tensor_parallel
from ranks import EAGER_TO_SPLIT, check_training, on_ranks

FAMILIES = ["llama", "gpt2"]
BY_BATCH = dict.fromkeys(batches(1)[0], "[dp, _]")
# Only a large batch makes it cheaper to move weights than activations; these rates stand in for one.
SLOW_LINKS = {"device": {"flops": 1e8, "bandwidth": 1e8}, "links": {"default": {"bandwidth": 1e8, "latency": 1e-7}}}


def train(family, plan, steps=3):
    """Backends pad an uneven piece, so the bytes are those planned only with Llama's even sizes."""
    module = build(family)

    def work():
        traffic = check_training(module, plan, batches(steps))
        if family == "llama" and steps > 1:
            traffic.check_bytes(plan)

    assert plan.without_rule == plan.summary["warnings"] == []
    on_ranks(work)


def activations_by_batch(family):
    """Pins each product's result, so that it is the weights that must move."""
    products = [each for each in planned(family, "dp=1").tensors.values() if each.name.startswith(("linear", "addmm"))]
    return BY_BATCH | {each.name: f"[dp{', _' * (len(each.shape) - 1)}]" for each in products}


@pytest.mark.parametrize("family", FAMILIES)
def test_data_parallel(family):
    pins = every_weight(family, "_") | activations_by_batch(family)
    plan = planned(family, "dp=4", pins=pins, cluster=SLOW_LINKS)
    assert {bool(each["collectives"]) for each in plan.summary["gradients"]} == {True}
    train(family, plan)


@pytest.mark.parametrize("family", FAMILIES)
def test_fully_sharded(family):
    pins = every_weight(family, "dp") | activations_by_batch(family)
    plan = planned(family, "dp=4", pins=pins, cluster=SLOW_LINKS)
    assert any("remade_for" in each for each in plan.program(0)["instructions"])
    train(family, plan)


@pytest.mark.parametrize("family", FAMILIES)
def test_tensor_parallel(family):
    train(family, planned(family, "tp=4", pins=tensor_parallel(family), cluster=SLOW_LINKS))


@pytest.mark.parametrize("family", FAMILIES)
def test_two_axes(family):
    train(family, planned(family, "dp=2,tp=2", pins=tensor_parallel(family) | BY_BATCH, cluster=SLOW_LINKS))


def random_layout(shape, rng, may_be_pending):
    dims, pending = [[] for _ in shape], []
    for axis in rng.sample(["a", "b"], 2):
        rng.choice([*dims, [], pending if may_be_pending else []]).append(axis)
    for extent, axes in zip(shape, dims, strict=True):
        if axes and extent % 2 == 0 and rng.random() < 0.3:
            axes.insert(0, "2")
    return f"[{', '.join('*'.join(axes) or '_' for axes in dims)}]" + "".join(f" sum({axis})" for axis in pending)


def random_plan(family, seed):
    """Splits of any dimension, strided, uneven and empty ones among them, and pending sums."""
    rng, whole = random.Random(seed), planned(family, "a=1")
    pins = {}
    for each in whole.tensors.values():
        is_inner = each.role == "computed" and each.name not in whole.summary["outputs"]
        if rng.random() < (0.25 if is_inner else 0.8):
            pins[each.name] = random_layout(each.shape, rng, is_inner and each.dtype == "float32")
    return planned(family, "a=2,b=2", pins=pins, cluster=EAGER_TO_SPLIT)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_layouts(family, seed):
    train(family, random_plan(family, seed), steps=1)
