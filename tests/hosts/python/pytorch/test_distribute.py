"""`distribute` on small modules, against the plain module on the joined batch."""

import copy
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from ranks import EAGER_TO_SPLIT, FEWEST_BYTES, on_ranks
from shardwright import Refusal
from shardwright.torch import distribute
from shardwright.torch._distribute.buckets import prefers_all_to_all
from shardwright.torch._distribute.tracing import Tracer
from side_by_side import (
    Tagger,
    check_close,
    check_gradients,
    check_step,
    check_weights,
    on_two_ranks,
    own,
    own_rows,
    pair,
    tokens,
)
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor
from torch.nn import functional
from torch.profiler import profile
from torch.utils.checkpoint import checkpoint

PAD = {"ids": 0, "labels": -100}


def collectives_in(work):
    with profile() as profiler:
        work()
    return [each.name for each in profiler.events() if each.name.startswith("c10d::")]


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(6, 10), nn.Linear(10, 4)

    def forward(self, x, y):
        return {"loss": (self.down(self.up(x).tanh()) - y).square().sum()}


def test_a_mesh_stays_as_it_was_given_though_the_plan_on_it_is_a_recipe():
    module, batches = Regressor(), [{"x": torch.randn(rows, 6), "y": torch.randn(rows, 4)} for rows in (8, 4)]

    def work():
        mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("dp",))
        model, plain = pair(module, batches[0], mesh=mesh)
        assert model.plan.recipe["tp"] == 2 and not model.plan.summary["recipe_gives_mesh"]
        for batch in batches:
            check_step(model, plain, batch)

    on_two_ranks(work)


def test_recipes_on_four_ranks_train_as_one_process():
    def work():
        for recipe in (
            "dp=4,zero=2,microbatch=1",
            "dp=2,tp=2,zero=3,recompute=full",
            "dp=2,tp=2,zero=1,microbatch=1,sequence_parallel=1",
            None,
        ):
            model, plain = pair(Tagger(), tokens(0), recipe=recipe)
            assert all(isinstance(each, DTensor) for each in model.parameters())
            check_step(model, plain, tokens(1))
            check_step(model, plain, tokens(2))

    on_ranks(work)


def test_the_collectives_that_nccl_would_get_are_right_too():
    def work():
        with mock.patch("shardwright.torch._distribute.buckets.prefers_all_to_all", return_value=False):
            model, plain = pair(Tagger(), tokens(0), recipe="dp=2,zero=3")
            made = collectives_in(lambda: check_step(model, plain, tokens(1)))
        assert any("reduce_scatter" in each for each in made)

    on_two_ranks(work)


def test_other_shapes_and_modes_need_no_new_export_of_the_same_call():
    def work():
        model, plain = pair(Tagger(), tokens(0), recipe="tp=2")
        with mock.patch.object(torch.export, "export", side_effect=AssertionError):
            for rows, length in ((4, 9), (12, 2), (2, 6)):
                check_step(model, plain, tokens(1, rows, length))
        with torch.no_grad():
            got = model.eval()(**own(tokens(2)))
        assert not got["loss"].requires_grad
        check_close("logits", got["logits"], own_rows(plain(**tokens(2))["logits"]))

    on_two_ranks(work)


def test_different_shapes_are_padded_or_refused():
    def work():
        # The longer rank has as many tokens as there are labels, and the logits' last dimension must stay whole.
        rows, length = [(3, 13), (1, 4)][dist.get_rank()]
        whole = tokens(1, 4, 13)
        whole["labels"][3, 4:] = -100
        mine = {name: each.split([3, 1])[dist.get_rank()][:, :length] for name, each in whole.items()}
        model, plain = pair(Tagger(), tokens(0), recipe="dp=2,zero=3", pad=PAD)
        got, wanted = model(**mine), plain(**whole)
        check_close("logits", got["logits"], wanted["logits"].split([3, 1])[dist.get_rank()][:, :length])
        assert got["logits"].shape == (rows, length, 13)
        got["loss"].backward()
        wanted["loss"].backward()
        check_gradients(model, plain)
        with pytest.raises(Refusal, match=r"ids is \[1, 4\] on rank 1.*`pad`"):
            pair(Tagger(), tokens(0), recipe="dp=2")[0](**mine)

    on_two_ranks(work)


