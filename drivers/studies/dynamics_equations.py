"""Equations of real series: lynx and hare, and the components of Pacific surface temperature.

python -m drivers.studies.dynamics_equations PATH/TO/fields runs/study        (30 s)

The paper fits the first two components of twelve biosphere indices, and reports R = 0.75.
"""

import argparse
from pathlib import Path

import hpc


def main() -> None:
    """Run each case, which prints its equations and its test."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    field = options.data / "pacific_sst_anomaly_1970_2003.nc"
    pca = {"job": "modes.pca", "data": field, "variable": "sst_anomaly", "mask": "land", "rank": 6}
    components = hpc.run(pca, options.folder / "pca", resume=True, quiet=True, ranks=1).folder
    cases = {
        "lynx": {"data": options.data / "hudson-bay-lynx-hare.csv"},
        "sst_2": {"data": components},
        "sst_2_half_years": {"data": components, "half_width": 6},
        "sst_4": {"data": components, "variables": [f"PC{n}" for n in range(1, 5)]},
    }
    for name, keys in cases.items():
        run = hpc.run({"job": "dynamics.discover", **keys}, options.folder / name, resume=True)
        for variable, terms in run.summary["equations"].items():
            chances = run.summary["probabilities"][variable]
            print(name, variable, "probabilities:", {t: chances.get(t, 0) for t in terms})
        print(name, "share of the last quarter's changes:", run.summary["test"], flush=True)


if __name__ == "__main__":
    main()
