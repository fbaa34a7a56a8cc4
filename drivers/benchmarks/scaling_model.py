"""Predicted efficiency on many ranks, from one core's time and the messages of a step."""

from collections.abc import Callable
from typing import Any

from drivers.benchmarks.scaling_problems import PROBLEMS
from hpc.convection import traffic as convection
from hpc.jobs.casefile import load_case
from hpc.jobs.model import Case
from hpc.runtime.errors import InputError
from hpc.runtime.network import Network

RANKS = (1, 4, 16, 64, 256, 1024, 4096)


def _convection(case: Any, ranks: int, network: Network, seconds: float) -> float:
    nx, ny, nz = case.grid.cells
    cuts = convection.choose_process_grid(case.grid, ranks, network.ranks_per_node)
    return convection.step_seconds(case.grid, cuts, network, seconds / (nx * ny * nz))


STEP_SECONDS: dict[str, Callable[[Any, int, Network, float], float]] = {
    "convection": _convection,
}
"""Of a case on so many ranks, given the seconds that all its work takes on one."""


def predict(case: Case, step_seconds: float, network: Network) -> list[dict[str, Any]]:
    """Weak scaling from this case, and strong scaling of the one that fills 256 ranks."""
    if case.job not in STEP_SECONDS:
        return []

    def efficiency(size: int, ranks: int) -> float | None:
        grown = load_case(case, PROBLEMS[case.job].grow(case, size))
        nodes = network._replace(ranks_per_node=min(ranks, network.ranks_per_node))
        seconds = STEP_SECONDS[case.job](grown, ranks, nodes, size * step_seconds)
        return size * step_seconds / (ranks * seconds)

    rows = []
    for ranks in RANKS:
        for scaling, size in (("weak", ranks), ("strong", 256)):
            try:
                found = efficiency(size, ranks)
            except InputError:  # The job cannot be so large, or be cut so finely.
                continue
            rows.append({"job": case.job, "scaling": scaling, "count": ranks, "efficiency": found})
    return rows
