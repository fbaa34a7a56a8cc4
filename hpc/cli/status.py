"""`hpc status`: a line for each run."""

from pathlib import Path

from hpc.cli.table import show_table
from hpc.jobs.folder import read_status, resume_command
from hpc.runtime.errors import InputError
from hpc.runtime.progress import format_duration


def show_status(folders: list[Path]) -> None:
    """Print each folder's state and progress."""
    if missing := [folder for folder in folders if not folder.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    rows = [_row(folder) for folder in folders if folder.is_dir()]
    show_table(rows or [("There are no runs here.",)])


def _row(folder: Path) -> tuple[str, ...]:
    status = read_status(folder)
    state, left = status["state"], status.get("seconds_left")
    remark = {
        "running": f"{format_duration(left)} left" if left else "",
        "failed": status.get("message", ""),
        "stopped": resume_command(folder),
        "killed": resume_command(folder),
    }.get(state, "")
    progress = f"{status['progress']:.0%}" if "progress" in status else ""
    return str(folder), status.get("job", ""), state, progress, status.get("detail", ""), remark
