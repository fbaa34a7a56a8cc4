"""The `gp.multifidelity` job."""

from collections.abc import Iterable
from pathlib import Path

from hpc.gp.case import MultiFidelityCase
from hpc.jobs.job import Estimate, Job, Resources, Summary
from hpc.jobs.run import Run
from hpc.runtime.errors import InputError
from hpc.runtime.extras import require
from hpc.runtime.torch_device import torch_device

WORKING_BYTES = 5 * 10**8
"""torch, and the matrices of an exact process of 2,000 rows."""
BYTES_A_TABLE_BYTE = 8
"""A table is held as text while it is read."""


def check_torch(resources: Resources) -> None:
    """Refuse to start without torch, or without the GPU that was asked for."""
    require("torch")
    if resources.device == "gpu":
        torch_device("gpu")


def bytes_of(paths: Iterable[Path | None]) -> int:
    """The size of those files that exist."""
    return sum(path.stat().st_size for path in paths if path and path.is_file())


def _run(case: MultiFidelityCase, run: Run) -> Summary:
    from hpc.gp.experiment import run_multifidelity

    return run_multifidelity(case, run)


def _draw(folder: Path) -> list[Path]:
    from hpc.gp.figures import draw

    return draw(folder)


def _estimate(case: MultiFidelityCase, resources: Resources) -> Estimate:
    if resources.ranks > 1:
        raise InputError(f"{case.job} runs in one process, on all its cores. Start it on one rank.")
    check_torch(resources)
    size = bytes_of([*case.levels, case.test])
    seconds = 10 + 2e-6 * (size + bytes_of([case.apply]))
    notes = {"targets": "the time is for one; it grows with the principal components"}
    memory = WORKING_BYTES + BYTES_A_TABLE_BYTE * size
    return Estimate(
        memory, size + bytes_of([case.apply]), seconds / 3600, "the rows of levels", notes
    )


JOB = Job(MultiFidelityCase, _run, _draw, _estimate, resumable=("test", "apply", "folds"))
