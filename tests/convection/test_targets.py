"""The solver's kernels as machine code: vectorised on the CPU, and the same results as CUDA."""

import platform
import re
from importlib.util import find_spec

import numpy as np
import pytest

from hpc.convection import Grid, Initial, Physics, Simulation, Time, simulation
from hpc.convection.maps import Views
from hpc.runtime import cpu, numba_target
from hpc.runtime.kernels import is_cell, used_globals
from tests.conftest import need, unavailable

HOT = (
    *("advance_velocity", "advance_scalars", "advance_bounded_scalars", "peak_crossing_rate"),
    *("_fold_divergence", "_unfold", "_correct", "_untangle", "_mix_mirrored"),
    *("_eliminate", "_substitute", "_apply_pressure", "_accumulate"),
)


def exercise(precision, scheme, diffusion, cells=(12, 6, 5), stretching=1.0):
    """Launch every kernel, and return all that they computed."""
    grid = Grid(
        size=(3, 2), cells=cells, stretching=stretching, scalar_scheme=scheme, precision=precision
    )
    run = Simulation(Physics(rayleigh=1e4, rossby=2), grid, Time(vertical_diffusion=diffusion))
    run.start(Initial(u="0.3*sin(pi*y)*z", w="0.2*cos(2*pi*x/3)", noise=0.3))
    run.advance_to(0.3)
    views, (series, profiles) = Views(run), run.measure()
    computed = (
        {name: run.field(name) for name in "uvwDM"} | series | {"profiles": list(profiles.values())}
    )
    return computed | {
        "path": views.cloud_path,
        "spin": views.low_vorticity,
        "cut": views.section(2),
    }


@pytest.fixture
def compiled(monkeypatch):
    """The kernels and argument types that the CPU is asked for."""
    seen = {}

    def spy(kernel, real, arguments):
        seen[kernel] = real, numba_target.argument_types(kernel, real, arguments)
        return numba_target.compile_loop(kernel, real, arguments)

    monkeypatch.setattr(cpu, "compile_loop", spy)
    return seen


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_hot_loops_are_vectorised_and_stay_in_float32(compiled):
    exercise("float32", "centred", "explicit", cells=(8, 4, 64), stretching=0)
    exercise("float32", "bounded", "implicit")
    assert set(HOT) <= {kernel.function.__name__ for kernel in compiled}
    for kernel, (real, types) in compiled.items():
        if (name := kernel.function.__name__) in HOT:
            loop = numba_target.dispatcher(kernel, real, types, disk=False)
            assembly = loop.inspect_asm(loop.signatures[0])
            assert re.search(r"(add|sub|mul|fmadd\d+)ps\s", assembly), name
            assert name == "_accumulate" or not re.search(r"cvtps2pd|cvtss2sd", assembly), name


def test_no_name_is_one_that_cupy_corrupts(compiled):
    exercise("float32", "centred", "explicit")
    exercise("float32", "bounded", "implicit")
    waiting = [kernel.function for kernel in compiled]
    for function in waiting:
        waiting += filter(is_cell, used_globals(function).values())
        names = (function.__name__, *function.__code__.co_varnames)
        assert not any(re.search(r"in\d", name) for name in names), names


@pytest.mark.parametrize(
    ("precision", "scheme", "diffusion", "tolerance"),
    [("float64", "centred", "implicit", 1e-12), ("float32", "bounded", "explicit", 1e-4)],
)
def test_generated_cuda_matches_numba(
    precision, scheme, diffusion, tolerance, tmp_path, monkeypatch
):
    need("g++")
    if not find_spec("cupy"):
        unavailable("CuPy is not installed")
    from tests.runtime.emulated_gpu import EmulatedGpu

    expected = exercise(precision, scheme, diffusion)
    device = EmulatedGpu(precision, tmp_path)
    monkeypatch.setattr(simulation, "open_device", lambda *_: device)
    for name, values in exercise(precision, scheme, diffusion).items():
        np.testing.assert_allclose(values, expected[name], tolerance, tolerance, err_msg=name)

    assert len(device.sources) > 10
    device.compile_for_real_cards()
