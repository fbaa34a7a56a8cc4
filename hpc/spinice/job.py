"""The `spinice.kinetics` and `spinice.equilibrium` jobs."""

from pathlib import Path

from hpc.jobs.job import Job, Summary
from hpc.jobs.run import Run
from hpc.spinice import estimate
from hpc.spinice.equilibrium_case import EquilibriumCase
from hpc.spinice.kinetics_case import KineticsCase


def _run_kinetics(case: KineticsCase, run: Run) -> Summary:
    from hpc.jobs.timeloop import TimeLoop
    from hpc.spinice.kinetics_run import KineticsRun

    experiment = KineticsRun(case, run)
    timings = TimeLoop(run, experiment, case.end, case.checkpoint).run()
    return experiment.summary() | timings


def _run_equilibrium(case: EquilibriumCase, run: Run) -> Summary:
    from hpc.jobs.timeloop import TimeLoop
    from hpc.spinice.equilibrium_run import EquilibriumRun

    experiment = EquilibriumRun(case, run)
    timings = TimeLoop(run, experiment, case.time.end, case.checkpoint).run()
    return experiment.summary() | timings


def _draw_kinetics(folder: Path) -> list[Path]:
    from hpc.spinice.kinetics_figures import draw

    return draw(folder)


def _draw_equilibrium(folder: Path) -> list[Path]:
    from hpc.spinice.equilibrium_figures import draw

    return draw(folder)


KINETICS = Job(
    KineticsCase,
    _run_kinetics,
    _draw_kinetics,
    estimate.estimate_kinetics,
    estimate.useful_kinetics_ranks,
    resumable=("time", "checkpoint", "output.snapshots", "output.audio_rate", "initial.run"),
)
EQUILIBRIUM = Job(
    EquilibriumCase,
    _run_equilibrium,
    _draw_equilibrium,
    estimate.estimate_equilibrium,
    estimate.useful_equilibrium_ranks,
    resumable=("time", "checkpoint"),
)
