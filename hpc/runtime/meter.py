"""What this rank has sent to others, and how long that took, waiting included."""

import time
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

Kind: TypeAlias = Literal["halo", "transpose", "reduction"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MEASURES = ("seconds", "messages", "bytes")
_totals = {kind: [0.0, 0.0, 0.0] for kind in KINDS}


class metered:  # noqa: N801 - a generator's context would cost as much as a short message
    """Count a block that sends so many messages, of `size` bytes in all."""

    def __init__(self, kind: Kind, messages: int = 0, size: int = 0) -> None:
        self._total = total = _totals[kind]
        total[1] += messages
        total[2] += size

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *failure: object) -> None:
        self._total[0] += time.perf_counter() - self._began


def reading() -> NDArray[np.float64]:
    """[kind, measure], since this process began."""
    return np.array(list(_totals.values()))
