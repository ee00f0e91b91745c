"""Plans a Llama's training step in JAX, with its layers unrolled and Adam, under limits below its free peak.

Such a step has its backward pass spelled out, so the solver cannot cut it into blocks.
"""

import argparse
import time
from typing import Any

import jax
import jax.numpy as jnp
import shardwright.jax
from jax.sharding import AbstractMesh
from jax_models import Llama, abstract_state, training_step

ROWS, LENGTH = 8, 1024
UNLIMITED = 1 << 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.95, 0.85], help="of the free plan's peak")
    options = parser.parse_args()
    llama = Llama(options.layers, width=4096, hidden=14336, heads=32, kv_heads=8, vocabulary=32000)
    step = training_step(llama.loss)
    arguments = abstract_state(llama.weights()), jax.ShapeDtypeStruct((ROWS, LENGTH + 1), jnp.int32)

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
