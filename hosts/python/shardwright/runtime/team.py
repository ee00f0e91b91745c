"""The ranks, as the process that leads them sees them."""

from collections.abc import Callable
from typing import Any, Protocol

from shardwright._errors import Refusal

Arguments = Callable[[int], tuple[Any, ...]]  # Those for each rank.

# The exit status of a job in which a rank failed. It is that of a refusal, as the cause is mostly in the input.
FAILED = 2

LACKS_MPI = (
    "Install Open MPI and mpi4py: `apt install openmpi-bin` or `dnf install openmpi`, and `pip install mpi4py`. "
    "Without root, `pip install mpich mpi4py` gives both"
)


class RankFailure(RuntimeError):
    """A rank failed or died, and all have been stopped. `rank` is None if it is not known which."""

    __module__ = "shardwright.runtime"

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message if rank is None else f"rank {rank}: {message}")
        self.rank = rank


def describe(error: BaseException) -> str:
    speaks_for_itself = isinstance(error, Refusal | OSError) or "onnxruntime" in type(error).__module__
    return str(error).strip() if speaks_for_itself else f"{type(error).__name__}: {error}".strip(": \n")


def start_mpi() -> Any:
    """Returns the communicator of all ranks."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise Refusal(f"MPI cannot be loaded ({str(error).splitlines()[0]}). {LACKS_MPI}") from error
    return MPI.COMM_WORLD


class Team(Protocol):
    """The ranks of a job, to which the leader makes remote calls."""

    size: int

    def call(self, method: str, arguments: Arguments) -> list[Any]:
        """Calls a method of every rank's `Worker`, and returns their results."""

    def release(self, key: int | None = None) -> None:
        """The caller has no more use for the ranks, nor for the program that it loaded under `key`."""
