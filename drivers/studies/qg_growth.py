"""Growth from small noise in the nonlinear QG model, beside a file of linear growth rates.

python -m drivers.studies.qg_growth PATH/TO/qg_linear_growth.json            (1 min)
"""

import argparse
import json
from pathlib import Path

from drivers.qg_reference import grown_from_noise
from hpc.qg import Physics, fastest_wave


def main() -> None:
    """Print each case's rates, and the worst errors."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    worst_run = worst_theory = 0.0
    print("beta     r    L   tau_c  reference  our theory  our run")
    for case in json.loads(parser.parse_args().reference.read_bytes())["cases"]:
        for key, relaxation_time in (("k_sigma_tauc_0p15", 0.15), ("k_sigma_tauc_1em6", 1e-6)):
            physics = Physics(
                beta=case["beta"],
                drag=case["r"],
                latent_heating=case["L"],
                clausius_clapeyron=case["C"],
                evaporation=1000,
                relaxation_time=relaxation_time,
            )
            wavenumber, rate = case[key]
            theory, run = fastest_wave(physics)[1], grown_from_noise(physics, wavenumber, rate)
            worst_theory = max(worst_theory, abs(theory / rate - 1))
            worst_run = max(worst_run, abs(run / rate - 1))
            print(
                f"{case['beta']:4.2f}  {case['r']:4.2f}  {case['L']:3.1f}  {relaxation_time:6g}  "
                f"{rate:9.6f}  {theory:10.6f}  {run:8.6f}",
                flush=True,
            )
    print(f"Worst relative error: theory {worst_theory:.1e}, nonlinear run {worst_run:.1e}")


if __name__ == "__main__":
    main()
