"""Steps pyqg or Brown's moist QG code, in the peer's own Python, for `qg_speed`.

Takes the path of an .npz file with the request, and replaces it with q1 and each step's seconds.
"""

import contextlib
import io
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

Peer = tuple[Callable[[], None], Callable[[], Any]]


def start_pyqg(request: Any) -> Peer:
    """Equal layers, for which rd = lambda/sqrt 2. Its own filter damps the smallest scales."""
    model = import_module("pyqg").QGModel(
        nx=len(request["psi1"]),
        L=float(request["size"]),
        dt=float(request["step"]),
        beta=0.78,
        rek=0.16,
        rd=0.5**0.5,
        delta=1.0,
        U1=0.5,
        U2=-0.5,
        log_level=0,
        tavestart=1e30,
        twrite=10**9,
    )
    model.set_q1q2(request["q1"], request["q2"])
    return model._step_forward, lambda: model.q[0]


def start_brown(request: Any) -> Peer:
    """The settings of its own Make_MQG_paramfile.py, with L = 0.5 and tau_c = 0.15."""
    sys.path.insert(0, str(request["folder"]))
    vars(np).setdefault("bool", bool)  # It uses this name, which NumPy 1.24 to 1.26 lack.
    code, cells = import_module("Moist_QG"), len(request["psi1"])
    model = code.Moist_QG(cells, cells, length=np.full(2, request["size"]))
    viscosity = float(request["hyperviscosity"])
    model.param.set_dry_parameters(RWN=np.ones(2), dissipation_coeff=viscosity)
    model.param.set_moist_parameters(latent_heating=0.5, evaporation=1000.0)
    model.param.set_time_parameters(dt=float(request["step"]), Nstep=0, Nout=1, tau=0.15)
    model.initial_conditions()
    model.var.psi_hat[:] = np.fft.rfft2([request["psi1"], request["psi2"]])
    model.var.psi_hat[:, 0, 0] = 0
    # Its water is L m, and its mean stands for the mean surplus over 1 + C L.
    model.var.water_content_hat[0] = 0.5 * np.fft.rfft2(request["m"])
    model.var.water_content_hat[0, 0, 0] = 0.5 * 0.15 * 1000 / 2 * cells**2
    model.potential_vorticity_2L()
    model.var.mean_precip, model.var.precip = 0.0, 0.0
    stepper = code.Timestepping_AB3IF(model)
    with contextlib.redirect_stdout(io.StringIO()):
        stepper.timestepping()
    return stepper.timestep, lambda: np.fft.irfft2(model.var.pv_hat[0])


def main() -> None:
    """Do what the file asks."""
    request = dict(np.load(sys.argv[1]))
    step, upper = (start_brown if "folder" in request else start_pyqg)(request)
    seconds = []
    for _ in range(int(request["steps"])):
        began = time.process_time()
        step()
        seconds.append(time.process_time() - began)
    np.savez(sys.argv[1], q1=upper(), seconds=seconds)


if __name__ == "__main__":
    main()
