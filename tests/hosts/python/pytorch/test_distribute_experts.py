"""Mixtures of experts and split sequences under `distribute`, against one process."""

from unittest import mock

import pytest
import torch
import torch.distributed as dist
import transformers
from ranks import on_ranks
from shardwright.torch._reader import read_model
from side_by_side import check_close, check_step, on_two_ranks, own, pair
from torch import nn

EXPERTS = "shardwright.experts.default"
SIZES = {"vocab_size": 48, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "use_cache": False}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LATENT = {"q_lora_rank": 16, "kv_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 8}
GROUPS = {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "num_experts_per_tok": 3, "first_k_dense_replace": 0}
FAMILIES = {
    "deepseek_v3": LATENT | GROUPS | {"moe_intermediate_size": 16, "num_key_value_heads": 4},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 8, "swiglu_limit": 0.5},
    "mixtral": {"num_local_experts": 4},
    "llama": {},
}


def decoder(family, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES | HEADS | FAMILIES[family] | settings)
    module = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for weight in module.parameters():  # Biases of 0 and scales of 1 would hide mistakes.
            weight.add_(torch.randn_like(weight), alpha=0.1)
    return module.train()


def text(seed, rows=4, length=8, padded=False):
    ids = torch.randint(3, 48, (rows, length), generator=torch.Generator().manual_seed(seed))
    is_token = torch.arange(length) < length - torch.arange(rows)[:, None] % length
    batch = {"input_ids": ids, "labels": ids.masked_fill(~is_token, -100)}
    return batch | ({"attention_mask": is_token.long()} if padded else {})


@pytest.fixture(scope="module", autouse=True)
def warm_process():
    """What the first export imports, the forked ranks then have."""
    modules = [decoder(family) for family in FAMILIES]
    read_model(modules[-1], (), text(0), True)


def pairings(model):
    programs = model.plan.step_parts(dist.get_rank())["programs"]
    return {each["paired"]["by"] for program in programs for each in program["instructions"] if "paired" in each}


def test_deepseek_trains_with_its_experts_and_its_sequence_split():
    """It has shared experts, routes by groups, and its values are narrower than its keys."""

    def work():
        module = decoder("deepseek_v3", num_attention_heads=1, num_key_value_heads=1)
        model, plain = pair(module, text(0), recipe="cp=2,ep=2,zero=1,microbatch=2,recompute=full")
        assert pairings(model) == {"dispatch", "ring"}
        check_step(model, plain, text(1))

    on_two_ranks(work)


def test_gpt_oss_trains_with_its_experts_and_their_width_split():
    """Its limit is low enough for the gate to be clamped."""

    def work():
        batch = text(1, padded=True)
        model, plain = pair(decoder("gpt_oss"), batch, recipe="dp=2,tp=2,ep=2,zero=0")
        assert pairings(model) == {"dispatch"}
        assert model.model.layers[0].mlp.experts.down_proj.to_local().shape == (2, 16, 32)
        check_step(model, plain, batch)

    on_ranks(work)


def test_a_ring_serves_more_ranks_than_heads():
    def work():
        module = decoder("llama", num_attention_heads=2, num_key_value_heads=1)
        count = {"num_items_in_batch": torch.tensor(50)}  # As Trainer passes it, into `**kwargs`.
        model, plain = pair(module, text(0, length=256) | count, recipe="cp=4", pad={"input_ids": 0, "labels": -100})
        assert pairings(model) == {"ring"}
        check_step(model, plain, text(1, length=256) | count)
        with mock.patch.object(torch.export, "export", side_effect=AssertionError):
            check_step(model, plain, text(2, length=13) | count)  # It is padded until the ranks divide it.

    on_ranks(work)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = decoder("mixtral").model.layers[0].mlp
        self.block.experts.down_proj.requires_grad_(False)

    def forward(self, x):
        return {"loss": self.block(x).square().mean()}


def test_compiled_experts_take_any_routing_without_compiling_again():
    def work():
        batches = [{"x": torch.randn(4, 5, 32, generator=torch.Generator().manual_seed(seed))} for seed in range(3)]
        model, plain = pair(Mixture(), batches[0], recipe="dp=2,ep=2")
        model.compile(backend="aot_eager")
        check_step(model, plain, batches[0])
        with torch.compiler.set_stance("fail_on_recompile"):
            for batch in batches[1:]:
                check_step(model, plain, batch)
        with torch.no_grad():
            check_close("the loss", model.eval()(**own(batch))["loss"], plain.eval()(**batch)["loss"])

    on_two_ranks(work)


def ops_of(module, batch, **options):
    return [each.op for each in read_model(module, (), batch, True, **options).nodes]


def test_experts_are_one_node_however_the_model_is_traced():
    with torch.device("meta"):
        deep = decoder("mixtral", num_hidden_layers=8).bfloat16()
    assert ops_of(deep, text(0), device="cuda").count(EXPERTS) == 8
    module = decoder("gpt_oss", experts_implementation="eager")
    with torch.autocast("cpu"):
        assert ops_of(module, text(0)).count(EXPERTS) == 1


def test_a_gate_that_mixes_hidden_units_is_traced_as_it_is():
    module = decoder("mixtral")
    module.model.layers[0].mlp.experts.act_fn = nn.Softmax(-1)
    assert EXPERTS not in ops_of(module, text(0))
