"""Messages of changing length between ranks whose parts touch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc.runtime.meter import metered
from hpc.runtime.ranks import Ranks, mpi

_TAG = 7


def swap_with(ranks: Ranks, neighbours: Sequence[int], values: NDArray[Any]) -> list[NDArray[Any]]:
    """Send a flat array to each neighbour, and return theirs. Neighbours must name each other."""
    if not neighbours:
        return []
    with metered("halo", len(neighbours), len(neighbours) * values.nbytes):
        sends = [ranks.comm.Isend(values, other, _TAG) for other in neighbours]
        status, received = mpi().Status(), []
        for other in neighbours:
            message = ranks.comm.Mprobe(other, _TAG, status)
            received.append(np.empty(status.Get_count() // values.itemsize, values.dtype))
            message.Recv(received[-1])
        mpi().Request.Waitall(sends)
    return received
