"""The kernels that communicate inside, on ranks and without a plan, against plain formulas in one process."""

import itertools
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from ranks import RANKS, on_ranks
from shardwright.torch._experts import products
from shardwright.torch._experts.gates import gate_of
from shardwright.torch._experts.operator import routed_experts
from shardwright.torch._ring import blocks
from shardwright.torch._ring.attention import ring_attention
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional

MEMBERS = [2, 0, 3, 1]  # A ring need not follow the order of its process group.
EXPERTS, WIDTH, HIDDEN = 8, 8, 12


def check_pieces(name, call, whole_call, tensors, pieces, tolerance=1e-5):
    """`pieces` takes this rank's from the result and from each tensor."""
    wholes = [each.clone().requires_grad_() for each in tensors]
    own = [piece(each).clone().requires_grad_() for piece, each in zip(pieces[1:], tensors, strict=True)]
    got, wanted = call(*own), whole_call(*wholes)
    seed = torch.randn_like(wanted)
    found = [got, *torch.autograd.grad(got, own, pieces[0](seed))]
    expected = [wanted, *torch.autograd.grad(wanted, wholes, seed)]
    for at, (piece, a, b) in enumerate(zip(pieces, found, expected, strict=True)):
        assert a.shape == piece(b).shape and ((a - piece(b)).abs() <= tolerance * b.abs().max()).all(), (name, at)


def check_ring(causal, count, length, heads=(4, 2), widths=(8, 8), batch=(2,), dtype=torch.float32):
    def piece(x):
        return x.unflatten(-2, (count, RANKS, -1))[..., MEMBERS[dist.get_rank()], :, :].flatten(-3, -2)

    shapes = (heads[0], widths[0]), (heads[1], widths[0]), (heads[1], widths[1])
    tensors = [torch.randn(*batch, each, length, width, dtype=dtype) for each, width in shapes]
    options = {"is_causal": causal, "enable_gqa": True, "scale": None if causal else 0.7}
    place = {"peers": dist.group.WORLD.group_name, "members": MEMBERS, "blocks": count}
    check_pieces(
        f"{causal=}, {count=}, {length=}, {heads=}, {widths=}",
        lambda *given: ring_attention(*given, **options, **place),
        lambda *given: functional.scaled_dot_product_attention(*given, **options),
        tensors,
        [piece] * 4,
        0.04 if dtype == torch.bfloat16 else 1e-5,
    )


def dense_experts(choices, x, scores, up, down, up_bias, down_bias):
    gate, linear = (torch.einsum("tn,ehn->teh", x, up) + up_bias).chunk(2, -1)
    results = torch.einsum("teh,enh->ten", functional.silu(gate) * linear, down) + down_bias
    return torch.einsum("tk,tke,ten->tn", scores, (choices[..., None] == torch.arange(EXPERTS)).to(x.dtype), results)


def check_dispatch(name, choices, counts, held):
    rank, shapes = dist.get_rank(), [(2 * HIDDEN, WIDTH), (WIDTH, HIDDEN), (2 * HIDDEN,), (WIDTH,)]
    tensors = [torch.randn(len(choices), WIDTH), torch.rand(choices.shape), *(torch.randn(EXPERTS, *s) for s in shapes)]
    numbers, place = torch.tensor(held[rank], dtype=torch.int64), {"peers": dist.group.WORLD.group_name}

    def tokens(x):
        return x.split(counts)[rank]

    check_pieces(
        name,
        lambda x, scores, *rest: routed_experts(x, tokens(choices), scores, numbers, *rest, experts=EXPERTS, **place)[
            0
        ],
        lambda *given: dense_experts(choices, *given),
        tensors,
        [tokens] * 3 + [lambda x: x[numbers]] * 4,
    )


def test_rings_and_dispatches_equal_one_process():
    def work():
        torch.manual_seed(0)
        torch.use_deterministic_algorithms(True)  # Fills fresh memory with NaN.
        for causal, count in itertools.product((True, False), (1, 2, 6)):
            check_ring(causal, count, 24)
        check_ring(True, 1, 4)
        check_ring(True, 6, 24, heads=(1, 1), widths=(12, 8), batch=())
        check_ring(True, 3, 24, heads=(3, 1), widths=(4, 6), batch=(2, 2), dtype=torch.float64)
        check_ring(True, 64, 256, dtype=torch.bfloat16)

        in_order, shuffled = [[0, 1], [2, 3], [4, 5], [6, 7]], [[7, 0, 3], [5], [6, 1], [2, 4]]
        routings = {
            "even": torch.rand(40, EXPERTS).topk(3).indices,
            "all to one": torch.full((40, 1), 5),
            "some to none": torch.randint(-1, EXPERTS + 1, (40, 2)),
        }
        for name, choices in routings.items():
            check_dispatch(name, choices, [10] * 4, in_order)
            check_dispatch(name, choices, [25, 0, 14, 1], shuffled)
        with mock.patch.object(products, "has_grouped_kernel", return_value=True):  # As on a recent GPU.
            check_dispatch("grouped", routings["even"], [10] * 4, in_order)

    on_ranks(work)


@pytest.mark.parametrize(("dtype", "forward"), [("bfloat16", "flash_forward"), ("float32", "efficient_forward")])
def test_the_calls_of_cuda_kernels_fit_their_signatures(dtype, forward):
    with FakeTensorMode(), mock.patch.object(torch.cuda, "get_device_capability", return_value=(9, 0)):
        shapes = (4, 9, 12), (2, 9, 12), (2, 9, 8)
        q, k, v = (torch.empty(2, *each, dtype=getattr(torch, dtype), device="meta") for each in shapes)
        kernel = blocks.kernel_for(torch.empty(q.shape, dtype=q.dtype, device="cuda"), v)
        out, lse = kernel.attend(q, k, v, True, 0.5)
        found = kernel.gradients([out, q, k, v, out], lse, True, 0.5)
    assert kernel.forward.__name__ == forward
    assert [each.shape for each in (out, lse, *found)] == [(2, 4, 9, 8), (2, 4, 9), q.shape, k.shape, v.shape]


def test_only_a_gate_that_keeps_hidden_units_apart_is_recognised():
    slope, x = torch.ones(3), torch.randn(5, 6)
    known = [
        lambda x: functional.gelu(x[:, :3].double(), approximate="tanh").float() * x[:, 3:],
        lambda x: x[..., 1::2].clamp(max=0.5) * (1 - x[..., ::2]),
    ]
    unknown = [
        lambda x: x[:, :3].softmax(1) * x[:, 3:],
        lambda x: x[:, :3] * slope,
        lambda x: x[:, :3] * x[:, ::2],
        lambda x: x[:, :3] * x[:, 3:4],
        lambda x: functional.dropout(x[:, :3]) * x[:, 3:],
    ]
    for each in known:
        assert torch.equal(gate_of(each, 2, 6, torch.float32)(x), each(x))
    assert not any(gate_of(each, 2, 6, torch.float32) for each in unknown)
