"""Programs that stay loaded between calls."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shardwright import _native
from shardwright._arrays import Arrays
from shardwright._errors import Refusal
from shardwright._running.manifest import read_manifest
from shardwright._running.ports import PortSharding, as_dtype, check_shapes, is_fixed
from shardwright.runtime.devices import settings_from
from shardwright.runtime.interface import Interface, check_agreement
from shardwright.runtime.profile import Profile, StageTimings, profile_from
from shardwright.runtime.start import join_job, team_of
from shardwright.runtime.team import Team

KEYS = itertools.count()  # A job's ranks may hold the programs of several sessions.


def release(team: Team, key: int, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's ranks alone.
        team.release(key)


def refuse_unknown(names: Iterable[str], known: Mapping[str, object], kind: str) -> None:
    for name in names:
        if name not in known:
            raise Refusal(f"the programs have no {kind} '{name}'; they have {', '.join(known)}")


class Session:
    """Runs the programs that `plan --emit` wrote to `folder`. Ranks, weights and carried tensors stay until `close`.

    It starts the ranks on this machine. Under mpirun or srun it uses the job's, and then returns only on rank 0: the
    others serve that one, and exit when it does.

    `provider` is ONNX Runtime's execution provider, such as "cuda", and `provider_options` go to it. `threads` is for
    each rank; by default the ranks of a machine divide its cores. `kernels` are libraries of custom operators.

    `inputs` and `outputs` give each tensor's whole shape, and `carry` the input that each carried output feeds.
    """

    def __init__(
        self,
        folder: _native.Path,
        *,
        provider: str = "cpu",
        provider_options: Mapping[str, object] | None = None,
        threads: int | None = None,
        kernels: _native.Path | Iterable[_native.Path] = (),
    ) -> None:
        join_job()  # First, so that rank 0 alone reads the manifest, or refuses it.
        manifest = self._manifest = read_manifest(Path(folder))
        settings = settings_from(provider, threads, provider_options or {}, _native.listed(kernels))
        self.inputs = {name: port.shape for name, port in manifest.inputs.items()}
        self.outputs = {name: port.shape for name, port in manifest.outputs.items()}
        self.carry = dict(manifest.carry)
        ports = manifest.inputs | manifest.outputs
        shardings = {port: PortSharding(port, manifest.mesh, manifest.width) for port in set(ports.values())}
        self._shardings = {name: shardings[port] for name, port in ports.items()}
        self._carrying = False
        self._lock = threading.Lock()

        team, key = self._team, self._key = team_of(len(manifest.programs)), next(KEYS)
        self._release = weakref.finalize(self, release, team, key, os.getpid())
        try:
            self._interfaces: list[Interface] = team.call(
                "load",
                lambda rank: (key, manifest.programs[rank], manifest.carry_of(rank), manifest.route_of(rank), settings),
            )
            check_agreement(manifest, self._interfaces)
            team.call("connect", lambda _: (key,))
        except BaseException:
            self.close()
            raise
        self._dtypes = {name: dtype for each in self._interfaces for name, dtype in each.inputs.items()}

    def run(self, inputs: Mapping[str, ArrayLike], outputs: str | Iterable[str] | None = None) -> Arrays:
        """Whole tensors in and out. `outputs` names those to return: by default all that are not carried.

        A carried input that is not given is the last call's output. At first it is zeros, and empty along a dynamic
        dimension that no given input has. After a `Refusal` the session can be used again; after a `RankFailure` not.
        """
        names = (
            [name for name in self.outputs if name not in self.carry] if outputs is None else _native.listed(outputs)
        )
        refuse_unknown(names, self.outputs, "output")
        width = self._manifest.width

        def wanted(rank: int) -> list[str]:
            made = self._manifest.stage_of(rank).outputs
            return [name for name in made if name in names and self._shardings[name].is_source(rank % width)]

        with self._lock:
            pieces = self._pieces(inputs)
            results = self._open_team().call("run", lambda rank: (self._key, pieces(rank), wanted(rank)))
            self._carrying = True
        made = [(rank % width, own) for rank, own in enumerate(results)]
        return {name: self._shardings[name].join({at: own[name] for at, own in made if name in own}) for name in names}

    def profile(self, inputs: Mapping[str, ArrayLike], calls: int = 10) -> Profile:
        """Times that many calls, beside the plan's estimate. The carried tensors stay as they were."""
        if calls < 1:
            raise Refusal(f"a profile needs at least one call, not {calls}")
        with self._lock:
            pieces = self._pieces(inputs)
            timings = self._open_team().call("time", lambda rank: (self._key, pieces(rank), calls))
        return profile_from(
            [
                StageTimings(
                    [timings[at] for at in each.ranks], self._interfaces[each.ranks[0]].collectives, each.estimate
                )
                for each in self._manifest.stages
            ]
        )

    def reset(self) -> None:
        """Drops the carried tensors, as before a new prompt."""
        with self._lock:
            self._open_team().call("forget", lambda _: (self._key,))
            self._carrying = False

    def close(self) -> None:
        with self._lock:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_team(self) -> Team:
        if not self._release.alive:
            raise Refusal("the session is closed")
        return self._team

    def _whole(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """Checks the inputs, and adds zeros for each carried input that no call has produced yet."""
        refuse_unknown(inputs, self.inputs, "input")
        dtypes, carried = self._dtypes, self.carry.values()
        if missing := [name for name in self.inputs if name not in inputs and name not in carried]:
            raise Refusal(f"the programs need the input {', '.join(map(repr, missing))}")
        # An input that no stage takes has no known dtype.
        whole = {
            name: as_dtype(name, given, dtypes[name]) if name in dtypes else np.asarray(given)
            for name, given in inputs.items()
        }
        symbols = check_shapes(whole, self._manifest.inputs)
        for name in () if self._carrying else set(carried) - whole.keys():
            shape = [int(each) if is_fixed(each) else symbols.get(str(each), 0) for each in self.inputs[name]]
            whole[name] = np.zeros(shape, dtypes.get(name))
        return whole

    def _pieces(self, inputs: Mapping[str, ArrayLike]) -> Callable[[int], Arrays]:
        whole = self._whole(inputs)
        manifest = self._manifest

        def pieces(rank: int) -> Arrays:
            stage, place = manifest.stage_of(rank), rank % manifest.width
            own = {name: self._shardings[name].piece(whole[name], place) for name in stage.inputs if name in whole}
            # Only a contiguous array is sent from where it is.
            return {name: np.asarray(array, order="C") for name, array in own.items()}

        return pieces
