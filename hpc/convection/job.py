"""The `convection` job."""

from pathlib import Path

from hpc.convection.case import ConvectionCase
from hpc.convection.estimate import estimate, useful_ranks
from hpc.jobs.job import Job, Summary
from hpc.jobs.run import Run


def _run(case: ConvectionCase, run: Run) -> Summary:
    from hpc.convection.experiment import Convection
    from hpc.convection.summary import summarise
    from hpc.jobs.timeloop import TimeLoop

    experiment = Convection(case, run)
    solver = experiment.solver
    loop = TimeLoop(run, experiment, case.time.end, case.checkpoint, lambda: solver.last_risky_step)
    timings = loop.run()
    part, implicit = solver.part, solver.limit.implicit
    return {
        **summarise(case, experiment.records),
        **timings,
        "vertical_diffusion": "implicit" if implicit else "explicit",
        "process_grid": [part.along_x.size, part.along_y.size],
    }


def _draw(folder: Path) -> list[Path]:
    from hpc.convection.figures import draw

    return draw(folder)


JOB = Job(
    ConvectionCase,
    _run,
    _draw,
    estimate,
    useful_ranks,
    resumable=(
        *("time", "checkpoint", "output.snapshots", "output.vortex_threshold"),
        *("grid.ranks_along_x", "initial.run"),
    ),
)
