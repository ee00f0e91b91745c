"""Ranks on this machine, which the leader starts through mpiexec. It is no rank, so it survives their failure."""

import contextlib
import os
import re
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from shardwright._errors import Refusal
from shardwright.runtime import channel
from shardwright.runtime.team import LACKS_MPI, Arguments, RankFailure

# For Open MPI 4 and 5, and ignored by other libraries. The user's own values win.
DEFAULTS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # There may be more ranks than cores, and a rank may have several threads.
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    # One machine needs neither ssh nor a network, and looking for them takes time.
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct,usnic",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
# The variables of a shell that srun gave. With them the launcher would spread the ranks over machines that cannot reach
# the leader's socket, and the ranks would turn to Slurm to find one another.
OUTER_JOB = re.compile("SLURM_|PMI_|PMIX_(?!MCA_|INSTALL_PREFIX)")
PATIENCE_SECONDS = 5  # For the launcher to exit.


def find_launcher() -> str:
    """An MPI in the Python environment comes before the system's, as it does for mpi4py."""
    name = os.environ.get("SHARDWRIGHT_MPIEXEC", "mpiexec")
    if found := shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name):
        return found
    raise Refusal(f"ranks are started with {name}, which was not found. {LACKS_MPI}")


def rank_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not OUTER_JOB.match(name)}
    return DEFAULTS | inherited | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


class LaunchedTeam:
    """Owns the launcher, and a socket to each rank. After any failure all ranks are stopped, and calls raise."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._ranks: list[socket.socket] = []
        self._resources = contextlib.ExitStack()
        launcher = find_launcher()
        self._advice = f"If {launcher} is not of the MPI that mpi4py loads, name the right one in SHARDWRIGHT_MPIEXEC"
        command = [launcher, "-n", str(size), sys.executable, "-P", "-m", "shardwright.runtime.serve"]
        # Only this user can enter the folder, and it is gone once the ranks have connected.
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/leader")
            listener.listen(size)
            self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._launcher = subprocess.Popen(
                [*command, listener.getsockname()],
                env=rank_environment(),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for the leader.
            )
            with self._stop_on_error():
                self._ranks = self._accept_ranks(listener)

    def _accept_ranks(self, listener: socket.socket) -> list[socket.socket]:
        listener.settimeout(0.05)
        peers: list[socket.socket] = []
        while len(peers) < self.size:
            if self._launcher.poll() is not None:
                self._report_death(f"the ranks did not start. {self._advice}", None)
            with contextlib.suppress(TimeoutError):
                peers.append(self._resources.enter_context(listener.accept()[0]))
        places = self._replies(peers)
        if any(size != self.size for _, size in places):
            raise Refusal(f"the ranks started, but MPI does not connect them. {self._advice}")
        return [peers[places.index((rank, self.size))] for rank in range(self.size)]

    def _replies(self, peers: list[socket.socket]) -> list[Any]:
        """Listens to all at once: while one rank has failed, the others may be waiting for it."""
        replies: dict[int, Any] = {}
        with selectors.DefaultSelector() as selector:
            for index, peer in enumerate(peers):
                selector.register(peer, selectors.EVENT_READ, index)
            while len(replies) < len(peers):
                ready = [key.data for key, _ in selector.select()]
                for index in ready:
                    rank = index if self._ranks else None
                    try:
                        failure, replies[index] = channel.receive(peers[index])
                    except ConnectionError:
                        # The launcher ends the others too, so of several that have gone only it knows the first.
                        self._report_death("the process died", rank if len(ready) == 1 else None)
                    if failure is not None:
                        raise RankFailure(failure, rank)
        return [replies[index] for index in range(len(peers))]

    def _report_death(self, what: str, rank: int | None) -> NoReturn:
        self._await_launcher()
        self._log.seek(0)
        lines = [line for line in self._log.read().decode(errors="replace").splitlines() if line.strip("-= ")]
        raise RankFailure("\n  ".join([f"{what}. The launcher says:", *lines[-40:]]) if lines else what, rank) from None

    def _await_launcher(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._launcher.wait(PATIENCE_SECONDS)

    def _stop(self) -> None:
        self._ranks = []
        self._resources.close()  # A rank exits when its socket closes.
        self._launcher.terminate()
        self._await_launcher()
        self._launcher.kill()
        self._launcher.wait()

    @contextlib.contextmanager
    def _stop_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._stop()
            raise

    def _send(self, rank: int, request: object) -> None:
        with contextlib.suppress(ConnectionError):  # Its death shows when it is to reply.
            channel.send(self._ranks[rank], request)

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        if not self._ranks:
            raise RankFailure("the ranks have been stopped")
        with self._stop_on_error():
            for rank in range(self.size):
                self._send(rank, (method, arguments(rank)))
            return self._replies(self._ranks)

    def release(self, key: int | None = None) -> None:
        for rank in range(len(self._ranks)):
            self._send(rank, None)
        self._await_launcher()
        self._stop()
