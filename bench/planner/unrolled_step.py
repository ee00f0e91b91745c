"""Plans a Llama's training step in JAX, with its layers unrolled and Adam, under limits below its free peak.

Such a step has its backward pass spelled out, so the solver cannot cut it into blocks.
"""

import argparse
import time
from typing import Any

import jax
import jax.numpy as jnp
import optax
import shardwright.jax
from jax.sharding import AbstractMesh

WIDTH, HIDDEN, HEADS, KV_HEADS, VOCABULARY, ROWS, LENGTH = 4096, 14336, 32, 8, 32000, 8, 1024
SIZE = WIDTH // HEADS
UNLIMITED = 1 << 50


def normalised(x: Any, scale: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale


def rotated(x: Any) -> Any:
    angles = jnp.arange(LENGTH)[:, None, None] * 1e4 ** -jnp.linspace(0, 1, SIZE // 2, endpoint=False)
    first, second = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def layer(x: Any, weights: dict[str, Any]) -> Any:
    h = normalised(x, weights["before"])
    q, k, v = ((h @ weights[name]).reshape(ROWS, LENGTH, -1, SIZE) for name in "qkv")
    x += jax.nn.dot_product_attention(rotated(q), rotated(k), v, is_causal=True).reshape(x.shape) @ weights["o"]
    h = normalised(x, weights["between"])
    return x + (jax.nn.silu(h @ weights["gate"]) * (h @ weights["up"])) @ weights["down"]


def loss(weights: dict[str, Any], tokens: Any) -> Any:
    x = weights["table"][tokens[:, :-1]]
    for each in weights["layers"]:
        x = layer(x, each)
    logits = normalised(x, weights["last"]) @ weights["head"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()


def abstract_weights(layers: int) -> dict[str, Any]:
    def typed(**shapes: tuple[int, ...]) -> dict[str, Any]:
        return {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()}

    square, narrow, wide = (WIDTH, WIDTH), (WIDTH, KV_HEADS * SIZE), (WIDTH, HIDDEN)
    one = typed(q=square, k=narrow, v=narrow, o=square, gate=wide, up=wide, down=wide[::-1])
    one |= typed(before=(WIDTH,), between=(WIDTH,))
    return typed(table=(VOCABULARY, WIDTH), head=(WIDTH, VOCABULARY), last=(WIDTH,)) | {"layers": [one] * layers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.95, 0.85], help="of the free plan's peak")
    options, optimizer = parser.parse_args(), optax.adam(1e-3)

    def step(state: Any, tokens: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(state[0], tokens)
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), value

    weights = abstract_weights(options.layers)
    arguments = (weights, jax.eval_shape(optimizer.init, weights)), jax.ShapeDtypeStruct((ROWS, LENGTH + 1), jnp.int32)

    def planned(memory: int) -> Any:
        mesh, start = AbstractMesh((2, 4), ("dp", "tp")), time.process_time()
        plan = shardwright.jax.parallelize(step, mesh, memory=memory, donate_argnums=0).plan(*arguments)
        gap = plan.seconds / plan.summary["lower_bound_seconds"] - 1
        figures = f"{plan.peak_bytes / 2**30:.1f} GiB, {plan.seconds:.3f} s a step, {gap:.1%} above its bound"
        print(f"{plan.summary['nodes']} nodes: {figures}; traced and planned in {time.process_time() - start:.1f} s")
        return plan

    peak = planned(UNLIMITED).peak_bytes
    for share in options.shares:
        try:
            planned(int(share * peak))
        except shardwright.Refusal as refusal:
            print(str(refusal).partition(":")[0])


if __name__ == "__main__":
    main()
