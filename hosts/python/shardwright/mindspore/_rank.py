"""What msrun starts: `python -m shardwright.mindspore._rank FOLDER FIRST_RANK PROGRAM...`, one program a worker.

Worker N reads FOLDER/inN.npz, and writes either FOLDER/outN.npz or FOLDER/errorN.
"""

import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path

import mindspore
import numpy as np
from mindspore import communication

from shardwright._arrays import Array, Arrays, write_arrays
from shardwright.mindspore._collectives import Collective
from shardwright.mindspore._program import Program


def gathered(message: bytes) -> list[bytes]:
    """Every worker's, by the CPU's AllGather, which takes float32 tensors of one length."""

    def of_one_length(own: bytes) -> list[bytes]:
        joined = mindspore.ops.AllGather()(mindspore.Tensor(np.frombuffer(own, np.float32).copy())).asnumpy()
        return [row.tobytes() for row in joined.reshape(-1, len(own) // 4)]

    lengths = [int.from_bytes(each) for each in of_one_length(len(message).to_bytes(8))]
    padded = of_one_length(message.ljust(max(lengths) + -max(lengths) % 4))
    return [each[:length] for each, length in zip(padded, lengths, strict=True)]


def emulated(collective: Collective, operand: Array, rank: int, world: Sequence[int]) -> Array:
    """All ranks are at the same collective, each with its own group. All get what any sends, and take their part."""
    pieces = collective.pieces(operand)
    is_shared = all(piece is operand for piece in pieces)
    message = io.BytesIO()
    np.savez(message, *([operand] if is_shared else pieces))
    messages = dict(zip(world, gathered(message.getvalue()), strict=True))
    own = f"arr_{0 if is_shared else collective.ranks.index(rank)}"
    return collective.joined([np.load(io.BytesIO(messages[member]))[own] for member in collective.ranks])


def outputs_of(program: Program, inputs: Arrays, rank: int, world: Sequence[int]) -> Arrays:
    steps = program.run(inputs, lambda collective: collective.runs_on_cpu(world))
    try:
        collective, operand = next(steps)
        while True:
            collective, operand = steps.send(emulated(collective, operand, rank, world))
    except StopIteration as done:
        return dict(done.value)


def main(folder: Path, first_rank: int, programs: Sequence[str]) -> None:
    gc.freeze()  # Each compilation collects garbage, and half its time went on what the imports had made.
    mindspore.set_device("CPU")
    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    worker = 0
    if len(programs) > 1:
        communication.init("mccl")  # msrun's scheduler runs this module too, and ends in here.
        worker = communication.get_rank()
    try:
        world = range(first_rank, first_rank + len(programs))
        inputs = dict(np.load(folder / f"in{worker}.npz"))
        write_arrays(
            folder / f"out{worker}.npz", outputs_of(Program(Path(programs[worker])), inputs, world[worker], world)
        )
    except Exception as error:
        (folder / f"error{worker}").write_text(str(error) or repr(error))
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
