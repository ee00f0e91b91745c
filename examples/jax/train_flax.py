"""Trains a small Flax transformer with searched shardings. On a CPU it makes eight devices of its own.

python examples/jax/train_flax.py
"""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
import shardwright.jax

WORDS, WIDTH, LAYERS = 64, 128, 2
# So slow a device that even this model is worth splitting. On real ones, name a preset such as "h100".
CLUSTER = {"device": {"flops": 5e10, "bandwidth": 1e12}, "links": {"default": {"bandwidth": 2e9, "latency": 1e-6}}}


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        attention = nn.MultiHeadDotProductAttention(4, use_bias=False, name="attention")
        x += attention(nn.RMSNorm()(x), mask=nn.make_causal_mask(x[..., 0]))
        return x + nn.Dense(WIDTH, name="down")(nn.gelu(nn.Dense(4 * WIDTH, name="up")(nn.RMSNorm()(x)))), None


class Model(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        layers = nn.scan(Layer, variable_axes={"params": 0}, split_rngs={"params": True}, length=LAYERS)
        x, _ = layers(name="layers")(nn.Embed(WORDS, WIDTH)(tokens), None)
        return nn.Dense(WORDS, name="head")(nn.RMSNorm()(x))


model, optimizer = Model(), optax.adamw(3e-3)


def first_state(key: jax.Array, tokens: jax.Array) -> Any:
    params = model.init(key, tokens)["params"]
    return {"params": params, "optimizer": optimizer.init(params)}


def train_step(state: Any, tokens: jax.Array) -> tuple[Any, jax.Array]:
    def loss_of(params: Any) -> Any:
        logits = model.apply({"params": params}, tokens[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    loss, gradients = jax.value_and_grad(loss_of)(state["params"])
    updates, moments = optimizer.update(gradients, state["optimizer"], state["params"])
    return {"params": optax.apply_updates(state["params"], updates), "optimizer": moments}, loss


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 8)
    mesh = jax.make_mesh((2, jax.device_count() // 2), ("dp", "tp"))
    step = shardwright.jax.parallelize(train_step, mesh, CLUSTER, donate_argnums=0)

    key, tokens = jax.random.key(0), (np.arange(17) + 5 * np.arange(4)[:, None]) % WORDS
    plan = step.plan(jax.eval_shape(first_state, key, tokens), tokens)
    print("up:", plan.in_specs[0]["params"]["layers"]["up"]["kernel"], plan.collectives)
    state = plan.init(first_state, key, tokens)  # No device ever holds all of it.
    for number in range(10):
        state, loss = step(state, tokens)
        print(f"step {number}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
