"""The integers from which every series follows. Flips keep them up to date, so sampling is free.

Being integers, they add up to the same bits in any order and over any ranks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc.runtime.kernels import Array, Index, cell, kernel
from hpc.spinice.lattice import AXES

EVENTS, PRESENT, DIPOLAR_ENERGY = 0, 1, 2
SPIN_SUM = 3
"""The first of four columns, one for each sublattice."""
CHARGED = 7
"""The first of five columns: the tetrahedra with |Q| = 0 to 4."""
COLUMNS = 12


@cell
def note_flip(tally: Array, row: int, alpha: int, spin: int, upper: int, lower: int) -> None:
    """Count a flip, given the spin and the sums over its two tetrahedra before it."""
    tally[row, EVENTS] += 1
    tally[row, SPIN_SUM + alpha] -= 2 * spin
    tally[row, CHARGED + abs(upper)] -= 1
    tally[row, CHARGED + abs(lower)] -= 1
    tally[row, CHARGED + abs(upper - 2 * spin)] += 1
    tally[row, CHARGED + abs(lower - 2 * spin)] += 1


@kernel("tally", along=2)
def count_all(at: Index, spins: Array, tally: Array) -> None:
    """Tally each row of cells from scratch; `spins` has a ghost cell on every side."""
    i, j, k = at
    upper = 0
    for alpha in range(4):
        spin = spins[i, j, k, alpha]
        upper += spin
        tally[i, j, SPIN_SUM + alpha] += spin
        tally[i, j, PRESENT] += abs(spin)
    lower = spins[i, j, k, 0] + spins[i - 1, j, k, 1] + spins[i, j - 1, k, 2]
    tally[i, j, CHARGED + abs(upper)] += 1
    tally[i, j, CHARGED + abs(lower + spins[i, j, k - 1, 3])] += 1


def energy(tally: NDArray[Any], unit: float | None, zeeman: NDArray[Any]) -> NDArray[np.float64]:
    """Equation 4, (J/4) sum Q^2, or DIPOLAR_ENERGY in its `unit`; plus that in a field vector."""
    own = (
        unit * tally[..., DIPOLAR_ENERGY] if unit else tally[..., CHARGED:] @ np.arange(5) ** 2 / 4
    )
    return np.asarray(own - (zeeman * moment(tally)).sum(axis=-1))


def moment(tally: NDArray[Any]) -> NDArray[np.float64]:
    """The sum of the spins' unit vectors, along the cubic axes."""
    signs = np.sign(AXES).astype(np.int64)
    return np.asarray(tally[..., SPIN_SUM:CHARGED] @ signs * abs(AXES[0, 0]))


def monopole_densities(tally: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Singly and doubly charged tetrahedra per tetrahedron.

    One that lacks a spin has |Q| = 1 at best, and counts as singly charged at |Q| = 3.
    """
    charged = tally[..., CHARGED:]
    tetrahedra = charged.sum(axis=-1)
    return (charged[..., 2] + charged[..., 3]) / tetrahedra, charged[..., 4] / tetrahedra
