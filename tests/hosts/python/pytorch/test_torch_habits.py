"""What a training loop does around a parallel module must be right, or be refused on every rank."""

import copy
import gc
import io
import math
import time
import warnings

import pytest
import safetensors.torch
import shardwright.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from language_models import batches, build
from nets import Net, planned
from ranks import EAGER_TO_SPLIT, check_gradients, check_piece, mesh_of, on_ranks
from shardwright import Refusal
from shardwright.torch import parallelize
from shardwright.torch._collectives import Collective
from shardwright.torch._process_groups import ProcessGroups
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

X = torch.arange(48.0).view(8, 6).sin()
PINS = {"x": "[a, _]", "layer.weight": "[a, _]"}


def one_layer(function=lambda net, x: net.layer(x), **parts):
    torch.manual_seed(0)
    return Net(function, **{"layer": nn.Linear(6, 6)} | parts)


def on_model(module, work, mesh="a=4", pins=PINS):
    plan = planned(module, X, mesh, pins=pins)
    on_ranks(lambda: work(parallelize(module, plan, mesh_of(plan))))


def test_a_head_outside_the_loss_gets_no_gradient_unless_some_rank_uses_it():
    class TwoHeads(nn.ModuleDict):
        def forward(self, x):
            return {name: each(x) for name, each in self.items()}

    module = TwoHeads({"layer": nn.Linear(6, 6), "head": nn.Linear(6, 3)})

    def work(model):
        for each in (model, module):
            each(X)["layer"].sum().backward()
        assert model.head.weight.grad is None
        check_gradients(model, module)
        outputs = model(X)
        (outputs["layer"].sum() + (outputs["head"].sum() if dist.get_rank() == 1 else 0)).backward()
        (module(X)["layer"].sum() + module(X)["head"][2:4].sum()).backward()
        check_gradients(model, module)

    on_model(module, work, pins=PINS | {"head": "[a, _]"})


def test_a_weight_may_be_frozen_and_thawed_only_if_the_plan_trains_it():
    module = one_layer(spare=nn.Linear(2, 2))
    module.layer.bias.requires_grad_(False)

    def work(model):
        model.layer.weight.requires_grad_(False)
        model.spare.requires_grad_(True)
        model(X)["loss"].backward()
        assert model.layer.weight.grad is None
        model.layer.weight.requires_grad_(True)
        for each in (model, module):
            each(X)["loss"].backward()
        check_gradients(model, module)
        model.layer.bias.requires_grad_(dist.get_rank() == 2)
        with pytest.raises(Refusal, match=r"layer\.bias was frozen when the plan was made"):
            model(X)

    on_model(module, work)


def test_dropout_follows_the_generator_and_so_survives_checkpoint():
    module = one_layer(lambda net, x: functional.dropout(net.layer(x)))

    def work(model):
        torch.manual_seed(dist.get_rank())
        state, first = torch.get_rng_state(), model(X)
        first["loss"].backward()
        gradient, model.layer.weight.grad = model.layer.weight.grad, None
        assert not torch.equal(model(X)["y"], first["y"])
        torch.set_rng_state(state)
        again = checkpoint(model, X, use_reentrant=False)
        again["loss"].backward()
        assert torch.equal(again["y"], first["y"]) and torch.equal(model.layer.weight.grad, gradient)

    on_model(module, work)


def test_the_ranks_must_pass_parts_of_one_batch():
    def work(model):
        rank = dist.get_rank()
        own = X.chunk(2)[rank // 2]
        with warnings.catch_warnings(action="error"):
            assert torch.equal(model(own)["loss"], model(X)["loss"])
        with pytest.warns(UserWarning, match="identical pieces of x"):
            model(X[:4])
        for cause, given in {
            "ranks 0 and 3 both pass all of x": X.flip(0) if rank == 3 else X,
            "ranks 0 and 1 both pass the same piece of x": own + rank,
            r"the plan is for x .* and it is torch.float32 \[3, 6\]": X[:3] if rank == 1 else X,
        }.items():
            with pytest.raises(Refusal, match=cause):
                model(given)

    on_model(one_layer(), work, "a=2,b=2")


def test_tools_that_take_pieces_for_copies_are_refused(tmp_path):
    def work(model):
        with pytest.raises(Refusal, match="DistributedDataParallel"):
            DistributedDataParallel(model)
        with pytest.raises(Refusal, match=r"torch\.distributed\.checkpoint"):
            get_state_dict(model, torch.optim.SGD(model.parameters()))
        with pytest.raises(dcp.CheckpointException, match=r"torch\.distributed\.checkpoint would take"):
            dcp.save(model.state_dict(), checkpoint_id=tmp_path)
        with pytest.raises(Refusal, match=r"Muon needs all of layer\.weight"):
            torch.optim.Muon([model.layer.weight]).step()
        torch.save(model.state_dict(), file := io.BytesIO())
        file.seek(0)
        model.load_state_dict(own := torch.load(file))
        assert type(own["layer.weight"]) is torch.Tensor and torch.equal(own["layer.weight"], model.layer.weight)

    on_model(one_layer(), work)


def test_ddp_may_join_meshes_but_not_the_ranks_of_one():
    module = one_layer()
    plan = planned(module, X, "a=2", pins=PINS)

    def work():
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "a"))
        model = parallelize(module, plan, mesh["a"])
        wrapper = DistributedDataParallel(model, process_group=mesh.get_group("dp"))
        wrapper(X * (1 + mesh.get_local_rank("dp")))["loss"].backward()
        ((module(X)["loss"] + module(2 * X)["loss"]) / 2).backward()
        check_gradients(model, module)
        with pytest.raises(Refusal, match="DistributedDataParallel"):
            DistributedDataParallel(parallelize(module, plan, mesh["a"]))(X)

    on_ranks(work)


