"""Whether to join a job or to start one."""

import os

from shardwright._errors import Refusal
from shardwright.runtime.launched import LaunchedTeam
from shardwright.runtime.team import Team, start_mpi

# What Open MPI's launcher sets, and what those of MPICH and its kin do.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def job_size() -> int | None:
    """How many processes a launcher started with this one, if one did."""
    if "SLURM_STEP_NUM_TASKS" in os.environ and "OMPI_COMM_WORLD_SIZE" not in os.environ:
        tasks = int(os.environ.get("PMI_SIZE", os.environ["SLURM_STEP_NUM_TASKS"]))
        return tasks if tasks > 1 else None  # A step of one task is no job: that is how srun gives a shell.
    return next((int(os.environ[name]) for name in SIZE_VARIABLES if name in os.environ), None)


def join_job() -> Team | None:
    """The job's ranks, if this process is in one. Then only rank 0 returns: the others serve it, and exit with it."""
    size = job_size()
    if size is None:
        return None
    if start_mpi().size != size:
        raise Refusal(
            f"the launcher started {size} processes, but MPI does not connect them. "
            "Use the launcher of the MPI that mpi4py loads; srun may need --mpi=pmix or --mpi=pmi2"
        )
    from shardwright.runtime.joined import join

    return join()


def team_of(size: int) -> Team:
    team = join_job() or LaunchedTeam(size)
    if team.size != size:
        raise Refusal(f"{size} ranks are needed, and the launcher started {team.size}")
    return team
