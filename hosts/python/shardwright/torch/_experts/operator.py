"""`shardwright::experts`, the one node that the planner sees. Its rule is in rules/products.yaml."""

import torch
from torch import Tensor

from shardwright.torch._experts.gates import SWIGLU
from shardwright.torch._experts.kernels import experts_forward

SCHEMA = (
    "(Tensor x, Tensor choices, Tensor scores, Tensor numbers, Tensor up, Tensor down, Tensor? up_bias=None,"
    " Tensor? down_bias=None, *, int experts, str? gate=None, int parts=2, bool interleaved=False,"
    " bool transposed=False) -> (Tensor y, Tensor rows, Tensor projected)"
)


def routed_experts(
    x: Tensor,
    choices: Tensor,
    scores: Tensor,
    numbers: Tensor,
    up: Tensor,
    down: Tensor,
    up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    *,
    experts: int,
    gate: str | None = None,
    parts: int = 2,
    interleaved: bool = False,
    transposed: bool = False,
    peers: str = "",
) -> tuple[Tensor, Tensor, Tensor]:
    """For each token, the sum of its chosen experts' results, weighed by `scores`.

    `numbers` says which of all the `experts` the weights are of. A choice that neither this rank nor one of its `peers`
    holds adds nothing. The other two results are zeros that take no memory: they show the planner how much the
    backward pass keeps when the routing is even.
    """
    settings = experts, gate or SWIGLU, parts, interleaved, transposed, peers
    y = experts_forward(x, choices, scores, numbers, up, down, up_bias, down_bias, *settings)[0]
    rows, projected = (
        x.new_zeros(()).expand(*choices.shape, width) for width in (x.shape[1], up.shape[2 if transposed else 1])
    )
    return y, rows, projected


torch.library.define("shardwright::experts", SCHEMA)
torch.library.impl("shardwright::experts", "CompositeImplicitAutograd", routed_experts)
EXPERTS = torch.ops.shardwright.experts.default
