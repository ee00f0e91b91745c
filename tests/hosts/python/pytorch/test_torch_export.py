"""What a module does that a plain export would lose must be in the plan, or be refused."""

import dataclasses
import random
import warnings

import numpy as np
import pytest
import shardwright.torch
import torch
import transformers
from language_models import batches, build, tensor_parallel
from nets import Net, planned
from ranks import EAGER_TO_SPLIT, check_piece, check_training, mesh_of, on_ranks
from shardwright import Refusal
from shardwright.torch import parallelize
from shardwright.torch._distribute.code import TensorType
from shardwright.torch._distribute.tracing import Tracer
from shardwright.torch._kernels import RECURRENT, SUBSTITUTE_KERNELS
from shardwright.torch._reader import read_model
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

ATTENTION = "aten.scaled_dot_product_attention.default"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def train_each(cases):
    """A case is a module, its input and its pins. No operator may lack a rule."""
    plans = {name: planned(module, x, pins=pins) for name, (module, x, pins) in cases.items()}
    assert {name: plan.without_rule for name, plan in plans.items() if plan.without_rule} == {}

    def work():
        for name, (module, x, _) in cases.items():
            try:
                check_training(module, plans[name], [{"x": x}, {"x": x.flip(0)}, {"x": x}], exact_traffic=False)
            except Exception as error:
                raise AssertionError(name) from error

    on_ranks(work)


def masked_through_data(net, x):
    y = net.layer(x)
    y.data[:, :2].mul_(3)
    y.data.masked_fill_(x > 1.5, -torch.inf)
    y.data.masked_fill_(x < -1.5, -torch.inf)
    return y.softmax(1)


def clamped_without_gradients(net, x):
    y = net.layer(x)
    with torch.no_grad():
        y.clamp_(-0.3, 0.3)
        net.layer.bias.data.clamp_(-1, 1)
    return y.square()


def detached_then_changed(net, x):
    y = net.layer(x)
    same = y.detach()
    y.add_(1)
    same.add_(net.layer.bias)
    return y * same


def constrained_weight(net, x):
    with torch.no_grad():
        net.layer.weight.clamp_(-0.2, 0.2)
    net.layer.weight.data.mul_(0.9)
    return net.layer(x)


def averaged_through_detach(net, x):
    y = net.layer(x)
    net.mean.detach().mul_(0.5).add_(y.mean(0))
    net.mean.data += 1
    return y - net.mean


def buffers_assigned(net, x):
    y = net.layer(x)
    net.inner.last, net.mean = net.mean, y.detach().mean(0)
    return y * net.inner.last


def in_inference_mode(net, x):
    with torch.inference_mode():
        target = net.layer(x.flip(1))
    return net.layer(x) - target


def frozen_for_one_call(net, x):
    y = net.layer.requires_grad_(False)(x)
    return net.layer.requires_grad_(True)(y)


def test_changes_through_detach_data_and_no_grad_reach_their_source():
    def case(function):
        parts = {"layer": nn.Linear(6, 6), "mean": nn.Buffer(torch.rand(6)), "inner": Net(id, last=nn.Buffer(x[0] * 1))}
        return Net(function, **parts), x, {"x": "[a, _]", "layer.weight": "[a, _]"}

    x = torch.randn(8, 6)
    functions = [masked_through_data, detached_then_changed, constrained_weight, averaged_through_detach]
    functions += [buffers_assigned, in_inference_mode, clamped_without_gradients, frozen_for_one_call]
    train_each({each.__name__: case(each) for each in functions})


