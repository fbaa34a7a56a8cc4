"""What every registered job must hold."""

import inspect
from pkgutil import resolve_name

import pytest

from hpc.jobs.registry import JOBS, load_job
from hpc.runtime.lazy import Deferred


@pytest.mark.parametrize("name", JOBS)
def test_deferred_functions_exist_and_take_the_jobs_case(name):
    job = load_job(name)
    run, draw = (
        resolve_name(each.name) if isinstance(each, Deferred) else each
        for each in (job.run, job.draw)
    )
    case, _ = inspect.signature(run).parameters.values()
    assert issubclass(job.model, case.annotation)
    inspect.signature(draw).bind("folder")