def test_what_the_program_would_not_heed_is_refused():
    def work(model):
        with pytest.raises(Refusal, match="never calls its submodules"):
            model.layer.register_forward_hook(print)
        with pytest.raises(Refusal, match="cannot be pickled"):
            torch.save(model, io.BytesIO())
        model.layer.eval()
        with pytest.raises(Refusal, match=r"the plan is of layer in train\(\) mode"):
            model(X)
        model.train().scale = torch.zeros_like(model.scale)
        assert model(X)["loss"] == 0
        model.layer.bias = nn.Parameter(model.layer.bias * 2)
        with pytest.raises(Refusal, match=r"layer\.bias was replaced"):
            model(X)

    on_model(one_layer(lambda net, x: net.layer(x) * net.scale, scale=nn.Buffer(torch.ones(6))), work)


def test_a_hook_on_a_parameter_sees_its_whole_gradient():
    module = one_layer()
    module.layer.weight.register_hook(lambda gradient: gradient.tril() / gradient.norm())

    def work(model):
        for each in (model, module):
            (each(X)["loss"] + each(X * X)["loss"]).backward()
        check_gradients(model, module)

    on_model(module, work)


def check_an_overflow_on_one_rank_stops_all(model):
    for fused in (False, True):
        scaler, before = torch.amp.GradScaler("cpu", 8.0), model.layer.weight.clone()
        scaler.scale(model(X)["loss"]).backward()
        if dist.get_rank() == 1:
            model.layer.weight.grad[0, 0] = math.inf
        scaler.step(torch.optim.SGD(model.parameters(), fused=fused))
        scaler.update()
        assert scaler.get_scale() == 4 and torch.equal(model.layer.weight, before)
        model.zero_grad()


def test_clipping_by_any_norm_and_a_deep_copy():
    module = one_layer()

    def work(model):
        for order in (1, 3, math.inf):
            for each in (model, module):
                each(X)["loss"].backward()
            wanted = nn.utils.clip_grad_norm_(module.parameters(), 0.1, order)
            torch.testing.assert_close(model.clip_grad_norm_(0.1, order), wanted)
            check_gradients(model, module)
        twin, before = copy.deepcopy(model), model(X)["loss"]
        with pytest.warns(UserWarning, match=r"sees only this rank's piece of layer\.") as caught:
            nn.utils.clip_grad_norm_(twin.parameters(), 0.1)
        assert caught[0].filename == __file__
        check_an_overflow_on_one_rank_stops_all(model)
        with torch.no_grad():
            for weight in twin.parameters():
                weight.mul_(2)
        torch.testing.assert_close((twin(X)["loss"], model(X)["loss"]), (2 * before, before))

    on_model(module, work)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.int16])
def test_a_weight_of_a_dtype_that_backends_lack_is_moved_and_saved(dtype, tmp_path):
    module = one_layer(lambda net, x: net.layer(x) @ net.base.float(), base=nn.Buffer((X[:6] * 9).to(dtype)))

    def work(model):
        check_piece(model, "y", model(X)["y"], module(X)["y"])
        assert torch.equal(model.whole("base", model.base).float(), module.base.float())
        total = Collective("AllReduce", model._groups.all_ranks)(torch.ones(2).to(dtype))
        assert total.dtype == dtype and total.tolist() == [4, 4]
        model.save(tmp_path / "saved")
        assert torch.equal(saved_tensors(tmp_path / "saved")["base"].float(), module.base.float())

    on_model(module, work, pins=PINS | {"base": "[_, a]", "to": "[_, _]"})


def saved_tensors(folder):
    return {k: v for each in folder.glob("*.safetensors") for k, v in safetensors.torch.load_file(each).items()}


