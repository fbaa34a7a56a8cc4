"""Both spin-ice jobs beside a table of the nearest-neighbour model, and the residual entropy.

python -m drivers.studies.spinice_thermodynamics PATH/TO/spinice_nearest_neighbour.txt   (3 min)

The table's columns are T, then the energy, the heat capacity and the monopole density, each with
its standard error, for 4,000 spins. z is our difference from it in combined standard errors.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import hpc

CELLS = [10, 10, 10]
NAGLE_ENTROPY = 0.2052
_MORE_TEMPERATURES = (0.08, 0.1, 0.12, 0.14, 0.17, 0.225, 0.275, 0.62, 0.85, 1.4, 4.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--ranks", type=int)
    options = parser.parse_args()
    table = np.loadtxt(options.table)
    listed = table[:, 0].tolist()
    cases = {
        "equilibrium": {
            "temperatures": [*listed, *_MORE_TEMPERATURES],
            "time": {"burn_in": 2000, "end": 22_000},
            "moves": {"loops": 0.005},
        },
        "kinetics": {"temperature": listed, "time": {"burn_in": 500, "end": 8500}},
    }
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            hpc.run(
                {"job": f"spinice.{job}", "cells": CELLS, **case},
                Path(folder) / job,
                ranks=options.ranks,
                figures=False,
            )
            for job, case in cases.items()
        ]
        equilibrium, kinetics = (run.result().sel(temperature=listed).squeeze() for run in runs)

    comparisons = (
        ("equilibrium", equilibrium, "energy_per_spin", 1),
        ("equilibrium", equilibrium, "heat_capacity", 3),
        ("equilibrium", equilibrium, "monopole_density", 5),
        ("kinetics", kinetics, "mean_energy_per_spin", 1),
        ("kinetics", kinetics, "mean_monopole_density", 5),
    )
    for job, result, name, column in comparisons:
        ours, error = result[name].values, result[f"{name}_error"].values
        z = (ours - table[:, column]) / np.hypot(error, table[:, column + 1])
        print(f"\n{job}, {name}: root-mean-square z {np.mean(z**2) ** 0.5:.2f}")
        for row in zip(listed, ours, error, table[:, column], z, strict=True):
            print("  T = {:4}  {:.6f} +- {:.6f}   table {:.6f}   z = {:+.1f}".format(*row))
    found = runs[0].summary
    print(
        f"\nheat-capacity peak {found['peak_heat_capacity']:.4f} at T = "
        f"{found['peak_temperature']:.3f} J; expected 0.279 near 0.41 J\n"
        f"residual entropy {found['residual_entropy']:.4f} +- {found['residual_entropy_error']:.4f}"
        f", {found['residual_entropy'] / NAGLE_ENTROPY - 1:+.2%} from {NAGLE_ENTROPY}"
    )


if __name__ == "__main__":
    main()
