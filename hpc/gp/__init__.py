"""Gaussian processes: the one core, and regression across fidelities (multiscale paper, 8)."""

from typing import TYPE_CHECKING

from hpc.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from hpc.gp.multifidelity import Fidelity as Fidelity
    from hpc.gp.multifidelity import MultiFidelity as MultiFidelity
    from hpc.gp.regressor import GaussianProcess as GaussianProcess

_HOMES = {
    "GaussianProcess": "regressor",
    "MultiFidelity": "multifidelity",
    "Fidelity": "multifidelity",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES, "torch")
