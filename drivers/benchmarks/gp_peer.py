"""emukit's two models, run by `gp_speed` in an environment of their own.

Each line of input names a model and a file of arrays; the answer is a line of JSON. The kernels
are squared exponentials with a length for each input; the optimiser starts once, on scaled data.
"""

import contextlib
import json
import sys
import time
from typing import Any

import numpy as np


def linear(data: Any) -> Any:
    """Fit the co-kriging model, and return its function that predicts."""
    import GPy
    from emukit.multi_fidelity import convert_lists_to_array, kernels, models

    x, y = convert_lists_to_array.convert_xy_lists_to_arrays(
        [data["coarse_x"], data["fine_x"]], [data["coarse_y"], data["fine_y"]]
    )
    parts = [GPy.kern.RBF(x.shape[1] - 1, ARD=True) for _ in range(2)]
    model = models.GPyLinearMultiFidelityModel(x, y, kernels.LinearMultiFidelityKernel(parts), 2)
    model.optimize()
    finest = {"output_index": np.ones((len(data["test_x"]), 1), int)}
    return lambda rows: model.predict(rows, Y_metadata=finest)


def nargp(data: Any) -> Any:
    """Likewise for the nonlinear model."""
    import GPy
    from emukit.multi_fidelity import convert_lists_to_array
    from emukit.multi_fidelity.models import non_linear_multi_fidelity_model as nonlinear

    x, y = convert_lists_to_array.convert_xy_lists_to_arrays(
        [data["coarse_x"], data["fine_x"]], [data["coarse_y"], data["fine_y"]]
    )
    parts = nonlinear.make_non_linear_kernels(GPy.kern.RBF, 2, x.shape[1] - 1, ARD=True)
    model = nonlinear.NonLinearMultiFidelityModel(x, y, 2, parts, optimization_restarts=1)
    model.optimize()
    return model.predict


def answer(name: str, path: str) -> dict[str, Any]:
    """The time to fit, and the predictions; or the reason for a failure."""
    data = dict(np.load(path))
    # GPy scales nothing, and finds no signal in the borehole's own units.
    centres, scales = ({k: f(data[f"coarse_{k}"], 0) for k in "xy"} for f in (np.mean, np.std))
    data = {name: (each - centres[name[-1]]) / scales[name[-1]] for name, each in data.items()}
    np.random.seed(0)
    began = time.process_time()
    try:
        predict = {"linear": linear, "nargp": nargp}[name](data)
        seconds = time.process_time() - began
        mean, variance = predict(np.c_[data["test_x"], np.ones(len(data["test_x"]))])
    except np.linalg.LinAlgError as error:
        return {"failure": str(error)}
    mean, deviation = centres["y"] + scales["y"] * mean, scales["y"] * np.sqrt(variance.clip(0))
    return {"seconds": seconds, "mean": mean[:, 0].tolist(), "std": deviation[:, 0].tolist()}


if __name__ == "__main__":
    import emukit.multi_fidelity.models  # noqa: F401 - imported before any clock starts

    for line in sys.stdin:
        with contextlib.redirect_stdout(sys.stderr):
            result = answer(*json.loads(line))
        print(json.dumps(result), flush=True)
