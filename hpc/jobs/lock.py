"""The lock on a run's folder. The system drops it when its process dies."""

import contextlib
import errno
import fcntl
import os
from pathlib import Path
from typing import BinaryIO

LOCK = ".lock"


def take_lock(folder: Path) -> BinaryIO | None:
    """The file that holds it while open; None if another run has it, or has just removed it."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        lock = stack.enter_context((folder / LOCK).open("ab"))
        if _try_lock(lock, fcntl.LOCK_EX) and os.fstat(lock.fileno()).st_nlink:
            stack.pop_all()
            return lock
    return None


def is_held(folder: Path) -> bool:
    """Whether a run has it."""
    try:
        with (folder / LOCK).open("rb") as lock:
            return not _try_lock(lock, fcntl.LOCK_SH)
    except OSError:
        return False


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError as error:
        # Some cluster file systems have no locks at all; that must not keep a run from starting.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True