def test_ranks_that_disagree_and_wrappers_are_refused_on_every_rank():
    def work():
        model, plain = pair(Tagger(), tokens(0), recipe="dp=2")
        batch, is_first = own(tokens(1)), dist.get_rank() == 0
        with pytest.raises(Refusal, match="the gradient mode is on on rank 0"), torch.set_grad_enabled(is_first):
            model(**batch)
        model.blocks[0].dropout.p = 0.5 * is_first
        with pytest.raises(Refusal, match="different modules or modes"):
            model(**batch)
        model.blocks[0].dropout.p, model.note = 0.0, dist.get_rank()
        with pytest.raises(Refusal, match="DDP"):
            nn.parallel.DistributedDataParallel(model)
        with pytest.raises(Refusal, match="names lost"):
            pair(Tagger(), tokens(0), recipe="dp=2", outputs=["lost"])
        check_step(model, plain, tokens(1))

    on_two_ranks(work)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.norm = nn.Linear(5, 6, bias=False), nn.BatchNorm1d(6)
        self.first, self.second = nn.Linear(6, 4), nn.Linear(6, 2)
        self.scale, self.activation = torch.tensor(1.0), torch.tanh
        self.left, self.right = nn.Parameter(torch.ones(6)), nn.Parameter(torch.ones(6))

    def forward(self, x):
        hidden = self.activation(self.norm(self.body(x))) * (self.left + self.right) * self.scale
        return {"first": self.first(hidden), "second": self.second(hidden)}


def test_a_loss_outside_buffers_clipping_and_thawing():
    def work():
        module, batch = TwoHeads(), {"x": torch.randn(6, 5)}
        module.body.requires_grad_(False)
        model, plain = pair(module, batch, mesh=init_device_mesh("cpu", (2,), mesh_dim_names=("x",)))
        for head in ("first", "second"):
            model(**own(batch))[head].square().sum().backward()
            plain(**batch)[head].square().sum().backward()
            norms = [nn.utils.clip_grad_norm_(each.parameters(), 0.5) for each in (model, plain)]
            check_close("the norm", *norms)
            check_gradients(model, plain)  # The other head's are None.
            check_weights(model, plain)
            for each in (model, plain):
                each.zero_grad()
                each.body.requires_grad_(True)
        for name, value in (("scale", torch.tensor(2.0)), ("activation", functional.gelu)):
            for each in (model, plain):
                setattr(each, name, value)
            check_close(f"after a new {name}", model(**own(batch))["first"], own_rows(plain(**batch)["first"]))

    on_two_ranks(work)


class Regression(nn.Module):
    def __init__(self, loss):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.loss = nn.Linear(5, 3), loss

    def forward(self, x, weight):
        y = self.layer(x)
        return {"loss": self.loss(y, weight) + 0.1 * self.layer.weight.square().sum(), "y": y}


def test_microbatches_give_the_whole_batch_s_loss_or_are_refused():
    classes = torch.tensor([0.5, 1.0, 3.0])
    linear = (
        lambda y, weight: (y.square().sum(1) * weight).sum() / weight.sum(),
        lambda y, weight: (y / y.shape[0]).sum() + y.square().sum() / y.shape[0] + y.tanh().mean(),
        lambda y, weight: functional.cross_entropy(y, (3 * weight).long(), classes),
    )

    def work():
        torch.manual_seed(1)
        batch = {"x": torch.randn(8, 5), "weight": torch.rand(8)}
        for loss in linear:
            model, plain = pair(Regression(loss), batch, recipe="dp=2,microbatch=1")
            check_step(model, plain, batch)
        with pytest.raises(Refusal, match="cannot be computed from y"):
            model(**own(batch))["y"].sum().backward()
        for loss in (lambda y, _: y.square().mean().sqrt(), lambda y, _: (y[:, 0] * torch.arange(y.shape[0])).sum()):
            with pytest.raises(Refusal, match="microbatch"):
                pair(Regression(loss), batch, recipe="dp=2,microbatch=1")

    on_two_ranks(work)


