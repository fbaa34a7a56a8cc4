"""Kingman's coalescent with exponential growth and infinite sites (section 9.5), in ms's units.

Time is in 4 N0 generations, theta = 4 N0 mu, and the population was N0 exp(-alpha t) at time t
ago. All four statistics follow from the site frequency spectrum, so no sequence is ever made.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc.bayes.prior import Floats
from hpc.bayes.simulators import Draws, Outputs, Plain
from hpc.runtime.compiled import compiled
from hpc.runtime.errors import InputError

STATISTICS = ("pairwise_distance", "segregating_sites", "tajimas_d", "fay_wu_h")
MOST_SEQUENCES = 100_000


class Coalescent(Plain):
    """The statistics of so many sequences, given `theta` and `alpha`. Either may be a constant."""

    def __init__(self, sequences: int = 20, **constants: float) -> None:
        if not 4 <= sequences <= MOST_SEQUENCES:
            raise InputError(
                f"The coalescent needs 4 to {MOST_SEQUENCES} sequences, not {sequences}."
            )
        super().__init__(lambda rng, theta, alpha: None, constants)
        self._sequences = sequences

    def prepare(self, nothing: Draws) -> None:
        self(nothing)

    def __call__(self, draws: Draws) -> Outputs:
        given = self.constants | draws.columns
        theta, alpha = (np.full(len(draws), given[name], float) for name in ("theta", "alpha"))
        generator = draws.generator
        sums = _simulate(
            generator.rng, generator.state, draws.states, theta, alpha, self._sequences
        )
        return _statistics(sums, self._sequences)


def spectrum_statistics(carriers: NDArray[Any], sequences: int) -> dict[str, float]:
    """The statistics of observed sites, given how many sequences carry each one's derived allele."""
    sums = np.array([[len(carriers)], [carriers.sum()], [(carriers**2).sum()]], dtype=np.float64)
    return {name: float(values[0]) for name, values in _statistics(sums, sequences).items()}


def _statistics(sums: Floats, n: int) -> dict[str, Floats]:
    """From the sums over sites of 1, i and i^2, where i of the n sequences carry the mutation."""
    sites, first, second = sums
    pairs = n * (n - 1) / 2
    pairwise = (n * first - second) / pairs
    # Tajima (1989). Without any site, D is taken to be 0.
    a1, a2 = (float(np.sum(1 / np.arange(1, n) ** power)) for power in (1, 2))
    e1 = ((n + 1) / (3 * (n - 1)) - 1 / a1) / a1
    c2 = 2 * (n**2 + n + 3) / (9 * n * (n - 1)) - (n + 2) / (a1 * n) + a2 / a1**2
    variance = e1 * sites + c2 / (a1**2 + a2) * sites * (sites - 1)
    tajima = (pairwise - sites / a1) / np.sqrt(np.where(sites > 0, variance, 1))
    return dict(zip(STATISTICS, (pairwise, sites, tajima, pairwise - second / pairs), strict=True))


@compiled
def _simulate(
    rng: Any, state: Any, states: NDArray[np.uint64], theta: Floats, alpha: Floats, n: int
) -> Floats:
    sums = np.zeros((3, len(states)))
    leaves, born, length = np.empty(n, np.int64), np.empty(n), np.empty(n + 1)
    for row in range(len(states)):
        for word in range(len(state)):
            state[word] = states[row, word]
        _branch_lengths(rng, alpha[row], leaves, born, length)
        for carriers in range(1, n):
            expected = theta[row] * length[carriers]
            if not 0 <= expected < 1e15:  # A shrinking population may never coalesce.
                sums[0, row] = np.nan
            elif expected > 0:
                sites = rng.poisson(expected)
                sums[0, row] += sites
                sums[1, row] += sites * carriers
                sums[2, row] += sites * carriers**2
    return sums


@compiled
def _branch_lengths(rng: Any, alpha: float, leaves: Any, born: Floats, length: Floats) -> None:
    """One genealogy: `length[i]` becomes the total length of the branches above i leaves."""
    leaves[:], born[:], length[:] = 1, 0.0, 0.0
    steady = 0.0  # The time in a population of constant size; growth only rescales it.
    for lineages in range(len(leaves), 1, -1):
        steady += rng.standard_exponential() / (lineages * (lineages - 1))
        time = np.log1p(alpha * steady) / alpha if alpha else steady
        one, other = int(rng.random() * lineages), int(rng.random() * (lineages - 1))
        other += other >= one
        length[leaves[one]] += time - born[one]
        length[leaves[other]] += time - born[other]
        leaves[one], born[one] = leaves[one] + leaves[other], time
        leaves[other], born[other] = leaves[lineages - 1], born[lineages - 1]
