"""Ends given processes and removes a folder, as soon as its parent is gone however that died.

When a driver is killed, embedded Ray's agents would run on for a minute, and its folder would stay.
"""

import contextlib
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable

import psutil

from hpc.runtime.signals import STOP_SIGNALS


def start_janitor(folder: str, processes: Iterable[psutil.Process]) -> subprocess.Popen[bytes]:
    """A process that tidies up when its standard input closes."""
    line = [sys.executable, "-P", "-m", __name__, folder, *(str(each.pid) for each in processes)]
    return subprocess.Popen(line, stdin=subprocess.PIPE, start_new_session=True)


def _tidy_up(folder: str, *ids: str) -> None:
    for stop in STOP_SIGNALS:  # Slurm signals every process of a job.
        signal.signal(stop, signal.SIG_IGN)
    processes = []
    for number in ids:
        with contextlib.suppress(psutil.Error):
            processes.append(psutil.Process(int(number)))  # This notices if the id is reused.
    sys.stdin.read()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _tidy_up(*sys.argv[1:])