def test_a_checkpoint_has_the_state_dicts_keys_or_is_refused(tmp_path):
    module = one_layer(layer=checkpoint_wrapper(nn.Linear(6, 6)))
    assert "layer.weight" in module.state_dict().keys() - dict(module.named_parameters()).keys()
    plan = planned(module, X, pins={"layer.*.weight": "[a, _]"})

    def transposed(_, state, *__):
        state["layer.weight"] = state["layer.weight"].T

    def work():
        model = parallelize(module, plan, mesh_of(plan))
        model.save(tmp_path / "saved")
        torch.testing.assert_close(saved_tensors(tmp_path / "saved"), dict(module.state_dict()))
        again = parallelize(copy.deepcopy(module).to("meta"), plan, mesh_of(plan), weights=tmp_path / "saved")
        assert torch.equal(again(X)["y"], model(X)["y"])
        module.register_state_dict_post_hook(transposed)
        with pytest.raises(Refusal, match="not one that rewrites it"):
            parallelize(module, plan, mesh_of(plan)).save(tmp_path / "other")

    on_ranks(work)


def test_a_llama_on_the_meta_device_is_initialised_and_saved_with_its_dtype(tmp_path):
    with torch.device("meta"):
        module = transformers.LlamaForCausalLM(build("llama").config).bfloat16()
    pins = {"*.up_proj.weight": "[a, _]"}
    plan = shardwright.torch.plan(module, batches(1)[0], "a=4", train=True, pins=pins, cluster=EAGER_TO_SPLIT)

    def work():
        model = parallelize(module, plan, mesh_of(plan))
        for name, local in model.named_parameters():
            whole = model.whole(name, local)
            assert whole.eq(1).all() if whole.ndim == 1 else 0.017 < whole.std() < 0.023, name
        assert model(**batches(1)[0]).loss.item() == pytest.approx(math.log(64), abs=0.1)
        model.save(tmp_path / "saved")

    on_ranks(work)
    config = transformers.AutoConfig.from_pretrained(tmp_path / "saved")
    assert (config.dtype, config.architectures) == (torch.bfloat16, ["LlamaForCausalLM"])
    assert all(each.is_meta for each in module.parameters())


def test_a_meta_tensor_is_initialised_only_as_its_layer_would_do_it():
    with torch.device("meta"):
        attention = one_layer(lambda net, x: net.layer(x, x, x)[0], layer=nn.MultiheadAttention(6, 2))
        bare, changed = one_layer(w=torch.ones(6)), one_layer()
        nn.init.zeros_(changed.layer.weight)
    plans = [planned(each, X) for each in (attention, bare, changed)]

    def work():
        model = parallelize(attention, plans[0], mesh := mesh_of(plans[0]))
        assert not model.layer.out_proj.bias.any()  # The parent's initialiser comes after the layer's own.
        assert 0.2 < model.whole("layer.in_proj_weight", model.layer.in_proj_weight).std() < 0.4
        with pytest.raises(Refusal, match="w is on the meta device, and no reset_parameters"):
            parallelize(bare, plans[1], mesh)
        with pytest.raises(Refusal, match=r"layer\.weight is on the meta device, and was changed outside"):
            parallelize(changed, plans[2], mesh)

    on_ranks(work)


def test_new_groups_keep_the_timeout_and_are_reused_or_freed_and_a_slow_file_does_not_time_out():
    module = one_layer()
    plan = planned(module, X, pins={"x": "[a/2, _]", "layer.weight": "[a/2, _]"})

    def timeouts():
        return [each._get_backend(torch.device("cpu")).options._timeout for each in dist.distributed_c10d._world.pg_map]

    def work():
        mesh, (patience,) = DeviceMesh.from_group(dist.group.WORLD, "cpu", mesh_dim_names=("a",)), timeouts()
        parallelize(module, plan, mesh)
        made = timeouts()
        assert len(made) > 1 and set(made) == {patience}
        groups = parallelize(module, plan, mesh)._groups
        assert timeouts() == made

        kept, groups = groups if dist.get_rank() == 0 else None, None
        gc.collect()
        groups = ProcessGroups(mesh, [])
        assert dist.get_rank() > 0 or timeouts() == made  # While one rank still has a model that needs them.
        del kept
        gc.collect()
        ProcessGroups(mesh, [])
        assert timeouts() == [patience] * 2 != made  # The job's own group, and ours of all ranks.
        check_piece(model := parallelize(module, plan, mesh), "y", model(X)["y"], module(X)["y"])

        dist.barrier()
        dist.distributed_c10d._set_pg_timeout(patience / 60, groups.all_ranks.handle)
        with groups.raising_on_all_ranks():
            time.sleep(patience.seconds / 40 if dist.get_rank() == 0 else 0)
        dist.distributed_c10d._set_pg_timeout(patience, groups.all_ranks.handle)

    on_ranks(work)