def test_dropout_follows_the_generator_and_is_the_same_when_recomputed():
    def gradient(model, call):
        torch.manual_seed(5 + dist.get_rank())
        model.zero_grad()
        call(**own(tokens(1)))["loss"].backward()
        return model.table.weight.grad.full_tensor()

    def work():
        kept, again = (pair(Tagger(0.5), tokens(0), recipe=f"dp=2,recompute={each}")[0] for each in ("none", "full"))
        wanted = gradient(kept, kept)
        check_close("recomputed", gradient(again, again), wanted)
        check_close("checkpointed", gradient(kept, lambda **x: checkpoint(kept, use_reentrant=False, **x)), wanted)
        same_rows = {name: each[:4] for name, each in tokens(1).items()}
        first, second = (kept(**same_rows)["logits"].detach() for _ in range(2))
        assert not torch.equal(first, second)
        dist.broadcast(second := first.clone(), 0)
        assert torch.equal(first, second) == (dist.get_rank() == 0)

    on_two_ranks(work)


def test_gradients_share_one_all_reduce_and_the_code_compiles_as_full_graphs():
    def work():
        model, plain = pair(Tagger(), tokens(0), recipe="dp=2,zero=0", outputs=["loss"])
        result = model(**own(tokens(1)))
        assert result["logits"] is None
        assert collectives_in(result["loss"].backward) == ["c10d::alltoall_base_", "c10d::allreduce_"]  # Seed, sums.
        model.zero_grad()
        sizes = []

        def backend(graph, inputs):
            sizes.append(len(graph.graph.nodes))
            return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

        wrapper = torch.compile(model, backend=backend, fullgraph=True)
        wrapper(**own(tokens(1)))["loss"].backward()
        plain(**tokens(1))["loss"].backward()
        check_gradients(model, plain)
        assert len(sizes) == 2 and min(sizes) > 30
        model.compile(backend=backend)
        check_step(model, plain, tokens(2))
        assert len(sizes) == 4

    on_two_ranks(work)


def test_autocast_and_16_bit_weights():
    def work():
        model, plain = pair(Tagger(), tokens(0), recipe="dp=2,zero=3")
        with torch.autocast("cpu", torch.bfloat16):
            got, wanted = model(**own(tokens(1))), plain(**tokens(1))
        assert got["logits"].dtype == torch.bfloat16
        got["loss"].backward()
        wanted["loss"].backward()
        check_gradients(model, plain, 0.05)
        for reduce_dtype in (torch.float32, None):
            model, _ = pair(Tagger().bfloat16(), tokens(0), recipe="dp=2,zero=0", reduce_dtype=reduce_dtype)
            model(**own(tokens(1)))["loss"].backward()
            gradient = model.blocks[0].up.weight.grad.full_tensor()
            assert gradient.dtype == torch.float32
            assert torch.equal(gradient, gradient.bfloat16().float()) == (reduce_dtype is None)

    on_two_ranks(work)