def test_layers_that_export_cannot_trace_or_split_as_they_are():
    x, ids, offsets = torch.randn(8, 6), torch.randint(9, (8, 3)), torch.tensor([0, 2, 2, 9, 20])

    def bags(mode, flat, **options):
        def function(net, ids):
            weights = ids.float().cos() if mode == "sum" else None
            return net.bags(ids.flatten(), offsets) if flat else net.bags(ids, per_sample_weights=weights)

        return Net(function, bags=nn.EmbeddingBag(9, 4, mode=mode, **options)), ids, {"bags.weight": "[a, _]"}

    def of(layer, function=lambda net, x: net.layer(x), x=x):
        return Net(function, layer=layer), x, {"x": f"[a{', _' * (x.ndim - 1)}]"}

    def recurrent(layer):
        return of(layer, lambda net, x: net.layer(x.view(8, 3, 2))[0])

    def scattered(mask_of):
        return of(nn.Linear(6, 6), lambda net, x: (x * net.layer.bias).masked_scatter(mask_of(x), net.layer(x)))

    train_each(
        {
            "max_norm": of(nn.Embedding(9, 4, max_norm=1.0), x=ids),
            "sum of weighted bags": bags("sum", False, padding_idx=2),
            "mean of bags": bags("mean", True, padding_idx=2),
            "max of bags": bags("max", True),
            "cumulative average": of(nn.BatchNorm1d(6, momentum=None)),
            "lstm": recurrent(nn.LSTM(2, 3, num_layers=2, bidirectional=True, batch_first=True)),
            "gru": recurrent(nn.GRU(2, 3, batch_first=True)),
            "weight_norm": of(nn.utils.parametrizations.weight_norm(nn.Linear(6, 5))),
            "masked_scatter": scattered(lambda x: x > 0),
            "masked_scatter of rows": scattered(lambda x: x[:, :1] > 0),
            "composites": of(
                nn.Linear(6, 6),
                lambda net, x: functional.mse_loss(net.layer(x), x, reduction="none")
                + functional.kl_div(net.layer(x), x.softmax(1), reduction="none")
                + torch.meshgrid(x[:, 0], net.layer.bias, indexing="ij")[1].mT.mT,
            ),
        }
    )


def test_a_sparse_embedding_gets_the_same_gradient_as_a_dense_one():
    module, ids = Net(lambda net, x: net.table(x), table=nn.Embedding(9, 4, sparse=True)), torch.randint(9, (8,))
    plan = planned(module, ids, pins={"x": "[a]", "table.weight": "[a, _]"})

    def work():
        model = parallelize(module, plan, mesh_of(plan))
        for each in (model, module):
            each(ids)["loss"].backward()
        check_piece(model, "table.weight", model.table.weight.grad, module.table.weight.grad.to_dense())

    on_ranks(work)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_is_dropped_with_a_warning(reentrant):
    module = Net(lambda net, x: checkpoint(net.layer, x * net.w, use_reentrant=reentrant), layer=nn.Linear(6, 6))
    module.w, x = nn.Parameter(torch.randn(6)), torch.randn(8, 6)
    plan = planned(module, x)

    def work():
        with pytest.warns(UserWarning, match="activation checkpointing is dropped"):
            check_training(module, plan, [{"x": x}])

    on_ranks(work)


@dataclasses.dataclass(frozen=True)
class Pair:
    first: torch.Tensor
    rest: "Pair | None" = None


def test_dataclasses_go_in_and_come_out():
    class Nested(nn.Linear):
        def forward(self, pair):
            return Pair(super().forward(pair.first), Pair(pair.rest.first * 2))

    module, pair = Nested(4, 4), Pair(torch.randn(4, 4), Pair(torch.randn(4)))
    plan = shardwright.torch.plan(module, [pair], "a=4", pins={"pair.first": "[a, _]"})

    def work():
        model = parallelize(module, plan, mesh_of(plan))
        got, wanted = model(pair), module(pair)
        check_piece(model, "first", got.first, wanted.first)
        check_piece(model, "rest.first", got.rest.first, wanted.rest.first)
        assert got.rest.rest is None

    on_ranks(work)


def counted(net, x):
    net.steps += 1
    return net.w * min(net.steps / 10, 1)


def warmed_up(net, x):
    net.steps += 1
    return net.w * x if net.steps > 500 else net.w


def remembered(net, x):
    net.last = net.w * x + getattr(net, "last", x).detach()
    return net.last


def started_from_the_first_batch(net, x):
    if not hasattr(net, "started"):
        net.started = net.w.data.copy_(x) is not None
    return net.w * x


def queued(net, x):
    net.queue = torch.cat([net.queue, x])
    return net.w * net.queue.mean()


def hooked(net, x):
    y = net.w * x
    y.register_hook(torch.neg)
    return y


def given_new_data(net, x):
    net.w.data = net.w.data * 2
    return net.w * x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda net, x: net.w * random.random(), "draws from Python's random"),
        (lambda net, x: net.w * np.random.rand(), "draws from NumPy's random"),
        (lambda net, x: net.w * net.dice.random(), "draws from dice"),
        (lambda net, x: net.w if random.random() < 1e-3 else net.w * x, "draws from Python's random"),
        (lambda net, x: net.w if np.random.rand() > 0.999 else net.w * x, "draws from NumPy's random"),
        (lambda net, x: net.w * net.new_dice.random(), "draws from new_dice"),
        (warmed_up, "keeps state in the attribute steps"),
        (counted, "keeps state in the attribute steps"),
        (remembered, "keeps state in the attribute last"),
        (started_from_the_first_batch, "keeps state in the attribute started"),
        (queued, "keeps state in the attribute queue"),
        (hooked, "registers a hook on a gradient"),
        (given_new_data, "assigns to a tensor's .data"),
    ],
)
def test_what_python_does_at_each_call_is_refused(function, cause):
    module = Net(function, w=torch.ones(4), steps=0, queue=nn.Buffer(torch.ones(1)), dice=random.Random(0))
    module.new_dice = np.random.default_rng(0)
    attributes = set(vars(module))
    with pytest.raises(Refusal, match=cause):
        planned(module, torch.ones(4))
    assert set(vars(module)) == attributes and module.steps == 0


