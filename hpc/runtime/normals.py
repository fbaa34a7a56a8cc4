"""Normal values for many tasks at once: those of `rng.normal` on each one's stream, but faster.

NumPy reaches its generator through a pointer, and branches on each value's sign. Here the common
case of its ziggurat runs on SFC64 in registers, and only the rare rest is left to NumPy's code.
"""

from typing import Any

import numpy as np
from numba.np.random._constants import ki_double, wi_double
from numpy.typing import NDArray

from hpc.runtime.compiled import compiled
from hpc.runtime.task_streams import advanced

_LIMITS = np.tile(ki_double, 2)
_WIDTHS = np.concatenate([wi_double, -wi_double])
"""Indexed by a layer's eight bits and the sign bit above them."""
_Word = np.uint64


@compiled
def task_normals(
    rng: Any,
    state: NDArray[np.uint64],
    states: NDArray[np.uint64],
    mean: NDArray[np.float64],
    spread: NDArray[np.float64],
    size: int,
) -> NDArray[np.float64]:
    """[task, value], given a `TaskGenerator`'s two parts and the tasks' states."""
    values = np.empty((len(states), size))
    for task in range(len(states)):
        a, b, c, counter = states[task, 0], states[task, 1], states[task, 2], states[task, 3]
        centre, scale = mean[task], spread[task]
        for place in range(size):
            bits = a + b + counter
            layer, height = bits & _Word(511), (bits >> _Word(9)) & _Word(2**52 - 1)
            if height < _LIMITS[layer]:
                standard = np.int64(height) * _WIDTHS[layer]
                a, b, c, counter = advanced(a, b, c, counter)
            else:
                state[0], state[1], state[2], state[3] = a, b, c, counter
                standard = rng.standard_normal()
                a, b, c, counter = state[0], state[1], state[2], state[3]
            values[task, place] = centre + scale * standard
    return values
