"""A run's folder: choosing it, holding it against other runs, and its status."""

import contextlib
import json
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpc.io.atomic import remove_partials, write_text
from hpc.jobs.lock import LOCK, is_held, take_lock
from hpc.runtime.errors import DiskFullError, InputError
from hpc.runtime.ray_job import lasting

FORMAT_VERSION = 1
CASE, STATUS, SUMMARY, RESULT = "case.toml", "status.json", "summary.json", "result.h5"
CHECKPOINTS, MAPS, SNAPSHOTS = "checkpoints", "maps", "snapshots"
_LOCK_PATIENCE_SECONDS = 2.0
"""The ranks of a run that was just killed take a moment to go."""


def all_runs() -> Path:
    """The folder in which runs get theirs by default."""
    return lasting(Path("runs"))


def new_folder(name: str) -> Path:
    """Create runs/name, or if that exists the next of runs/name-2, runs/name-3, ..."""
    number = max(_numbered(name), default=0)
    with _writing(runs := all_runs()):
        runs.mkdir(parents=True, exist_ok=True)
        while True:
            number += 1
            folder = runs / (name if number == 1 else f"{name}-{number}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder


def latest_folder(name: str) -> Path:
    """The last folder that `new_folder` made for this name, or the first that it would make."""
    folders = _numbered(name)
    return folders[max(folders)] if folders else all_runs() / name


def numbered_files(folder: Path) -> list[Path]:
    """The checkpoints, maps or snapshots in a folder, oldest first. Users' own are left out."""
    found = (path for path in folder.glob("*.h5") if path.stem.isdecimal())
    return sorted(found, key=lambda path: int(path.stem))


def numbered_file(folder: Path, number: int, digits: int = 6) -> Path:
    """The name of a checkpoint, a map or a snapshot."""
    return folder / f"{number:0{digits}d}.h5"


def drop_files_from(folder: Path, number: int) -> None:
    """Remove the maps or snapshots that an earlier attempt wrote after its last checkpoint."""
    for path in numbered_files(folder):
        if int(path.stem) >= number:
            path.unlink()


def holds_run(folder: Path) -> bool:
    """Whether a run has begun in this folder."""
    return (folder / STATUS).exists() or any((folder / CHECKPOINTS).glob("*.h5"))


def resume_command(folder: Path) -> str:
    """What to type to continue a run."""
    if not (folder / CASE).exists():
        return f"the same command, with --out {shlex.quote(str(folder))} --resume"
    return f"hpc run {shlex.quote(str(folder))} --resume"


def check_usable(folder: Path, resume: bool) -> None:
    """Refuse a folder in which this run would overwrite something."""
    with _writing(folder):
        if holds_run(folder):
            if not resume:
                raise InputError(
                    f"{folder} already holds a run. Continue it with --resume, or choose another "
                    "folder with --out."
                )
            return
        ours = (CASE, SUMMARY, RESULT, "*.png", "*.gif", "*.xdmf", "*/[0-9][0-9][0-9]*.h5")
        if found := [path for pattern in ours for path in folder.glob(pattern)]:
            raise InputError(
                f"{folder} holds {found[0].relative_to(folder)}, which a run might overwrite. "
                "Choose a new or empty folder with --out."
            )


@contextlib.contextmanager
def holding(folder: Path, resume: bool) -> Iterator[None]:
    """Keep other runs out, and clear up after dead ones."""
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    with _writing(folder):
        while not (lock := take_lock(folder)):
            if time.monotonic() > deadline:
                raise InputError(f"{folder} is in use by a run that is still going.")
            time.sleep(0.05)
    with lock:
        check_usable(folder, resume)
        for place in (folder, *folder.glob("*/")):
            if place == folder or not (place / LOCK).exists():  # Else it is another run's.
                remove_partials(place)
        yield


def discard_if_unused(folder: Path) -> None:
    """Remove a folder of our own choosing in which no run began, unless another run holds it."""
    with contextlib.suppress(OSError):
        if {path.name for path in folder.iterdir()} <= {LOCK} and (lock := take_lock(folder)):
            with lock:
                if not holds_run(folder):
                    (folder / LOCK).unlink()
            folder.rmdir()


def write_json(path: Path, content: dict[str, Any], durable: bool = True) -> None:
    """Replace one of the folder's JSON files."""
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, allow_nan=False)
    write_text(path, text + "\n", durable)


def read_status(folder: Path) -> dict[str, Any]:
    """The last status written; its state is "killed" if it claims to run but nothing does."""
    try:
        status: dict[str, Any] = json.loads((folder / STATUS).read_bytes())
    except (OSError, ValueError):
        return {"state": "unknown" if holds_run(folder) else "no run"}
    if status["state"] == "running" and not is_held(folder):
        status["state"] = "killed"
    return status


def _numbered(name: str) -> dict[int, Path]:
    runs, pattern = all_runs(), rf"{re.escape(name)}(?:-(\d+))?"
    matches = (re.fullmatch(pattern, path.name) for path in runs.glob("*"))
    return {int(match[1] or 1): runs / match[0] for match in matches if match}


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskFullError.of(error, folder) or InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder with --out."
        ) from None
