"""Starts the ranks of one stage under msrun, on this machine's loopback interface."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shardwright._arrays import Arrays, write_arrays
from shardwright._errors import Refusal

LOOPBACK = "127.0.0.1"
# What msrun logs when a worker fails. It then ends the others, but waits for its scheduler to time out.
FAILURE = "exit with exception"
NO_WORKER = "-2"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def command_for(folder: Path, first_rank: int, programs: Sequence[Path]) -> list[str]:
    words = ["-P", "-m", "shardwright.mindspore._rank", str(folder), str(first_rank), *map(str, programs)]
    if len(programs) == 1:
        return [sys.executable, *words]
    options = {
        "worker_num": len(programs),
        "local_worker_num": len(programs),
        "master_addr": LOOPBACK,
        "master_port": free_port(),
        "log_dir": folder,
        "join": True,
        "tail_worker_log": NO_WORKER,
    }
    msrun = str(Path(sys.executable).with_name("msrun"))
    return [sys.executable, msrun, *(f"--{name}={value}" for name, value in options.items()), "python3", *words]


def run_job(command: Sequence[str], folder: Path) -> str:
    """Returns its log."""
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(each) for each in sys.path if each),
        "MS_WORKER_IP": LOOPBACK,
        "GLOG_v": "3",
        "GLOG_logtostderr": "1",
    }
    lines = []
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as job:
        try:
            for line in job.stdout or ():
                lines.append(line)
                if FAILURE in line:
                    break
        finally:
            job.send_signal(signal.SIGINT)  # At which msrun ends its workers, which have sessions of their own.
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    return "".join(lines)


def run_ranks(programs: Sequence[Path], inputs: Sequence[Arrays], first_rank: int = 0) -> list[Arrays]:
    """Each rank's outputs."""
    with tempfile.TemporaryDirectory(prefix="shardwright-") as name:
        folder = Path(name)
        for worker, arrays in enumerate(inputs):
            write_arrays(folder / f"in{worker}.npz", arrays)
        log = run_job(command_for(folder, first_rank, programs), folder)
        for error in sorted(folder.glob("error*")):
            raise Refusal(f"{programs[int(error.name.removeprefix('error'))]} failed: {error.read_text().strip()}")
        results = [folder / f"out{worker}.npz" for worker in range(len(programs))]
        if not all(each.exists() for each in results):
            logs = [log, *(each.read_text(errors="replace") for each in sorted(folder.glob("*.log")))]
            raise Refusal(
                "the ranks ended without results:\n" + "\n".join(each.strip()[-1000:] for each in logs if each)
            )
        return [dict(np.load(each)) for each in results]
