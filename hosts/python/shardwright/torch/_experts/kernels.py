"""A rank's experts, forward and backward, as two operators that hold all that is ragged.

The rows that reach a rank are counted at run time. Only the backward operator reads the results that have that length.

The forward pass sends rows by two all-to-alls. The backward pass makes the same two, and two small ones for the
router's weights. The estimates count `top_k` rows a token, each saved with its first product's result.
"""

from typing import Any

import torch
from torch import Tensor

from shardwright.torch._experts.gates import Gate
from shardwright.torch._experts.products import Runs
from shardwright.torch._experts.routes import Routes, census
from shardwright.torch._peers import Peers

SETTINGS = "int experts, str gate, int parts, bool interleaved, bool transposed, str peers"
WEIGHTS = "Tensor up, Tensor down, Tensor? up_bias, Tensor? down_bias"
FORWARD = (
    f"(Tensor x, Tensor choices, Tensor scores, Tensor numbers, {WEIGHTS}, {SETTINGS})"
    " -> (Tensor y, Tensor table, Tensor rows, Tensor projected)"
)
BACKWARD = (
    "(Tensor dy, Tensor choices, Tensor scores, Tensor table, Tensor rows, Tensor projected,"
    f" {WEIGHTS}, bool[] wanted, {SETTINGS}) -> Tensor[]"
)
DIFFERENTIABLE = (0, 2, 4, 5, 6, 7)  # Of the forward operator's inputs: x, the scores and the weights.


class Layer:
    """Matrices are held as the products take them, with inputs along their rows."""

    def __init__(self, up: Tensor, down: Tensor, up_bias: Tensor | None, down_bias: Tensor | None, *rest: Any) -> None:
        self.experts, calls, parts, interleaved, self._transposed, name = rest
        self.gate, self.peers = Gate(calls, parts, interleaved), Peers(name)
        self.up, self.down = (up, down) if self._transposed else (up.mT, down.mT)
        self.up_bias, self.down_bias = up_bias, down_bias

    def matrix_gradient(self, runs: Runs, inputs: Tensor, gradients: Tensor) -> Tensor:
        return runs.outer(inputs, gradients) if self._transposed else runs.outer(gradients, inputs)


def forward(x: Tensor, choices: Tensor, scores: Tensor, numbers: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    layer = Layer(*rest)
    table = census(choices, numbers, layer.experts, layer.peers)
    routes = Routes(choices, table, layer.peers)
    runs, rows = Runs(routes.counts), routes.send_tokens(x)()
    projected = runs.product(rows, layer.up, layer.up_bias)
    results = routes.send_back(runs.product(layer.gate(projected), layer.down, layer.down_bias))()
    for each in (rows, projected):  # Or a compiled backward pass would be compiled again for each length.
        torch._dynamo.maybe_mark_dynamic(each, 0)
    return routes.summed(results, scores), table, rows, projected


def fake_forward(x: Tensor, choices: Tensor, scores: Tensor, numbers: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """A compiler is told that the length is unknown. Our own tracer has no symbols, and never reads it."""
    layer, context = Layer(*rest), torch.library.get_ctx()
    has_symbols = context._shape_env is not None and context._shape_env.allow_dynamic_output_shape_ops
    length = context.new_dynamic_size() if has_symbols and not torch.compiler.is_exporting() else choices.numel()
    table = torch.empty(layer.peers.size, 2, layer.experts, dtype=torch.int64, device="cpu")
    return x.new_empty(x.shape), table, x.new_empty(length, x.shape[1]), x.new_empty(length, layer.up.shape[2])


def dots(a: Tensor, b: Tensor) -> Tensor:
    wide = torch.promote_types(a.dtype, torch.float32)
    return (a.to(wide) * b).sum(1, keepdim=True)


def backward(dy: Tensor, choices: Tensor, scores: Tensor, table: Tensor, *rest: Any) -> list[Tensor]:
    """The gradients that are `wanted`. The scores' are taken on the experts' side, so no result needs to be saved."""
    rows, projected, up, down, up_bias, down_bias, wanted, *settings = rest
    layer = Layer(up, down, up_bias, down_bias, *settings)
    wants_x, wants_scores, wants_up, wants_down, wants_up_bias, wants_down_bias = wanted
    routes = Routes(choices, table, layer.peers)
    runs, arrivals = Runs(routes.counts), [routes.send_tokens(dy), routes.send_scores(scores)]
    hidden, through_gate = layer.gate.with_derivative(projected)
    d_results, weights = (each() for each in arrivals)
    d_hidden = runs.product(d_results, layer.down.mT)
    if wants_scores:
        d_weights = dots(d_hidden, hidden)
        if down_bias is not None:
            d_weights += dots(d_results, runs.repeated(down_bias))
        d_scores = routes.send_back(d_weights.to(scores.dtype))
    d_projected = through_gate(d_hidden.mul_(weights))
    if wants_x:  # It travels while the weights' gradients are computed.
        d_rows = routes.send_back(runs.product(d_projected, layer.up.mT))
    d_results.mul_(weights)
    of_weights = [
        *([layer.matrix_gradient(runs, rows, d_projected)] if wants_up else []),
        *([layer.matrix_gradient(runs, hidden, d_results)] if wants_down else []),
        *([runs.sums(d_projected)] if wants_up_bias else []),
        *([runs.sums(d_results)] if wants_down_bias else []),
    ]
    return [
        *([routes.summed(d_rows())] if wants_x else []),
        *([routes.by_choice(d_scores()).contiguous()] if wants_scores else []),
        *of_weights,
    ]


def fake_backward(dy: Tensor, choices: Tensor, scores: Tensor, table: Tensor, *rest: Any) -> list[Tensor]:
    _, _, *weights, wanted = rest[:7]
    pairs = zip((dy, scores, *weights), wanted, strict=True)
    return [each.new_empty(each.shape) for each, is_wanted in pairs if is_wanted]


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    _, choices, scores, _, *weights = inputs[:8]
    ctx.settings = inputs[8:]
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(choices, scores, *output[1:], *weights)


def differentiate(ctx: Any, dy: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    gradients: list[Tensor | None] = [None] * (8 + len(ctx.settings))
    if dy is not None:
        wanted = [ctx.needs_input_grad[at] for at in DIFFERENTIABLE]
        found = iter(experts_backward(dy, *ctx.saved_tensors, wanted, *ctx.settings))
        for at, is_wanted in zip(DIFFERENTIABLE, wanted, strict=True):
            gradients[at] = next(found) if is_wanted else None
    return tuple(gradients)


experts_forward = torch.library.custom_op("shardwright::experts_forward", forward, mutates_args=(), schema=FORWARD)
experts_backward = torch.library.custom_op("shardwright::experts_backward", backward, mutates_args=(), schema=BACKWARD)
experts_forward.register_fake(fake_forward)
experts_backward.register_fake(fake_backward)
experts_forward.register_autograd(differentiate, setup_context=save)
