"""Six-month forecasts of Nino 3.4 from Pacific sea surface temperatures.

python -m drivers.studies.modes_sst PATH/TO/pacific_sst_anomaly_1970_2003.nc runs/study   (1 min)

Everything, the choice of settings included, is learned from 1970-1993. Forecasts start from each
month from December 1993 on, and are scored on 1994-2003.
"""

import argparse
from pathlib import Path
from typing import Any

import hpc

CASE = {
    "job": "modes.forecast",
    "variable": "sst_anomaly",
    "mask": "land",
    "train_until": 1993,
    "index": {"lat": [-5, 5], "lon": [190, 240]},
}
VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {"rank": 10, "delays": 1, "ridge": 0, "seasonal_dynamics": False, "hybrid": "none"},
    "autoencoder": {},
    "gp": {"hybrid": "gp"},
}


def main() -> None:
    """Print each model's skill."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    for name, settings in VARIANTS.items():
        case = CASE | settings | {"data": options.data}
        run = hpc.run(case, options.folder / name, resume=True, quiet=True)
        keys = ("rank", "delays", "ridge", "seasonal_dynamics", "latent")
        print(f"\n{name}:", {key: run.summary.get(key) for key in keys})
        scores = run.result().sel(lead=6)
        names = ["index_correlation", "index_rmse", "field_correlation", "field_rmse"]
        print(scores[names].to_dataframe()[names].round(3))
        print(f"The linear model's 95% intervals held {scores['index_coverage'].item():.0%}.")


if __name__ == "__main__":
    main()
