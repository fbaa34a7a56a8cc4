"""One `hpc` command in a process of its own, which may be disturbed while it goes."""

import contextlib
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numba
import psutil

from hpc.cli.main import main

FORKS = multiprocessing.get_context("forkserver")
"""Its server imports the libraries once for all attempts."""
_TICK_SECONDS = 0.01
_PATIENCE_TICKS = 60_000


class Attempt:
    """Time is counted in ticks, which stretch on a busy machine as the work does."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        handle, name = tempfile.mkstemp(".log", dir=".")
        os.close(handle)
        self._log = Path(name).absolute()
        self._process = FORKS.Process(target=_command, args=(words, environment, self._log))
        self._process.start()

    def wait(self, ticks: int = _PATIENCE_TICKS, until: Callable[[], object] = bool) -> int:
        """For the end, for so many ticks, or until something holds. Returns the ticks waited."""
        for waited in range(ticks):
            if not self.running or until():
                return waited
            time.sleep(_TICK_SECONDS)
        if ticks == _PATIENCE_TICKS:
            self.kill(self.family())
            raise AssertionError(f"it hangs, after: {self._log.read_text()}")
        return ticks

    @property
    def running(self) -> bool:
        """Whether the command's own process runs."""
        return self._process.is_alive()

    @property
    def status(self) -> int | None:
        """The exit status, once it has ended."""
        self.wait()
        return self._process.exitcode

    @property
    def errors(self) -> str:
        """What it has printed, once it has ended."""
        self.wait()
        return self._log.read_text()

    def family(self) -> list[psutil.Process]:
        """The command's process, and then all that descend from it."""
        with contextlib.suppress(psutil.NoSuchProcess):
            own = psutil.Process(self._process.pid)
            return [own, *own.children(recursive=True)]
        return []

    def kill(self, victims: Sequence[psutil.Process]) -> bool:
        """SIGKILL for some of its `family`. Returns whether any was still there."""
        hit = False
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
                hit = True
        return hit


def outliving(processes: Sequence[psutil.Process]) -> list[str]:
    """The names of those that do not end within half a minute, and are therefore killed."""

    def alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        return False

    for _ in range(300):
        if not (left := list(filter(alive, processes))):
            return []
        time.sleep(0.1)
    names = [process.name() for process in left]
    for process in left:
        process.kill()
    return names


def _command(words: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
    os.environ.update(environment)
    tempfile.tempdir = None  # It is looked up again.
    numba.core.config.reload_config()
    with log.open("ab") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    sys.argv[1:] = words
    main()
