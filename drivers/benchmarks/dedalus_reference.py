"""The moist reference case in Dedalus, for `convection_dedalus.py` to run in the peer's Python.

Arguments: modes along x and y, modes along z, the time stepper, its step and the dealiasing factor.
"""

import json
import logging
import sys
import time
from typing import Any

import dedalus.public as d3
import numexpr
import numpy as np

from drivers import moist_reference as reference


def build(modes: int, levels: int, stepper: str, dealias: float) -> tuple[Any, dict[str, Any]]:
    """The solver, with tau terms for the walls, and the fields that the series need."""
    rayleigh, prandtl = reference.PHYSICS["rayleigh"], reference.PHYSICS["prandtl"]
    coords = d3.CartesianCoordinates("x", "y", "z")
    dist = d3.Distributor(coords, dtype=np.float64)
    sides = [
        d3.RealFourier(coords[axis], modes, (0, length), dealias=dealias)
        for axis, length in zip("xy", reference.SIZE, strict=True)
    ]
    column = d3.ChebyshevT(coords["z"], levels, (0, 1), dealias=dealias)
    box = (*sides, column)
    ex, ey, ez = coords.unit_vector_fields(dist)
    x, y, z = dist.local_grids(*box)
    names: dict[str, Any] = {name: dist.Field(name=name, bases=box) for name in "pDM"}
    names |= {"u": dist.VectorField(coords, name="u", bases=box), "tp": dist.Field(name="tp")}
    for name in ("tD1", "tD2", "tM1", "tM2"):
        names[name] = dist.Field(name=name, bases=tuple(sides))
    for name in ("tu1", "tu2"):
        names[name] = dist.VectorField(coords, name=name, bases=tuple(sides))
    unknowns = list(names.values())

    def lift(tau: Any) -> Any:
        return d3.Lift(tau, column.derivative_basis(1), -1)

    lapse = dist.Field(bases=column)
    lapse["g"] = reference.PHYSICS["stratification"] * z
    names |= {f"grad_{q}": d3.grad(names[q]) + ez * lift(names[f"t{q}1"]) for q in "uDM"}
    names |= {"nu": np.sqrt(prandtl / rayleigh), "kappa": 1 / np.sqrt(prandtl * rayleigh)}
    names |= {"f": 1 / reference.PHYSICS["rossby"], "lift": lift, "lapse": lapse, "np": np}
    names |= {"ex": ex, "ey": ey, "ez": ez, "dz": lambda q: d3.Differentiate(q, coords["z"])}
    problem = d3.IVP(unknowns, namespace=names)
    for equation in (
        "trace(grad_u) + tp = 0",
        "dt(D) - kappa*div(grad_D) + lift(tD2) = -u@grad(D)",
        "dt(M) - kappa*div(grad_M) + lift(tM2) = -u@grad(M)",
        "dt(u) - nu*div(grad_u) + grad(p) + lift(tu2) = cross(u, curl(u) + f*ez)"
        " + ez*(M + D - lapse + np.abs(M - D + lapse))/2",
        *("D(z=0) = 0", "M(z=0) = 0", "u(z=0) = 0", "D(z=1) = 1/3", "M(z=1) = -1"),
        *("(ez@u)(z=1) = 0", "dz(ex@u)(z=1) = 0", "dz(ey@u)(z=1) = 0", "integ(p) = 0"),
    ):
        problem.add_equation(equation)
    solver = problem.build_solver(getattr(d3, stepper))

    place = {"x": x, "y": y, "z": z, "pi": np.pi}
    start = {name: numexpr.evaluate(text, place) for name, text in reference.INITIAL.items()}
    names["D"]["g"], names["M"]["g"] = start["D"], start["M"]
    names["u"]["g"] = np.broadcast_arrays(start["u"], start["v"], start["w"])
    u = names["u"]
    wanted = {"u": ex @ u, "v": ey @ u, "w": ez @ u, "zeta": ez @ d3.curl(u)}
    return solver, wanted | {name: 1 * names[name] for name in "DM"}


def measure(expressions: dict[str, Any], modes: int, levels: int) -> dict[str, float]:
    """The series, by spectral interpolation to a grid on which quadrature adds no error."""
    fields = {}
    for name, expression in expressions.items():
        field = expression.evaluate().copy()
        field.change_scales((64 / modes, 64 / modes, 128 / levels))
        fields[name] = field["g"].T
    angles = np.pi * (np.arange(128) + 0.5) / 128
    return reference.volume_means(fields, (1 - np.cos(angles)) / 2, np.sin(angles) * np.pi / 256)


def main() -> None:
    """Print the largest error and the seconds spent on setting up and on stepping."""
    logging.disable(logging.WARNING)
    modes, levels, stepper, step, dealias = json.loads(sys.argv[1])
    began = time.perf_counter()
    solver, expressions = build(modes, levels, stepper, dealias)
    setting_up, durations, rows = time.perf_counter() - began, [], []
    for moment in reference.TIMES:
        while solver.sim_time < moment - step / 2:
            began = time.perf_counter()
            solver.step(step)
            durations.append(time.perf_counter() - began)
        rows.append(measure(expressions, modes, levels))
    # The first step plans transforms and factorises matrices, which counts as setting up.
    stepping = float(np.median(durations)) * len(durations)
    error = max(reference.errors(rows).values())
    print(json.dumps([error, setting_up + sum(durations) - stepping, stepping]))


if __name__ == "__main__":
    main()