def test_python_that_leaves_the_results_alone_is_only_warned_of():
    seen = []

    def function(net, x):
        net.steps += 1
        y = net.layer(x)
        net.total = net.total + y.detach().sum() / net.steps if net.steps else 0
        y.register_hook(lambda gradient: seen.append(gradient.norm().item()))
        return x if random.random() < 0 or np.random.uniform() > 1 else y

    def looks_at_a_column(_, gradients):
        seen.append(gradients[0][:, 3])

    module = Net(function, layer=nn.Linear(4, 4), steps=0, total=0.0)
    module.layer.register_full_backward_hook(lambda _, inputs, outputs: seen.append(outputs[0].sum().item()))
    module.layer.register_full_backward_pre_hook(looks_at_a_column)
    with pytest.warns(UserWarning) as caught:
        train_each({"harmless": (module, torch.randn(4, 4), {})})
    for words in ("changes steps", "Python's random", "NumPy's random", "a backward hook", "a hook on a gradient"):
        assert any(words in str(each.message) for each in caught), words


def test_a_cache_and_a_result_that_is_left_behind_are_no_state():
    def function(net, x):
        if net.length < len(x):
            net.length, net.table = len(x), torch.arange(len(x)).type_as(x).cos()
            net.register_buffer("shift", torch.arange(len(x)).sin(), persistent=False)
        net.penalty = net.w.square()
        return net.w * net.table + net.penalty + net.shift

    train_each({"cache": (Net(function, w=torch.randn(4), length=0), torch.ones(4), {"w": "[a]"})})


def test_a_forward_hook_is_traced_with_a_warning_and_one_that_changes_gradients_is_refused():
    module, x = Net(lambda net, x: net.layer(x), layer=nn.Linear(4, 4)), torch.randn(4, 4)
    module.layer.register_forward_hook(lambda _, __, y: y.tanh())
    with pytest.warns(UserWarning, match="a forward hook of layer runs only while planning"):
        train_each({"hook": (module, x, {})})
    module.layer.register_full_backward_hook(lambda _, inputs, __: (inputs[0] * 2,))
    with pytest.raises(Refusal, match="layer has a backward hook"):
        planned(module, x)


def test_a_frozen_batch_norm_on_cuda_has_no_results_of_other_shapes_than_its_rule_gives():
    module = nn.Sequential(nn.BatchNorm1d(6), nn.ReLU(inplace=True)).eval()
    plan = shardwright.torch.plan(module, torch.ones(4, 6), "a=1", device="cuda")
    assert {each.shape for each in plan.tensors.values()} == {(4, 6), (6,)}
    assert all(each["results"][1:] in ([], [None, None]) for each in plan.program(0)["instructions"])


@pytest.mark.parametrize(("op", "gates"), zip(RECURRENT, (4, 3, 1, 1), strict=True))
def test_recurrent_layers_can_be_traced_for_cuda(op, gates):
    def layer(x, state, *weights):
        return SUBSTITUTE_KERNELS[op](
            x, [state] * 2 if gates == 4 else state, weights, False, 1, 0.0, True, False, True
        )

    shapes = (4, 3, 6), (1, 4, 2), (2 * gates, 6), (2 * gates, 2)
    template = Tracer(torch.device("cuda", 0)).trace(layer, [TensorType.dense(each, torch.float32) for each in shapes])
    assert [each.type.shape for each in template.outputs] == [(4, 3, 2)] + [(1, 4, 2)] * (2 if gates == 4 else 1)


def test_a_module_is_traced_for_the_device_that_it_will_run_on():
    def function(net, x):
        with torch.autocast("cuda", torch.bfloat16):
            return net.layer(x + torch.arange(6)) * (2 if x.is_cuda else 3)

    module, x = Net(function, layer=nn.Linear(6, 8, device="meta")), torch.randn(4, 6)
    assert planned(module, x, device="cuda").tensors["y"].dtype == "bfloat16"
    with pytest.warns(UserWarning, match="autocast for cuda does nothing"):
        assert planned(module, x).tensors["y"].dtype == "float32"
    assert planned(Net(lambda net, x: net.layer(x[None])[0], layer=nn.LSTM(6, 2)), x, device="cuda").without_rule == []
    plan = planned(module, x, device="cuda")

    def work():
        with pytest.raises(Refusal, match="was traced for cuda"):
            parallelize(module, plan, mesh_of(plan))

    on_ranks(work)


