"""The jobs `sphere.interpolate`, `sphere.pollution` and `sphere.lightning`."""

from pathlib import Path

from hpc.jobs.job import Estimate, Job, Resources, Summary
from hpc.jobs.run import Run
from hpc.sphere.case import InterpolateCase, LightningCase, PollutionCase, SphereCase

_BYTES_A_BYTE, _SECONDS_A_BYTE, _PACKING = 25, 2e-6, 5
"""A table is held as text while it is read, and may be gzipped."""
_MATRICES, _DICTIONARY_A_FUNCTION = 7, 11


def _interpolate(case: InterpolateCase, run: Run) -> Summary:
    from hpc.sphere.interpolate_run import run_interpolate

    return run_interpolate(case, run)


def _pollution(case: PollutionCase, run: Run) -> Summary:
    from hpc.sphere.pollution_run import run_pollution

    return run_pollution(case, run)


def _lightning(case: LightningCase, run: Run) -> Summary:
    from hpc.sphere.lightning_run import run_lightning

    return run_lightning(case, run)


def _draw(folder: Path) -> list[Path]:
    from hpc.sphere.figures import draw

    return draw(folder)


def _estimate(case: SphereCase, resources: Resources) -> Estimate:
    """From the files' sizes alone, with the largest dictionary that they could need."""
    files = {each for _, each in case if isinstance(each, Path) and each.is_file()}
    size = sum(each.stat().st_size * _PACKING ** (each.suffix == ".gz") for each in files)
    functions = min(_DICTIONARY_A_FUNCTION * case.pursuit.functions, 2000 + size // 4)
    functions += ((case.pursuit.degree or 0) + 1) ** 2
    memory = 8 * _MATRICES * functions**2 + min(_BYTES_A_BYTE * size, 2 * 10**9)
    notes = {"dictionary": f"at most about {functions:,} functions"}
    hours = (10 + _SECONDS_A_BYTE * size) / 3600
    return Estimate(memory, 10**7 + 10 * size, hours, "pursuit.functions", notes)


INTERPOLATE = Job(
    InterpolateCase,
    _interpolate,
    _draw,
    _estimate,
    pooled=True,
    gpu=None,
    resumable=("resolution", "points", "trajectories"),
)
POLLUTION = Job(
    PollutionCase,
    _pollution,
    _draw,
    _estimate,
    pooled=True,
    gpu=None,
    resumable=("form", "interval"),
)
LIGHTNING = Job(
    LightningCase,
    _lightning,
    _draw,
    _estimate,
    pooled=True,
    gpu=None,
    resumable=("longest_flow_hours", "lagged"),
)
