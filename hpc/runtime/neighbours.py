"""Messages of changing length between ranks whose parts touch."""

from typing import Any

from numpy.typing import NDArray

from hpc.runtime.meter import metered
from hpc.runtime.ranks import Ranks

_TAG = 7


def pass_on(ranks: Ranks, values: NDArray[Any], to: int, room: NDArray[Any], source: int) -> None:
    """Send an array to one rank, and receive another rank's into the start of `room`."""
    with metered("halo", 1, values.nbytes):
        ranks.comm.Sendrecv(values, to, _TAG, room, source, _TAG)
