"""Arrays as MPI's messages. Before MPI 4 a count is an int, so a large array goes in parts."""

from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

from shardwright._arrays import Array
from shardwright._errors import Refusal

MOST_BYTES = 1 << 30  # Of one call of MPI.


def bytes_of(array: Array) -> Array:
    """A view, if it is contiguous. The buffer protocol has no bfloat16."""
    if array.dtype.hasobject:
        raise Refusal("strings cannot be sent between ranks")
    return array.reshape(-1).view(np.uint8)


def fits_one_call(array: Array) -> bool:
    return array.nbytes <= MOST_BYTES


def parts_of(array: Array) -> Iterator[Array]:
    """Of its bytes. There is none if it is empty."""
    data = bytes_of(array)
    return (data[start : start + MOST_BYTES] for start in range(0, data.size, MOST_BYTES))


def start_sending(ranks: MPI.Intracomm, array: Array, peer: int) -> list[MPI.Request]:
    return [ranks.Isend(part, peer) for part in parts_of(array)]


def start_receiving(ranks: MPI.Intracomm, array: Array, peer: int) -> list[MPI.Request]:
    return [ranks.Irecv(part, peer) for part in parts_of(array)]


def swap(members: MPI.Intracomm, outgoing: list[Array], incoming: list[Array]) -> None:
    """Each list has an array for each member. This rank's own two are left alone.

    Unlike MPI_Alltoallv it has no limit of size, and members need not agree on whether they are above one.
    """
    rank, size = members.rank, members.size
    requests = []
    for distance in range(1, size):  # So that they do not all begin with the same peer.
        source, target = (rank - distance) % size, (rank + distance) % size
        requests += start_receiving(members, incoming[source], source)
        requests += start_sending(members, outgoing[target], target)
    MPI.Request.Waitall(requests)