def test_a_bfloat16_mixtral_trains_with_its_experts_split():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(vocab_size=64, num_hidden_layers=1, num_local_experts=4, **sizes)
    module, batch = transformers.MixtralForCausalLM(config).bfloat16(), batches(1)[0]
    pins = {"*.experts.gate_up_proj": "[a, _, _]", "*.experts.down_proj": "[a, _, _]"}
    plan = shardwright.torch.plan(module, batch, "a=4", train=True, pins=pins, cluster=EAGER_TO_SPLIT)
    assert any(each["op"] == "shardwright.experts.default" for each in plan.nodes)

    def work():
        torch.use_deterministic_algorithms(True)  # Fills fresh memory with NaN.
        model = parallelize(module, plan, mesh_of(plan))
        for each in (model, module):
            each(**batch).loss.backward()
        for name, whole in module.named_parameters():
            got = model.whole(name, model.get_parameter(name).grad)
            assert (got - whole.grad).norm() < 0.05 * whole.grad.norm(), name

    on_ranks(work)


def attention_calls(module, inputs, **options):
    with warnings.catch_warnings(action="error"):
        nodes = read_model(module, (), inputs, train=True, **options).nodes
    found = [each for each in nodes if each.op == ATTENTION]
    return {(len(each.inputs) > 3, each.attrs.get("is_causal"), each.attrs.get("enable_gqa")) for each in found}


@pytest.mark.parametrize("shape", [(2, 8), (2048, 8192)])
def test_attention_has_a_mask_only_where_there_may_be_padding(shape):
    """At the greater shape the mask is too large to be made, and so are the tokens' positions."""
    with torch.device("meta"):
        module, ids = build("llama"), torch.zeros(shape, dtype=torch.int64)
    padded = {"input_ids": ids, "attention_mask": ids}
    assert attention_calls(module, {"input_ids": ids}) == {(False, True, True)}
    assert attention_calls(module, padded, ones=["attention_mask"]) == {(False, True, True)}
    assert attention_calls(module, padded) == {(True, None, None)}
    assert attention_calls(module, {"input_ids": ids, "position_ids": ids}) == {(True, None, None)}


@pytest.mark.parametrize("length", [6, 4096])
@pytest.mark.parametrize(
    ("mask_of", "verdict"),
    [
        (lambda q, k: q >= k, (False, True)),
        (lambda q, k: (k < q + 1) & (k > q - len(k)), (False, True)),
        (lambda q, k: torch.ones(len(k), len(k), dtype=torch.bool).tril(), (False, True)),
        (lambda q, k: k < q + len(k), (False, None)),
        (lambda q, k: (k <= q) & (k > q - len(k) + 1), (True, None)),
        (lambda q, k: k <= q + 1, (True, None)),
        (lambda q, k: k >= q, (True, None)),
        (lambda q, k: (k <= q) & (k // 2 == q // 2), (True, None)),
        (lambda q, k: (k <= q).float(), (True, None)),
    ],
)
def test_only_a_mask_that_is_exactly_causal_or_full_is_dropped(mask_of, verdict, length):
    def function(net, x):
        at = torch.arange(length)
        return functional.scaled_dot_product_attention(x * net.w, x, x, mask_of(at[:, None], at))

    assert attention_calls(Net(function, w=torch.ones(2)), {"x": torch.ones(1, 1, length, 2)}) == {(*verdict, None)}


def test_a_mask_that_is_causal_only_in_the_first_row_stays():
    def function(net, x):
        at = torch.arange(6).expand(2, 6)
        keys = at - torch.arange(2)[:, None]
        return functional.scaled_dot_product_attention(x * net.w, x, x, keys[:, None, :] <= at[:, :, None])

    assert attention_calls(Net(function, w=torch.ones(2)), {"x": torch.ones(2, 6, 2)}) == {(True, None, None)}


def test_llama_trains_with_causal_attention_and_grouped_heads():
    module, some = build("llama"), [dict.fromkeys(["input_ids", "labels"], each["input_ids"]) for each in batches(2)]
    pins = tensor_parallel("llama") | {"input_ids": "[_, sp]"}
    plan = shardwright.torch.plan(module, some[0], "sp=2,tp=2", train=True, pins=pins, cluster=EAGER_TO_SPLIT)
    on_ranks(lambda: check_training(module, plan, some))
