"""Small models in plain JAX, and a training step of any. Their layers are unrolled."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

Weights = dict[str, Any]
Loss = Callable[..., Any]  # From the weights and the batch's arrays.

ADAM = optax.adam(1e-3)


def training_step(loss: Loss) -> Callable[..., Any]:
    """Its state is the weights and Adam's moments."""

    def step(state: Any, *batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(state[0], *batch)
        updates, moments = ADAM.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), value

    return step


def abstract_state(weights: Weights) -> Any:
    return weights, jax.eval_shape(ADAM.init, weights)


def typed(**shapes: tuple[int, ...]) -> Weights:
    return {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()}


def cross_entropy(logits: Any, labels: Any) -> Any:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def normalised(x: Any, scale: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale


def rotated(x: Any) -> Any:
    _, length, _, size = x.shape
    angles = jnp.arange(length)[:, None, None] * 1e4 ** -jnp.linspace(0, 1, size // 2, endpoint=False)
    first, second = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


@dataclass(frozen=True)
class Llama:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    recomputes: bool = False

    def weights(self) -> Weights:
        width, words = self.width, self.vocabulary
        square, narrow, wide = (width, width), (width, width // self.heads * self.kv_heads), (width, self.hidden)
        one = typed(q=square, k=narrow, v=narrow, o=square, gate=wide, up=wide, down=wide[::-1])
        one |= typed(before=(width,), between=(width,))
        return typed(table=(words, width), head=(width, words), last=(width,)) | {"layers": [one] * self.layers}

    def layer(self, x: Any, weights: Weights) -> Any:
        h = normalised(x, weights["before"])
        q, k, v = ((h @ weights[name]).reshape(*x.shape[:2], -1, self.width // self.heads) for name in "qkv")
        x += jax.nn.dot_product_attention(rotated(q), rotated(k), v, is_causal=True).reshape(x.shape) @ weights["o"]
        h = normalised(x, weights["between"])
        return x + (jax.nn.silu(h @ weights["gate"]) * (h @ weights["up"])) @ weights["down"]

    def loss(self, weights: Weights, tokens: Any) -> Any:
        x = weights["table"][tokens[:, :-1]]
        for each in weights["layers"]:
            x = (jax.checkpoint(self.layer) if self.recomputes else self.layer)(x, each)
        return cross_entropy(normalised(x, weights["last"]) @ weights["head"], tokens[:, 1:])


@dataclass(frozen=True)
class Classifier:
    """Of images with their channels last. Each convolution halves their sides."""

    channels: tuple[int, ...]
    classes: int

    def weights(self) -> Weights:
        filters = [typed(filter=(3, 3, *pair)) for pair in itertools.pairwise(self.channels)]
        return {"layers": filters} | typed(classes=(self.channels[-1], self.classes))

    def loss(self, weights: Weights, x: Any, labels: Any) -> Any:
        for each in weights["layers"]:
            x = jax.lax.conv_general_dilated(x, each["filter"], (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            x = jax.nn.relu(x)
        return cross_entropy(x.mean((1, 2)) @ weights["classes"], labels)


@dataclass(frozen=True)
class Mixture:
    """One layer of experts, each of which picks as many tokens of every row. One-hot products move the tokens."""

    experts: int
    width: int
    hidden: int

    def weights(self) -> Weights:
        count, width, hidden = self.experts, self.width, self.hidden
        return typed(router=(width, count), widen=(count, width, hidden), narrow=(count, hidden, width))

    def loss(self, weights: Weights, x: Any, wanted: Any) -> Any:
        length = x.shape[1]
        scores, picked = jax.lax.top_k(jax.nn.softmax(x @ weights["router"]).mT, 2 * length // self.experts)
        seats = jax.nn.one_hot(picked, length)  # By row, expert, seat and token.
        taken = jnp.einsum("rest,rtw->ersw", seats, x)
        results = jax.nn.gelu(jnp.einsum("ersw,ewh->ersh", taken, weights["widen"]))
        results = jnp.einsum("ersh,ehw->ersw", results, weights["narrow"])
        return optax.squared_error(jnp.einsum("rest,ersw->rtw", seats * scores[..., None], results), wanted).mean()
