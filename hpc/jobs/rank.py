"""Running a request on new local ranks: the starting side, and the program of each rank."""

import atexit
import gc
import pickle
import sys
import tempfile
from pathlib import Path

from hpc.jobs.execute import Request, execute, explaining_files
from hpc.jobs.folder import resume_command
from hpc.jobs.job import Summary
from hpc.runtime.errors import KilledError, RunError
from hpc.runtime.launcher import run_on_ranks
from hpc.runtime.ranks import failing_together, world

_OUTCOME_BYTES = 2**14
"""Set aside at the start, so that a full disk can be reported."""


def execute_on_new_ranks(request: Request, count: int) -> Summary:
    """As `execute`. The ranks take the request from a private folder, and leave the outcome."""
    with explaining_files(request.folder), tempfile.TemporaryDirectory(prefix="hpc-") as name:
        order, answer = Path(name, "request"), Path(name, "outcome")
        order.write_bytes(pickle.dumps(request))
        answer.write_bytes(pickle.dumps(None).ljust(_OUTCOME_BYTES))
        # -P keeps a user's own files in the working folder from being imported in place of ours.
        program = ["-P", "-m", __name__, name]
        status = run_on_ranks(count, program, listening=lambda: not order.exists())
        outcome: Summary | RunError | None = pickle.loads(answer.read_bytes())
    if isinstance(outcome, RunError):
        raise outcome
    if outcome is None:
        raise KilledError(
            f"A rank died (mpiexec gave status {status}). What was saved is safe. Continue with: "
            f"{resume_command(request.folder)}"
        )
    return outcome


def _serve(mailbox: Path) -> None:
    order, ranks = mailbox / "request", world()
    outcome: Summary | RunError
    try:
        with failing_together(ranks):
            request = pickle.loads(order.read_bytes())
            outcome = execute(request, ranks, listening=lambda: order.unlink(missing_ok=True))
    except RunError as error:
        outcome = error
    if ranks.is_root:
        with (mailbox / "outcome").open("r+b") as stream:
            stream.write(pickle.dumps(outcome))


if __name__ == "__main__":
    atexit.register(gc.freeze)  # A last collection of all that was imported takes half a second.
    _serve(Path(sys.argv[1]))
