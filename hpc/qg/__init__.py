"""Two-layer moist quasi-geostrophic turbulence (section 4.2 of the multiscale paper).

`hpc.qg.Simulation` is the solver; `equations.py` holds the physics.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpc.qg.case import Grid, Initial, Physics, QgCase, Time

if TYPE_CHECKING:
    from hpc.qg.diagnostics import measure
    from hpc.qg.simulation import Simulation
    from hpc.qg.stability import fastest_wave, growth_rate

_LATE = {
    "Simulation": "simulation",
    "measure": "diagnostics",
    "fastest_wave": "stability",
    "growth_rate": "stability",
}
__all__ = [
    "Grid",
    "Initial",
    "Physics",
    "QgCase",
    "Simulation",
    "Time",
    "fastest_wave",
    "growth_rate",
    "measure",
]


def __getattr__(name: str) -> Any:
    """Import the numerics on first use: checking a case does not need them."""
    if name not in _LATE:
        raise AttributeError(f"module 'hpc.qg' has no attribute {name!r}")
    return getattr(import_module(f"hpc.qg.{_LATE[name]}"), name)
