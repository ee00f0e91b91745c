"""Tensors that pass from a rank of one stage to its peer in a later one. Their shapes are known only at run time."""

import time

import numpy as np
from mpi4py import MPI

from shardwright._arrays import Arrays
from shardwright._running.manifest import Route
from shardwright.runtime.messages import start_receiving, start_sending


def send(world: MPI.Intracomm, route: Route, arrays: Arrays) -> None:
    """All at once: a peer may be waiting for a stage between, which needs its own tensors first."""
    requests = []
    for peer, names in route.sends.items():
        requests.append(world.isend([(name, arrays[name].dtype, arrays[name].shape) for name in names], peer))
        requests += [request for name in names for request in start_sending(world, arrays[name], peer)]
    MPI.Request.Waitall(requests)


def receive(world: MPI.Intracomm, route: Route) -> tuple[Arrays, float]:
    """Also returns the seconds that the data took, which leave out the wait for the earlier stages."""
    arrays, seconds = {}, 0.0
    for peer in route.receives:
        announced = world.recv(source=peer)
        start = time.perf_counter()
        for name, dtype, shape in announced:
            arrays[name] = np.empty(shape, dtype)
            MPI.Request.Waitall(start_receiving(world, arrays[name], peer))
        seconds += time.perf_counter() - start
    return arrays, seconds
