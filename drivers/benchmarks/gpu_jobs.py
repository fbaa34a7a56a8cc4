"""Each job that can use a GPU, shrunk, as a check of its result.h5."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hpc
from drivers.benchmarks.gpu_kernels import Check, Results
from hpc.runtime.device import DeviceName

_TRAINED = 1e-2
"""Training amplifies round-off. This is a guess, until it has been run on a GPU."""
_AEROSOLS = {"runs": 30, "validation_runs": 6, "particles": 2000, "time.step": 60}
_TRAINING = {f"simulated.{key}": n for key, n in _AEROSOLS.items()} | {"training.iterations": 12}
_TILED = {"mode": "decomposed", "tile": [3, 4, 4]}
_DECAY = """
import numpy as np

def decay(rng, rate):
    return np.stack([np.exp(-rate * t) + rng.normal(0, 0.02, len(rate)) for t in (1, 2, 3)], 1)
"""

_SOLVERS: dict[str, tuple[str, dict[str, Any], float, float]] = {
    "convection": ("clouds", {"grid.cells": [12, 8, 6]}, 0.5, 1e-9),
    "qg": ("qg-storms", {"grid.cells": [20, 14]}, 0.5, 1e-8),
    "spinice: kinetics": (
        "monopoles",
        {"cells": [12, 8, 8], "dynamics": _TILED, "time.burn_in": 1},
        4,
        0,
    ),
    "spinice: equilibrium": (
        "pauling",
        {"cells": [2, 2, 2], "ladder.count": 4, "time.burn_in": 0},
        400,
        0,
    ),
}
"""A bundled case, its settings, a third of its length, and the tolerance."""


def _result(case: Any, settings: dict[str, Any], device: DeviceName, **options: Any) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        options = {"out": folder, "ranks": 1, "workers": 1, "figures": False, **options}
        found = hpc.run(case, settings={"seed": 1} | settings, device=device, quiet=True, **options)
        variables = found.result().data_vars.items()
        return {str(name): each.values for name, each in variables if each.dtype.kind in "fiuc"}


def _in_thirds(case: str, settings: dict[str, Any], end: float, device: DeviceName) -> Results:
    """The middle third runs on the CPU, so that checkpoints move both ways."""
    with tempfile.TemporaryDirectory() as folder:
        for third, where in enumerate((device, "cpu", device), 1):
            until = settings | {"time.end": third * end}
            found = _result(case, until, where, out=folder, resume=True)
        return found


def _forecast(device: DeviceName) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        _result("combnn", _TRAINING | {"models": ["state-only"]}, "cpu", out=folder)
        modes = [{"number": 1e11, "diameter": 1e-7}]
        case = {"job": "aerosol.forecast", "model": f"{folder}/state-only.h5", "modes": modes}
        return _result(case, {}, device)


def _batched(device: DeviceName) -> Results:
    """A GPU draws other random numbers, so only the posterior is the same."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(_DECAY)
        case = {
            "job": "abc",
            "model": f"{folder}/model.py:decay",
            "batch": 5000,
            "prior": {"rate": {"distribution": "uniform", "loc": 0, "scale": 2}},
            "observed": np.exp(-0.7 * np.arange(1, 4)).tolist(),
        }
        rate = _result(case, {"sampler": "nearest", "simulations": 40_000}, device)["rate"]
        return {"mean": rate.mean(), "spread": rate.std()}


def _job(case: str, settings: dict[str, Any], tolerance: float) -> Check:
    return Check(partial(_result, case, settings), tolerance)


JOBS = {
    **{
        f"{name} job, resumed across devices": Check(
            partial(_in_thirds, case, keys, end), tolerance
        )
        for name, (case, keys, end, tolerance) in _SOLVERS.items()
    },
    "bayes: normal job": _job("normal", {"keep": 100, "simulations": 4000}, 1e-9),
    "bayes: coalescent job": _job("coalescent", {"keep": 100, "simulations": 4000}, 1e-9),
    "bayes: a batched function": Check(_batched, 0.01),
    "meam: evaluate job": _job("silicon-forces", {"synthetic.count": 2}, 1e-9),
    "meam: properties job": _job(
        "silicon-properties", {"md.duration": 0.05, "md.warming": 0}, 1e-5
    ),
    "torch: gp.multifidelity": _job("borehole", {"restarts": 0, "folds": 0}, _TRAINED),
    "torch: modes.forecast": _job(
        "lorenz-forecast", {"stop": 15, "horizon": 4, "iterations": 20, "delays": 2}, _TRAINED
    ),
    "torch: aerosol.train": _job("combnn", _TRAINING, _TRAINED),
    "torch: aerosol.forecast": Check(_forecast, _TRAINED),
    "torch: eo.retrieve": _job("leaf-area", {"table.count": 100}, _TRAINED),
    "torch: eo.emulate": _job("canopy-emulator", {"batch": 10, "simulations": 30}, _TRAINED),
    "torch: eo.population": _job(
        "leaf-traits",
        {"truth.count": 100, "emulator.simulations": 40, "emulator.batch": 20},
        _TRAINED,
    ),
}
