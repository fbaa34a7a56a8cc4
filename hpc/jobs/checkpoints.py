"""The last two states of a run, each with the case that it belongs to."""

import contextlib
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py

from hpc.io import store
from hpc.jobs.casefile import dump_case, load_case
from hpc.jobs.folder import CHECKPOINTS, numbered_file, numbered_files, read_status
from hpc.jobs.model import Case
from hpc.jobs.run import Run, check_same_run
from hpc.runtime.errors import InputError

_DAMAGE = (OSError, KeyError)
_DIGITS = 12


def list_checkpoints(folder: Path) -> list[Path]:
    """A run's checkpoints, newest first."""
    return numbered_files(folder / CHECKPOINTS)[::-1]


def stored_case(file: h5py.File) -> Case:
    """The case that a checkpoint was written for."""
    return load_case(tomllib.loads(file.attrs["case"]))


def save_checkpoint(
    run: Run,
    state: Mapping[str, store.Variable],
    attributes: Mapping[str, Any],
    number: int | None = None,
) -> None:
    """Write a checkpoint, and only then drop all but the last two and the last not in doubt.

    By default its number is the next one.
    """
    if number is None:
        newest = run.ranks.on_root(lambda: list_checkpoints(run.folder)[:1])
        number = 1 + sum(int(path.stem) for path in newest)
    path = numbered_file(run.folder / CHECKPOINTS, number, _DIGITS)
    store.write(path, state, {**attributes, "case": dump_case(run.case)}, run.ranks)

    def prune() -> None:
        found = list_checkpoints(run.folder)
        earlier = [each for each in found if each <= path]
        for other in set(found) - {*earlier[:2], _last_sure(earlier)}:
            other.unlink()

    run.ranks.on_root(prune)
    run.note(checkpointed=True)


def set_doubtful_aside(folder: Path) -> None:
    """After a blow-up, make the last checkpoint that is not in doubt the one to resume from."""
    found = list_checkpoints(folder)
    if sure := _last_sure(found):
        for path in found[: found.index(sure)]:
            path.replace(path.with_suffix(".doubtful"))


def _last_sure(newest_first: list[Path]) -> Path | None:
    for path in newest_first:
        with contextlib.suppress(*_DAMAGE), store.open_file(path) as file:
            if not file.attrs.get("doubtful"):
                return path
    return None


def restore_checkpoint(run: Run, restore: Callable[[h5py.File], None]) -> bool:
    """Call `restore` on each rank with the newest readable checkpoint; False if there is none.

    `restore` must not communicate, because reading may fail on some ranks only.
    """

    def read(path: Path) -> bool:
        with contextlib.suppress(*_DAMAGE), store.open_file(path) as file:
            check_same_run(stored_case(file), run.case, path)
            restore(file)
            return True
        return False

    paths = run.ranks.on_root(lambda: list_checkpoints(run.folder))
    for path in paths:
        if not run.ranks.max(not run.ranks.together(lambda: read(path))):  # noqa: B023
            return True
        run.say(f"{path} is damaged, and is passed over.")
    had_one = run.ranks.on_root(lambda: read_status(run.folder).get("checkpointed"))
    if paths or had_one:
        raise InputError(
            f"The checkpoints of {run.folder} are {'damaged' if paths else 'gone'}, and starting "
            "again would overwrite its results. Put one back, or choose another folder with --out."
        )
    return False
