"""Messages of changing length between ranks whose parts touch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc.runtime.ranks import Ranks, mpi

_TAG = 7


def swap_with(
    ranks: Ranks, neighbours: Sequence[int], values: NDArray[Any]
) -> Iterator[NDArray[Any]]:
    """Send a flat array to each neighbour, and yield theirs. Neighbours must name each other."""
    if not neighbours:
        return
    sends = [ranks.comm.Isend(values, other, _TAG) for other in neighbours]
    status = mpi().Status()
    for other in neighbours:
        message = ranks.comm.Mprobe(other, _TAG, status)
        received = np.empty(status.Get_count() // values.itemsize, values.dtype)
        message.Recv(received)
        yield received
    mpi().Request.Waitall(sends)
