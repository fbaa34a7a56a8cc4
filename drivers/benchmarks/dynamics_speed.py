"""Equation discovery beside PySINDy, and the time that latent forces take.

python -m drivers.benchmarks.dynamics_speed discover --pysindy PYTHON        (3 min)
python -m drivers.benchmarks.dynamics_speed forces                           (1 min)

PYTHON is the interpreter of an environment that has PySINDy. Its weak form is also given
thresholds that are set from the true coefficients, which no user knows. Times are CPU times, on
one thread. A success has exactly the right terms, with each coefficient within 5%.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from drivers.benchmarks import dynamics_peer
from hpc.dynamics import LatentForces, SparseDynamics, synthetic
from hpc.runtime.random import stream


def discover(name: str, seeds: int, python: str | None) -> None:
    """Print the successes and the median time of each contender."""
    equations, exact = synthetic.SYSTEMS[name].equations, synthetic.trajectories(name)
    model = SparseDynamics(list(equations))
    truth = np.array([[row.get(t, 0) for t in model.library.names] for row in equations.values()])
    noisy = [synthetic.with_noise(exact, 0.05, stream(seed, "noise")) for seed in range(seeds)]
    times, results = [each.times for each in exact], defaultdict(list)
    for records in noisy:
        began = time.process_time()
        model.fit(times, [each.values for each in records])
        results["ours, defaults"].append((model.coefficients_, time.process_time() - began))
    if python:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                path := Path(folder, "data.npz"),
                times=np.concatenate(times),
                cuts=np.cumsum([len(each) for each in times])[:-1],
                values=[np.concatenate([each.values for each in records]) for records in noisy],
                thresholds=[0.1, 0.5 * np.abs(truth[truth != 0]).min()],
            )
            lines = subprocess.check_output([python, dynamics_peer.__file__, path]).splitlines()
        for answer in map(json.loads, lines):
            found = np.array(answer["coefficients"]), answer["seconds"]
            results[f"PySINDy, {answer['setting']}"].append(found)
    for contender, fits in results.items():
        right = [c for c, _ in fits if np.array_equal(c != 0, truth != 0)]
        errors = [np.abs(c[truth != 0] / truth[truth != 0] - 1).max() for c in right]
        print(
            f"{name:15} {contender:36} {sum(e <= 0.05 for e in errors):2}/{seeds}, "
            f"{np.median([seconds for _, seconds in fits]):.3f} s; right terms {len(right):2}, "
            f"worst coefficient {max(errors, default=np.nan):.1%}",
            flush=True,
        )


def forces() -> None:
    """Print the time of a fit with default settings, and what it recovers."""
    LatentForces(1).fit(*synthetic.driven_sensors(100, stream(0, "compiling")))
    print("truth: e-folding", synthetic.E_FOLDING, "noise", synthetic.NOISE)
    for days, jitter in (3653, 0.0), (100_000, 0.0), (100_000, 0.01):
        rng = stream(0, "sensors", days)
        times, values = synthetic.driven_sensors(days, rng, missing=0)
        times, began = times + jitter * rng.random(days), time.process_time()
        model = LatentForces().fit(times, values)
        fitted = time.process_time()
        model.predict(times)
        print(
            f"{days:7,} {'uneven' if jitter else 'even'} times: fit {fitted - began:.1f} s, "
            f"predict {time.process_time() - fitted:.1f} s; {len(model.length_)} force, e-folding "
            f"{model.e_folding_.round(2)}, noise {model.noise_.round(4).tolist()}",
            flush=True,
        )


def main() -> None:
    """Run one of the two."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["discover", "forces"])
    parser.add_argument("--pysindy")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    if options.what == "forces":
        return forces()
    for name in synthetic.SYSTEMS:
        discover(name, options.seeds, options.pysindy)
    return None


if __name__ == "__main__":
    main()
