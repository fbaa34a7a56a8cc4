"""Modes and forecasts from snapshots of fields (sections 6 and 7 of the multiscale paper)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpc.modes.estimators import DMD, PCA
    from hpc.modes.hybrid import HybridForecaster
    from hpc.modes.linear import LinearInverseModel

__all__ = ["DMD", "PCA", "HybridForecaster", "LinearInverseModel"]
_HOMES = dict(zip(__all__, ("estimators", "estimators", "hybrid", "linear"), strict=True))


def __getattr__(name: str) -> Any:
    """Import the numerics on first use: checking a case does not need them."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
