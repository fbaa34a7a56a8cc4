"""What every job on a pool needs of its run: a journal, and a way to be stopped."""

import contextlib
from collections.abc import Iterator
from typing import Any

from hpc.io.journal import Journal
from hpc.jobs.folder import CHECKPOINTS, resume_command
from hpc.jobs.run import Run
from hpc.runtime.errors import Stopped
from hpc.runtime.failures import AllFailedError

JOURNAL = "journal"


@contextlib.contextmanager
def stoppable(run: Run) -> Iterator[dict[str, Any]]:
    """Begin the run, and give the keywords that let a signal stop a `Pool`."""
    run.begin()
    try:
        yield {"stop": lambda: run.stop_requested}
    except Stopped:
        raise Stopped(
            f"Stopped. All finished work is saved. Continue with: {resume_command(run.folder)}"
        ) from None


@contextlib.contextmanager
def journalled(
    run: Run, identity: str = "-", inputs: str = "The inputs"
) -> Iterator[dict[str, Any]]:
    """As `stoppable`, with a journal. `identity` is a digest of the `inputs` beyond the case."""
    path = run.folder / CHECKPOINTS / JOURNAL
    changed = (
        f"{inputs} have changed since {run.folder} began, so its work cannot be continued. Put "
        "them back, or choose another folder with --out."
    )
    try:
        with Journal(path, identity, changed) as journal, stoppable(run) as options:
            yield options | {"journal": journal}
    except AllFailedError:
        path.unlink()  # It holds nothing but failures, and would refuse the mended model.
        raise
