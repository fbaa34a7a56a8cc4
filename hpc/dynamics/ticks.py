"""Progress and stopping, for a fit whose length is known only roughly."""

import itertools
from collections.abc import Callable

from hpc.jobs.folder import resume_command
from hpc.jobs.run import Run
from hpc.runtime.errors import Stopped


def ticker(run: Run, expected: int, detail: str) -> Callable[[], None]:
    """A function for the fit to call at each of about so many steps."""
    steps = itertools.count()

    def tick() -> None:
        if run.stop_requested:
            raise Stopped(f"Stopped while {detail}. Start again with: {resume_command(run.folder)}")
        done = next(steps)
        run.report(done / max(expected, 1.1 * done), 1, detail)

    return tick
