"""Latent forces in real soil moisture: figure 7 of the Earth observation paper, and the rain.

python -m drivers.studies.dynamics_soil PATH/TO/soil runs/study        (1 min; needs torch)

Hawaii: each sensor's first two years are withheld in turn. Cerbara: the rain is read only to score.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import hpc
from hpc.gp import GaussianProcess
from hpc.io.tables import read_table
from hpc.jobs.figures import figure

CERBARA: dict[str, dict[str, Any]] = {"gaussian": {}, "sparse": {"sparse": True}}


def hawaii(data: Path, folder: Path) -> None:
    """Print the errors on the withheld years."""
    table = read_table(data)
    dates = table.dates("time").astype("datetime64[D]")
    print("withheld  readings  latent forces  GP alone  regression  coverage  e-folding days")
    for sensor in ("smap", "smos", "ascat"):
        first = dates[np.isfinite(table.numbers(sensor))][0]
        withhold = {sensor: [str(first), str(first + np.timedelta64(730, "D"))]}
        case = {"job": "dynamics.forces", "data": data, "withhold": withhold}
        run = hpc.run(case, folder / sensor, resume=True, quiet=True)
        one, scores = run.result().sel(sensor=sensor), run.summary["withheld"][sensor]
        days = ((one["time"].values - first) / np.timedelta64(1, "D"))[:, None]
        seen, hidden = (np.isfinite(one[name].values) for name in ("observed", "withheld"))
        alone = GaussianProcess("matern32").fit(days[seen], one["observed"].values[seen])
        error = np.sqrt(
            np.mean((alone.predict(days[hidden]) - one["withheld"][hidden].values) ** 2)
        )
        print(
            f"{sensor:8}  {scores['readings']:8}  {scores['rmse']:13.4g}  {error:8.4g}  "
            f"{scores['regression_rmse']:10.4g}  {scores['coverage']:8.1%} ",
            *(f"{name} {time:.1f}" for name, time in run.summary["e_folding"].items()),
        )


def cerbara(data: Path, folder: Path) -> None:
    """Print the correlation of each force with the rain of the same day, and draw them."""
    table = read_table(data)
    rain, changes = table.numbers("rain"), np.diff(table.numbers("soil_moisture"))
    print(f"Cerbara, plain differences: {np.corrcoef(changes, rain[1:])[0, 1]:.3f}")
    case = {"job": "dynamics.forces", "data": data, "variables": "soil_moisture"}
    with figure(folder / "rain.png", 3, panel=(9, 1.7), sharex=True) as (_, axes):
        axes[0].plot(table.dates("time"), rain, lw=0.8)
        axes[0].set_ylabel("rain (mm)")
        for axis, (name, keys) in zip(axes[1:], CERBARA.items(), strict=True):
            run = hpc.run(
                case | keys | {"averaged_over": 1}, folder / name, resume=True, quiet=True
            )
            force = run.result()["force"][:, 0]
            axis.plot(force["time"], force, "k", lw=0.8)
            axis.set_ylabel(f"{name} force")
            print(f"Cerbara, {name} force: {np.corrcoef(force, rain)[0, 1]:.3f}")


def main() -> None:
    """Run both sites."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    hawaii(options.data / "hawaii_soil_moisture.csv", options.folder)
    cerbara(options.data / "cerbara_2011.csv", options.folder)


if __name__ == "__main__":
    main()
