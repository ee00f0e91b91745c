"""A small Llama's step on two ranks, through `distribute` and through DDP, FSDP2 and DTensor's tensor parallelism.

Each peer meets the recipe that says the same, with the same optimiser, and the two must give the same losses.
"""

import statistics
from typing import Any

from racing import RANKS, Race, distributed, llama_and_batch, main, own_rows, usual_step
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, ParallelStyle, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

LAYERS, ROWS = 2, 4
RECIPES = {
    "ddp": f"dp={RANKS},zero=0,microbatch={ROWS // RANKS}",
    "fsdp2": f"dp={RANKS},zero=3,microbatch={ROWS // RANKS}",
    "dtensor-tp": f"tp={RANKS},microbatch={ROWS}",
}


def split_by(peer: str, llama: Any, ids: Tensor) -> tuple[Any, Tensor]:
    """The model as that peer's manual has it, and the rows that this rank passes to it."""
    if peer == "ddp":
        return DistributedDataParallel(llama, broadcast_buffers=False), own_rows(ids)
    mesh = init_device_mesh("cpu", (RANKS,))
    if peer == "fsdp2":
        for layer in llama.model.layers:
            fully_shard(layer, mesh=mesh)
        return fully_shard(llama, mesh=mesh), own_rows(ids)
    styles: dict[str, ParallelStyle] = {
        name: RowwiseParallel() if name.endswith((".o_proj", ".down_proj")) else ColwiseParallel()
        for name, _ in llama.named_modules()
        if name.endswith("_proj")
    }
    return parallelize_module(llama, mesh, styles), ids


def race(peer: str) -> Race:
    llama, ids = llama_and_batch(LAYERS, ROWS)
    ours = usual_step(distributed(llama, ids, f"{RECIPES[peer]},recompute=none"), own_rows(ids))
    theirs = usual_step(*split_by(peer, *llama_and_batch(LAYERS, ROWS)))
    return Race(ours, theirs, peer, whole_loss=statistics.fmean)


if __name__ == "__main__":
    main(__doc__, race, RECIPES, rounds=41)
