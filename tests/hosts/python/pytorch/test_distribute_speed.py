"""What makes a step quick must leave its numbers alone."""

import copy
import os
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import transformers
from shardwright.torch._distribute import elementwise
from shardwright.torch._distribute.code import TensorType
from shardwright.torch._distribute.exports import Exports
from shardwright.torch._distribute.function import Function
from shardwright.torch._distribute.tracing import Tracer
from shardwright.torch._distribute.weights import skeleton_of
from side_by_side import Tagger, check_step, check_weights, on_two_ranks, own, pair, tokens
from torch.distributed.tensor import DTensor
from torch.profiler import profile

aten = torch.ops.aten


def run_as_code(function):
    """Checks the results and that the operands stay as they were. Returns the results, and the operators called."""
    operands = [torch.rand(4, 4), torch.rand(4, 4)]
    template = Tracer(torch.device("cpu")).trace(function, [TensorType.of(each) for each in operands])
    code, copies = Function(*template, torch.device("cpu")), copy.deepcopy(operands)
    with profile() as profiler:
        results = code(list(operands), None)
    torch.testing.assert_close([results, operands], [function(*copy.deepcopy(copies)), copies], rtol=0, atol=0)
    return results + operands, [each.name.removeprefix("aten::") for each in profiler.events() if not each.cpu_parent]


def padded(x, start, end):
    return aten.slice_backward(x, [4, 8], 1, start, end, 1)


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (lambda a, b: [a.t().t().view(16).view(2, 8).view(4, 4)[0:4] @ (b * 1.0)], ["mm"]),
        (lambda a, b: [a.t() @ b, b @ a.t()], ["t", "mm", "mm"]),
        (lambda a, b: [aten.slice_backward(a, [4, 4], 0, 0, 4, 1) + b], ["add"]),
        (lambda a, b: [padded(a, 4, 99) + padded(b, 0, 4)], ["cat"]),
        (lambda a, b: [padded(a, 3, 7) + padded(b, 0, 4)], ["slice_backward", "slice_backward", "add_"]),
        (lambda a, b: [b - -(b * (a + b))], ["add", "mul_", "neg_", "sub"]),
        (lambda a, b: [(x := a + b).t() * 2, x * b], ["add", "t", "mul", "mul_"]),
        (lambda a, b: [(x := a + b) * x.t()], ["add", "t", "mul"]),
        (lambda a, b: [(x := a + b).view(16), x * b], ["add", "reshape", "mul"]),
        (lambda a, b: [(x := a + b).unsafe_chunk(1)[0], x * b], ["add", "unsafe_split", "mul"]),
        (lambda a, b: [(a * 1).add_(b)], ["mul", "add_"]),
        (lambda a, b: [a.exp() @ b, a.exp() @ a], ["exp", "mm", "exp", "mm"]),  # As recomputation needs.
    ],
)
def test_code_drops_idle_calls_and_overwrites_only_what_is_dead(function, calls):
    assert run_as_code(function)[1] == calls


def test_a_copy_that_is_a_result_keeps_its_own_memory():
    tensors, _ = run_as_code(lambda a, b: [(a * 1).view(16), b.pow(1)])
    assert len({each.data_ptr() for each in tensors}) == 4


def check_adam_on_shards():
    model, plain = pair(Tagger(), tokens(0), recipe="dp=2,zero=3")
    for options in ({"foreach": False}, {"foreach": True, "amsgrad": True}, {"fused": True}):
        optimizers = [torch.optim.AdamW(each.parameters(), eps=1e-3, **options) for each in (model, plain)]
        for seed in (1, 2):
            model(**own(tokens(seed)))["loss"].backward()
            plain(**tokens(seed))["loss"].backward()
            stale = model(**own(tokens(seed)))["loss"]
            with mock.patch.object(elementwise, "is_local", side_effect=AssertionError):  # No handler is reached.
                for each in optimizers:
                    each.step()
                    each.zero_grad()
        check_weights(model, plain)
        assert all(type(each["exp_avg"]) is DTensor for each in optimizers[0].state.values())
        assert vars(optimizers[0]).keys() == vars(optimizers[1]).keys() and "_init_group" not in vars(optimizers[0])
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            stale.backward()


def check_the_search_must_gain_clearly():
    def cluster(bandwidth):
        return {"device": {"flops": 1e6, "bandwidth": bandwidth}, "links": {"default": {"latency": 1e-7}}}

    # Where memory is slow and the batch small, the optimiser takes much of a step, and it pays to split its state.
    for bandwidth, batch, is_plain in ((1e9, tokens(0), True), (1e3, tokens(0, 2, 2), False)):
        model, plain = pair(Tagger(), batch, cluster=cluster(bandwidth))
        assert all(each.to_local().shape == each.shape for each in model.parameters()) == is_plain
        check_step(model, plain, tokens(1))


def check_models_share_their_meshes():
    first, _ = pair(Tagger(), tokens(0), recipe="tp=2")
    groups = set(dist.distributed_c10d._world.pg_map)
    second, _ = pair(Tagger(), tokens(0), recipe="tp=2")
    assert first.table.weight.device_mesh is second.table.weight.device_mesh
    assert groups == set(dist.distributed_c10d._world.pg_map)
    assert len({each._get_backend(torch.device("cpu")).options._timeout for each in groups}) == 1


def test_only_the_threads_of_our_own_gloo_groups_are_patient():
    def policies():
        return {each: os.sched_getscheduler(int(each)) for each in os.listdir("/proc/self/task")}

    def work():
        before = policies()
        model, _ = pair(Tagger(), tokens(0), recipe="dp=2")
        assert model.plan and os.SCHED_BATCH not in before.values() and os.SCHED_BATCH in policies().values()
        assert all(policies().get(thread, policy) == policy for thread, policy in before.items())

    on_two_ranks(work)


def test_adam_steps_the_shards_and_plain_data_parallelism_is_left_only_for_a_clear_gain():
    on_two_ranks(
        lambda: (check_adam_on_shards(), check_the_search_must_gain_clearly(), check_models_share_their_meshes())
    )


def test_symbolic_sizes_keep_grouped_heads():
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 4, "num_key_value_heads": 2}
    module = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=13, num_hidden_layers=1, **sizes))
    exports = Exports(((), {"input_ids": tokens(0)["ids"]}), torch.device("cpu"), True)
    model = exports.read(skeleton_of(module), {"input_ids": (8, 6)}, frozenset(), 2)
    [attention] = [each for each in model.nodes if "attention" in each.op]
    assert attention.attrs["enable_gqa"] and attention.attrs["is_causal"]
