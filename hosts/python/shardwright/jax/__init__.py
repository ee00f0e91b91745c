"""Searched shardings for any function that `jax.jit` takes. docs/jax.md is the manual.

>>> step = shardwright.jax.parallelize(train_step, mesh)
>>> state, loss = step(state, batch)
"""

from shardwright.jax._plan import Plan
from shardwright.jax._step import Step, parallelize

__all__ = ["Plan", "Step", "parallelize"]
