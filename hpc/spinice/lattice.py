"""The pyrochlore lattice, in units of the cubic cell's edge.

Spin S[n1, n2, n3, alpha] sits at n . PRIMITIVE + BASIS[alpha], and points along S AXES[alpha]; a
missing spin is 0. It joins two tetrahedra: the upper one of its own cell n, out of which S = +1
points, and the lower one of cell n + STEPS[alpha]. A charge is spins in less spins out.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Cells: TypeAlias = tuple[int, int, int]
Box: TypeAlias = tuple[slice, ...]
Spins: TypeAlias = NDArray[np.int8]

PRIMITIVE = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
STEPS = np.eye(4, 3, -1, dtype=np.int64)
BASIS = STEPS @ PRIMITIVE / 2
UPPER_CENTRE = BASIS.mean(axis=0)
"""The lower tetrahedron's centre is opposite."""
BOND = math.sqrt(3) / 4
"""The distance between the centres of two tetrahedra that touch: one hop of a monopole."""
AXES = (BASIS - UPPER_CENTRE) / (BOND / 2)
SPIN_SPACING = math.sqrt(2) / 4
PAULING_ENTROPY = math.log(3 / 2) / 2


def spin_count(cells: Cells) -> int:
    """The sites of a lattice."""
    return 4 * math.prod(cells)


def unit(direction: ArrayLike) -> NDArray[np.float64]:
    """A direction with length 1."""
    vector = np.asarray(direction, dtype=np.float64)
    vector = vector / abs(vector).max()
    return np.asarray(vector / math.hypot(*vector))


def lower_tetrahedra(cells: Cells) -> NDArray[Any]:
    """The flat indices of the four spins of each lower tetrahedron, for small lattices."""
    sites = np.arange(spin_count(cells), dtype=np.int32).reshape(*cells, 4)
    corners = [np.roll(sites[..., alpha], STEPS[alpha], (0, 1, 2)) for alpha in range(4)]
    return np.stack(corners, axis=-1).reshape(-1, 4)
