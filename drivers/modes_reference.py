"""Snapshots with known dynamic modes, for the modes benchmarks and tests."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

EXPONENTS = np.array([-0.004 + 0.31j, 0.002 + 0.83j, -0.01 + 1.9j])
"""Per step. Each has its conjugate too."""


def waves(
    times: ArrayLike, cells: int, sizes: ArrayLike = 1.0, noise: float = 0.0, seed: int = 0
) -> NDArray[np.float64]:
    """[time, cell]: three oscillations of these sizes, with random patterns."""
    random = np.random.default_rng(seed)
    courses = np.asarray(sizes) * np.exp(np.outer(np.asarray(times), EXPONENTS))
    values = np.hstack([courses.real, courses.imag]) @ random.standard_normal((6, cells))
    for row in values if noise else ():
        row += noise * random.standard_normal(cells)
    return np.asarray(values)


def distance(found: ArrayLike, expected: ArrayLike) -> float:
    """The furthest that a value of either set is from the nearest of the other."""
    gaps = abs(np.subtract.outer(np.asarray(found), np.asarray(expected)))
    return float(max(gaps.min(axis=0).max(), gaps.min(axis=1).max()))


def exponent_error(found: ArrayLike) -> float:
    """The distance from `EXPONENTS` and their conjugates."""
    return distance(found, np.concatenate([EXPONENTS, EXPONENTS.conj()]))
