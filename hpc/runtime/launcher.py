"""Whether srun or mpiexec started this process, and starting mpiexec when neither did."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from hpc.runtime.errors import InputError
from hpc.runtime.resources import usable_cores
from hpc.runtime.signals import on_stop_signals

# SLURM_NTASKS is missing on purpose: it is also set for a plain command in a batch script.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_PLACES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_PR_SET_PDEATHSIG = 1
TERMINAL_WIDTH = "HPC_TERMINAL_WIDTH"
"""Tells the ranks that the pipe they print to ends in a terminal."""


def launched_size() -> int | None:
    """How many processes a launcher started, if one did."""
    return next((int(os.environ[name]) for name in _SIZES if name in os.environ), None)


def is_first_process() -> bool:
    """Whether this is the process that should print, going by the launcher alone."""
    places = (os.environ[name] for name in _PLACES if name in os.environ)
    return launched_size() is None or next(places, "0") == "0"


def find_mpiexec() -> str | None:
    """The mpiexec of the MPI that mpi4py was told to use, of this environment, or on the path."""
    folders = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent), *os.get_exec_path()]
    if chosen := os.environ.get("MPI4PY_LIBMPI"):
        own = {Path(folder) for folder in folders[:2]}
        others = [folder for folder in folders if Path(folder) not in own]
        folders = [str(Path(chosen).parent.parent / "bin"), *others]
    return shutil.which("mpiexec", path=os.pathsep.join(folders))


def run_on_ranks(count: int, arguments: list[str], listening: Callable[[], bool]) -> int:
    """Run this Python with `arguments` on ranks of this node, and return their exit status.

    mpiexec gets a session of its own, so that it never sees Ctrl-C, which some take as an order to
    kill. Every stop signal reaches the ranks as SIGUSR1 instead, once `listening()` says that it
    will not kill them.
    """
    mpiexec = find_mpiexec()
    if mpiexec is None:
        raise InputError(
            "No mpiexec was found. Install one (`pip install mpich`) or use --ranks 1."
        )
    process = subprocess.Popen(
        [mpiexec, "-n", str(count), sys.executable, *arguments],
        env=_environment(count),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    )
    stopping = False

    def stop() -> None:
        nonlocal stopping
        stopping = True

    with process, on_stop_signals(stop):
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.05)
            if stopping and listening():
                process.send_signal(signal.SIGUSR1)
                stopping = False


def _environment(count: int) -> dict[str, str]:
    settings = {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        # Stay on this node, even inside a larger allocation.
        "HYDRA_LAUNCHER": "fork",
        "HYDRA_RMK": "user",
        # Two runs on one node would otherwise be pinned to the same cores.
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    if count > usable_cores():
        settings["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"
    if sys.stderr.isatty():
        settings[TERMINAL_WIDTH] = str(shutil.get_terminal_size().columns)
    return {**settings, **os.environ}


def _die_with_parent() -> None:
    """If this process is killed, its ranks must not run on and hold the run's folder."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
