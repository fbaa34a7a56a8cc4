"""Fine-grid moist convection, predicted from many coarse runs and a few fine ones.

python -m drivers.studies.gp_convection runs/fidelities            (1 core-minute)

Three sweeps let one bubble rise, at Latin hypercube points in Ra, Pr and the stratification. Their
tables go into `gp.multifidelity` as they are; the third is its test. Resumes what the folder holds.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray

import hpc
from hpc.eo.forward import Box
from hpc.io.tables import read_table
from hpc.runtime.random import stream
from hpc.sweep.design import sweep

CASE = {
    "job": "convection",
    "grid": {"size": [4, 4], "precision": "float32"},
    "initial": {"bubbles": [{"centre": [2, 2], "radius": 0.7}], "noise": 0},
    "time": {"end": 12},
    "output": {"average_from": 0},
}
RANGES = {
    "physics.rayleigh": (4.0, 5.0),  # As log10.
    "physics.prandtl": (0.5, 1.5),
    "physics.stratification": (1.0, 1.5),
}
COARSE, FINE = [16, 16, 8], [48, 48, 24]
SWEEPS = {"coarse": (60, COARSE), "fine": (8, FINE), "test": (16, FINE)}
TARGETS = ["kinetic_energy", "cloud_water", "moist_flux"]


def main() -> None:
    """Run the sweeps and the job, and print each target's error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    folder, tables = arguments.folder, {}
    for name, (count, cells) in SWEEPS.items():
        points = Box.of(RANGES).hypercube(count, stream(0, name))
        points[:, 0] = 10 ** points[:, 0]
        rows = [dict(zip(RANGES, point, strict=True)) for point in points.round(3).tolist()]
        options = {"workers": arguments.workers, "resume": True, "figures": False}
        sweep(CASE, None, folder / name, rows=rows, settings={"grid.cells": cells}, **options)
        tables[name] = folder / name / "sweep.csv"
        seconds = read_table(tables[name]).numbers("stepping_seconds")
        print(f"{name}: {count} runs on {cells}, {seconds.mean():.3f} s of stepping each")
    case = {
        "job": "gp.multifidelity",
        "inputs": list(RANGES),
        "target": TARGETS,
        "logarithms": ["physics.rayleigh", *TARGETS],
        "test": tables["test"],
    }
    levels = {"both": [tables["coarse"], tables["fine"]], "coarse_only": [tables["coarse"]]}
    for name, paths in levels.items():
        finished = hpc.run(case | {"levels": paths}, folder / name, resume=True, quiet=True)
        show(name, finished.result())
        print(f"{name}: coverage {finished.summary['test']['coverage_95']:.0%}")


def show(name: str, result: xarray.Dataset) -> None:
    """The RMS error of each model, in per cent of each target."""
    errors = 10 ** (result["test_mean"] - result["test_observed"]) - 1
    for model, row in zip(result["model"].values, errors.values, strict=True):
        percent = 100 * np.sqrt(np.mean(row**2, 0))
        cells = (f"{target} {value:.1f}%" for target, value in zip(TARGETS, percent, strict=True))
        print(f"{name}, {model}: {', '.join(cells)}")


if __name__ == "__main__":
    main()
