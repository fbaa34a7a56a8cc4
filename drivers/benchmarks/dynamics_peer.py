"""PySINDy, run by `dynamics_speed` in an environment of its own.

It reads trajectories from the file that it is given, and prints a line of JSON for each seed and
setting: its defaults, and its weak form at several widths and thresholds.
"""

import itertools
import json
import sys
import time
import warnings
from typing import Any

import numpy as np


def fit(times: list[Any], values: list[Any], width: int, threshold: float) -> Any:
    """Quadratic equations. A width of 0 means finite differences; else it is half a window."""
    import pysindy

    optimiser, library = pysindy.STLSQ(threshold), pysindy.PolynomialLibrary(2)
    if not width:
        return pysindy.SINDy(optimiser, library).fit(values, times).coefficients()
    # Its weak library is bound to one grid, so each trajectory gets its own.
    terms, changes = [], []
    for t, x in zip(times, values, strict=True):
        options = {"spatiotemporal_grid": t, "K": len(t) // width, "H_xt": width * (t[1] - t[0])}
        weak = pysindy.WeakPDELibrary(function_library=library, **options)
        terms.append(np.asarray(weak.fit_transform(x)))
        changes.append(np.asarray(weak.convert_u_dot_integral(x)))
    design, target = np.concatenate(terms), np.concatenate(changes)
    scale = np.sqrt(np.mean(target**2))
    # Its default ridge penalty would shrink large coefficients under the threshold.
    return pysindy.STLSQ(threshold, alpha=1e-10).fit(design / scale, target / scale).coef_


def main() -> None:
    """Fit every seed with every setting."""
    warnings.simplefilter("ignore")
    data = np.load(sys.argv[1])
    times = np.split(data["times"], data["cuts"])
    fit(times, np.split(data["values"][0], data["cuts"]), 0, 0.1)
    for width, threshold in [(0, 0.1), *itertools.product((20, 50), data["thresholds"].tolist())]:
        for seed, values in enumerate(data["values"]):
            np.random.seed(seed)
            began = time.process_time()
            found = np.asarray(fit(times, np.split(values, data["cuts"]), width, threshold))
            answer = {"coefficients": found.tolist(), "seconds": time.process_time() - began}
            print(json.dumps({"setting": f"width {width}, threshold {threshold:.2g}", **answer}))


if __name__ == "__main__":
    main()
