"""Gaussian processes: the one core, and regression across fidelities (multiscale paper, 8)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpc.runtime.extras import require

if TYPE_CHECKING:
    from hpc.gp.regressor import GaussianProcess as GaussianProcess

_HOMES = {"GaussianProcess": "regressor"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use: checking a case does not need torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'hpc.gp' has no attribute {name!r}")
    require("torch")
    return getattr(import_module(f"hpc.gp.{_HOMES[name]}"), name)
