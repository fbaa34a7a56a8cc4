"""What `hpc run` prints instead of a run, and after one."""

from hpc.cli.table import show_table
from hpc.jobs.casefile import flatten
from hpc.jobs.model import Case
from hpc.jobs.plan import make_plan
from hpc.jobs.runner import Finished
from hpc.runtime.device import DeviceName
from hpc.runtime.ranks import world

_LEFT_IN_THE_FILE = ("format_version", "versions.", "job", "device", "ranks")


def show_plan(case: Case, ranks: int | None, device: DeviceName) -> None:
    """Print what a case would take."""
    plan = make_plan(case, ranks, device)
    if world().is_root:
        show_table(plan.describe().items())


def show_finished(finished: Finished) -> None:
    """Print the headline numbers, and where the rest is."""
    if world().is_root:
        numbers = [
            (key, f"{value:.4g}" if isinstance(value, float) else str(value))
            for key, value in flatten(finished.summary).items()
            if not key.startswith(_LEFT_IN_THE_FILE) and value is not None
        ]
        pictures = " ".join(sorted(path.name for path in finished.folder.glob("*.png")))
        show_table([*numbers, ("folder", str(finished.folder)), ("figures", pictures or "none")])
