"""Kingman's coalescent with exponential growth and infinite sites (section 9.5), in ms's units.

Time is in 4 N0 generations, theta = 4 N0 mu, and the population was N0 exp(-alpha t) at time t
ago. All four statistics follow from the site frequency spectrum, so no sequence is ever made.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc.bayes.prior import Floats
from hpc.bayes.simulators import Bundled, Draws, Outputs
from hpc.runtime.compiled import compiled, inlined
from hpc.runtime.errors import InputError
from hpc.runtime.task_streams import fill_uniform

STATISTICS = ("pairwise_distance", "segregating_sites", "tajimas_d", "fay_wu_h")
MOST_SEQUENCES = 100_000
_SHORT_INVERSION = 40


class Coalescent(Bundled):
    """The statistics of so many sequences, given `theta` and `alpha`. Either may be a constant."""

    def __init__(self, sequences: int = 20, **constants: float) -> None:
        if not 4 <= sequences <= MOST_SEQUENCES:
            raise InputError(
                f"The coalescent needs 4 to {MOST_SEQUENCES} sequences, not {sequences}."
            )
        super().__init__(lambda rng, theta, alpha: None, constants)
        self._sequences = sequences

    def __call__(self, draws: Draws) -> Outputs:
        theta, alpha = self.arrays(draws, "theta", "alpha")
        generator = draws.generator
        sums = _simulate(
            generator.rng, generator.state, draws.states, theta, alpha, self._sequences
        )
        return _statistics(sums, self._sequences)


def spectrum_statistics(carriers: NDArray[Any], sequences: int) -> dict[str, float]:
    """Of observed sites, given how many sequences carry each one's derived allele."""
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
    sums, lots = np.empty((3, len(states))), np.empty(3 * n)
    waits, picks, counts = lots[:n], lots[n : 2 * n], lots[2 * n :]
    times, length, born, leaves = np.empty(n), np.empty(n), np.empty(n), np.empty(n, np.uint64)
    for row in range(len(states)):
        fill_uniform(states[row], lots, state)
        _coalescence_times(waits, alpha[row], times)
        _branch_lengths(picks, times, leaves, born, length)
        sites = first = second = 0.0
        for carriers in range(1, n):
            expected = theta[row] * length[carriers]
            if 0 <= expected < _SHORT_INVERSION:
                count = _poisson_quantile(counts[carriers], expected)
            else:  # A shrinking population may never coalesce.
                count = rng.poisson(expected) if 0 < expected < 1e15 else np.nan
            sites += count
            first += count * carriers
            second += count * carriers * carriers
        sums[0, row], sums[1, row], sums[2, row] = sites, first, second
    return sums


@inlined
def _coalescence_times(uniforms: Floats, alpha: float, times: Floats) -> None:
    """`times[k]` is when k + 1 lineages become k, which at constant size has the rate k (k + 1)."""
    steady = 0.0
    for left in range(len(times) - 1, 0, -1):
        steady -= np.log(1 - uniforms[left]) / (left * (left + 1))
        times[left] = steady
    for left in range(1, len(times)):
        # Growth only rescales time, to log1p(x)/alpha. This is that to 12 digits, and faster.
        steady, x = times[left], alpha * times[left]
        times[left] = np.log(1 + x) / alpha if abs(x) > 1e-4 else steady * (1 - x / 2 + x * x / 3)


@inlined
def _branch_lengths(
    uniforms: Floats, times: Floats, leaves: Any, born: Floats, length: Floats
) -> None:
    """Join random pairs. `length[i]` becomes the total length of the branches above i leaves."""
    for place in range(len(leaves)):
        leaves[place], born[place], length[place] = 1, 0.0, 0.0
    for left in range(len(leaves) - 1, 0, -1):
        lot = uniforms[left] * (left + 1)  # Its whole part picks one lineage, the rest the other.
        first = int(lot)
        second = int((lot - first) * left)
        one, other = np.uint64(first), np.uint64(second + (second >= first))
        time, below_one, below_other = times[left], leaves[one], leaves[other]
        age_one, age_other = time - born[one], time - born[other]
        leaves[one], born[one] = below_one + below_other, time
        leaves[other], born[other] = leaves[left], born[left]
        length[below_one] += age_one
        length[below_other] += age_other


@inlined
def _poisson_quantile(level: float, expected: float) -> float:
    """For a small mean, at which NumPy would draw a number for each event."""
    if expected == 0:
        return 0.0
    count, term = 0.0, np.exp(-expected)
    level -= term
    while level > 0 and term > 1e-30:
        count += 1
        term *= expected / count
        level -= term
    return count
