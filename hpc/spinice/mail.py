"""Telling other ranks of the flips at this one's faces, and taking in theirs."""

import numpy as np

from hpc.runtime.census import Census
from hpc.runtime.device import Device
from hpc.runtime.errors import RunError
from hpc.runtime.neighbours import pass_on
from hpc.runtime.ranks import Ranks
from hpc.spinice.flips import address, deliver, deliver_sorted
from hpc.spinice.rates import Tables
from hpc.spinice.tiling import ROWS, Layout, Tiling

_MESSAGES_A_FACE_CELL = 64
"""A spin flips about once in the longest window; a cell at a face then sends 3 messages."""


class Mail:
    """Flips fill `outbox`, and `exchange` empties it."""

    def __init__(
        self, device: Device, ranks: Ranks, tiling: Tiling, lattice: tuple[Census, Layout, Tables]
    ) -> None:
        self._device, self._ranks, self._lattice = device, ranks, lattice
        self._routes = [tiling.routes(colour) for colour in tiling.colours]
        self._room = 1024 + _MESSAGES_A_FACE_CELL * tiling.largest_face * any(self._routes)
        self.outbox = device.zeros((ROWS, self._room), np.int64)
        self._inbox = np.zeros((ROWS, self._room), np.int64)
        self._deliver = (
            self._deliver_at_once
            if device.concurrent
            else device.bind(deliver, (ROWS, 1, 1), *lattice, self._inbox)
        )

    def compile(self) -> None:
        """Do now what the first `exchange` would."""
        if any(self._routes):
            self._deliver(range(1))

    def exchange(self, colour: int) -> None:
        """After the turn of a colour, and of any others that touch the same faces."""
        for row, to, source in self._routes[colour]:
            written = int(self.outbox[row, 0])
            if written >= self._room:
                raise RunError(
                    "More spins flipped in a window than fit its messages. Lower the window."
                )
            posted = self._device.to_host(self.outbox[row, : 1 + written])
            pass_on(self._ranks, posted, to, self._inbox[row], source)
            self._deliver(range(row, row + 1))
            self.outbox[row, 0] = self._inbox[row, 0] = 0

    def _deliver_at_once(self, rows: range) -> None:
        """Only the messages for one and the same spin must keep their order."""
        device, received = self._device, self._inbox[rows.start]
        messages = device.send(received[1 : 1 + received[0]])
        places, box = device.xp.empty_like(messages), (1, 1, len(messages))
        device.run(address, box, places, self._lattice[1], messages)
        order = device.xp.argsort(places, kind="stable")
        device.run(deliver_sorted, box, *self._lattice, messages[order], places[order])
