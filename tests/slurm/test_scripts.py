"""The batch scripts, submitted as they ship."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest
import xarray

import hpc
from hpc.jobs.execute import read_summary
from hpc.jobs.folder import read_status
from hpc.runtime.ray_session import LOOPBACK_ONLY
from tests.conftest import need, unavailable
from tests.loopback import on_loopback, wait_for
from tests.slurm.cluster import output, slurm, submit, wait_until_ended

CLOUDS = {"grid.cells": [32, 32, 12], "time.end": 40}
SLOW_MODEL = """
import time
def simulate(rng, rate):
    time.sleep(0.01)
    return rng.poisson(rate, 20)
"""
ABC = """
job = "abc"
model = "model.py:simulate"
truth = { rate = 4 }
summary = ["mean"]
keep = 100
simulations = 1500
prior.rate = { distribution = "gamma", a = 2, scale = 3 }
"""


@pytest.fixture(autouse=True)
def _can_run_slurm():
    need("slurmctld")
    if os.geteuid():
        unavailable("Slurm's daemons need root")


def interrupt(job, *which):
    """Send the signal that Slurm sends before the time limit."""
    folder = Path(f"runs/job-{job}")

    def running():
        assert output("squeue", "-h", "-j", job), Path(f"slurm-{job}.out").read_text()
        return read_status(folder)["state"] == "running"

    wait_for(running, 300)
    output("scancel", "--signal=USR1", *which, job)
    wait_for(lambda: "Restarts=1" in output("scontrol", "show", "job", job))
    return folder


def mpi_job():
    settings = [word for key, value in CLOUDS.items() for word in ("--set", f"{key}={value}")]
    with slurm():
        job = submit("mpi.sbatch", "--nodes=2 --ntasks=2", "clouds", "--no-figures", *settings)
        folder = interrupt(job)
        assert "with a checkpoint" in wait_until_ended(job)
        unconnected = ["srun", "--mpi=none", "--ntasks=2", "hpc", "run", "clouds"]
        refused = subprocess.run(unconnected, capture_output=True, text=True)
    assert refused.returncode == 2
    assert refused.stderr.count("--mpi=pmi2") == 1
    assert read_summary(folder)["ranks"] == 2
    unbroken = hpc.run("clouds", settings=CLOUDS, ranks=2, figures=False)
    xarray.testing.assert_identical(xarray.load_dataset(folder / "result.h5"), unbroken.result())


def ray_job():
    os.environ.update(LOOPBACK_ONLY)  # With this, `ray start` lets no second node join.
    Path("model.py").write_text(SLOW_MODEL)
    Path("abc.toml").write_text(ABC)
    with slurm():
        job = submit("ray.sbatch", "--nodes=1 --cpus-per-task=2", "abc.toml", "--no-figures")
        folder = interrupt(job, "--batch")
        assert "Stopped" in wait_until_ended(job)
        names = [child.name() for child in psutil.Process().children(recursive=True)]
        assert not {"raylet", "gcs_server"} & set(names)
    summary = read_summary(folder)
    assert summary["pool"]["workers"] == 2
    Path("model.py").write_text(SLOW_MODEL.replace("0.01", "0"))
    assert (
        hpc.run("abc.toml", workers=1, figures=False).summary["posterior"] == summary["posterior"]
    )


def test_an_mpi_job_requeues_itself_and_equals_an_unbroken_run():
    on_loopback(mpi_job)


def test_a_pool_job_runs_on_ray_and_requeues_itself():
    on_loopback(ray_job)
