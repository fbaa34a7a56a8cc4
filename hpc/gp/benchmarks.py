"""The usual test functions for models across fidelities (Xiong, Qian and Wu 2013)."""

import numpy as np
from numpy.typing import NDArray

BOREHOLE = {
    "well_radius": (0.05, 0.15),
    "influence_radius": (100.0, 50_000.0),
    "upper_transmissivity": (63_070.0, 115_600.0),
    "upper_head": (990.0, 1110.0),
    "lower_transmissivity": (63.1, 116.0),
    "lower_head": (700.0, 820.0),
    "length": (1120.0, 1680.0),
    "conductivity": (9855.0, 12_045.0),
}
CURRIN = {"x1": (0.0, 1.0), "x2": (0.0, 1.0)}


def borehole(x: NDArray[np.float64], fine: bool = True) -> NDArray[np.float64]:
    """The flow of water through a borehole, in m3 a year."""
    well, influence, upper, upper_head, lower, lower_head, length, conductivity = x.T
    reach = np.log(influence / well)
    factor, offset = (2 * np.pi, 1.0) if fine else (5.0, 1.5)
    resistance = offset + 2 * length * upper / (reach * well**2 * conductivity) + upper / lower
    return np.asarray(factor * upper * (upper_head - lower_head) / (reach * resistance))


def currin(x: NDArray[np.float64], fine: bool = True) -> NDArray[np.float64]:
    """Currin's exponential function; the coarse one is its mean over four nearby points."""
    if not fine:
        shifts = [(a, b) for a in (-0.05, 0.05) for b in (-0.05, 0.05)]
        return np.asarray(np.mean([currin(x + shift) for shift in shifts], axis=0))
    first, second = x[:, 0], np.maximum(x[:, 1], 1e-12)
    ratio = np.polyval([2300, 1900, 2092, 60], first) / np.polyval([100, 500, 4, 20], first)
    return np.asarray(-np.expm1(-0.5 / second) * ratio)


BENCHMARKS = {"borehole": (borehole, BOREHOLE), "currin": (currin, CURRIN)}


def sample(
    name: str, count: int, fine: bool, rng: np.random.Generator
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Uniform random inputs of a benchmark, and its values there."""
    function, ranges = BENCHMARKS[name]
    lowest, highest = np.array(list(ranges.values())).T
    x = rng.uniform(lowest, highest, (count, len(ranges)))
    return x, function(x, fine)