def test_a_module_on_the_meta_device_is_initialised_or_refused():
    def work():
        with torch.device("meta"):
            module, custom, bare = Tagger(), Tagger(), TwoHeads()
            bare.scale = 1.0
            nn.init.zeros_(custom.blocks[0].down.weight)
        model = distribute(module, own(tokens(0)), recipe="dp=2,zero=3", cluster=EAGER_TO_SPLIT)
        plain = Tagger()
        plain.load_state_dict({name: each.full_tensor() for name, each in model.state_dict().items()})
        assert 0.7 < plain.table.weight.std() < 1.3
        assert 0.3 < plain.blocks[0].up.weight.abs().max() <= 8**-0.5
        assert not torch.equal(plain.blocks[0].up.weight, plain.blocks[1].up.weight)
        check_step(copy.deepcopy(model), copy.deepcopy(plain), tokens(1))
        check_weights(model, plain, 0)
        with pytest.raises(Refusal, match=r"blocks\.0\.down\.weight .* outside a reset_parameters"):
            distribute(custom, own(tokens(0)), recipe="dp=2")
        with pytest.raises(Refusal, match="left is on the meta device, and no reset_parameters"):
            distribute(bare, torch.ones(4, 5), recipe="dp=2")

    on_two_ranks(work)


def test_adam_and_other_arithmetic_on_the_parameters():
    def work():
        model, plain = pair(Tagger(), tokens(0), recipe="dp=2,zero=3")
        for each, batch in ((model, own(tokens(1))), (plain, tokens(1))):
            optimizer = torch.optim.AdamW(each.parameters(), 0.01, eps=1e-3)
            for _ in range(2):
                each(**batch)["loss"].backward()
                optimizer.step()
        check_weights(model, plain)
        results = []
        for each in (model, plain):
            weight = each.table.weight
            results.append(((weight / 4).sum() / 2 + (weight / (2 + weight.detach().square().mean(0))).sum(), weight))
            each.zero_grad()
            results[-1][0].backward()
        check_close("a sum of quotients", results[0][0], results[1][0])
        check_gradients(model, plain)
        loss = model(**own(tokens(1)))["loss"]
        model.table.weight.detach().mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    on_two_ranks(work)


class Pictures(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = nn.Conv2d(2, 3, 3, padding=1), nn.Conv2d(3, 2, 3, padding=1)
        self.rows = nn.LSTM(8, 3, num_layers=4, batch_first=True)

    def forward(self, x):
        features, (state, _) = self.rows(self.second(self.first(x).tanh())[:, 0])
        return {"loss": features.square().mean(), "state": state}


def test_gradients_cross_halos_and_an_output_without_the_batch_is_refused():
    def work():
        torch.manual_seed(1)
        batch, mesh = {"x": torch.randn(4, 2, 8, 8)}, init_device_mesh("cpu", (2, 2), mesh_dim_names=("a", "b"))
        with pytest.raises(Refusal, match="output state is not the batch"):  # It has as many layers as there are rows.
            pair(Pictures(), batch, mesh=mesh)
        pins = {"x": "[_, _, a, _]", "conv2d*": "[_, _, a, _]", "tanh": "[_, _, a, _]"}
        model, plain = pair(Pictures(), batch, mesh=mesh, pins=pins, outputs=["loss"], cluster=FEWEST_BYTES)
        assert any("window" in each["layout"] for each in model.plan.step()["values"] if each["content"] == "gradient")
        check_step(model, plain, batch)

    on_ranks(work)


def test_tracing_makes_no_collective_even_of_a_constant():
    """A rank with an empty shard contributes one. There is no such group, so a real call would raise."""
    reduce = torch.ops._c10d_functional.all_reduce.default
    template = Tracer(torch.device("cpu")).trace(lambda: [reduce(torch.tensor([0.0]), "sum", "absent")], [])
    assert template.calls[-1].target is reduce


def test_a_group_with_a_backend_for_each_device_is_taken_for_its_own():
    """Where there is a GPU, PyTorch makes one for a CPU mesh too."""

    def work():
        mesh = DeviceMesh.from_group(dist.new_group(backend="cpu:gloo"), "cpu", mesh_dim_names=("dp",))
        model, plain = pair(Tagger(), tokens(0), mesh=mesh)
        assert prefers_all_to_all(model._shardwright.groups.all_ranks.handle)
        check_step(model, plain, tokens(1))

    on_two_ranks(work)
