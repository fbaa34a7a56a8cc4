"""Repeated messages between ranks, through buffers that are set up once."""

import math
import weakref
from typing import Any

import numpy as np

from hpc.runtime.decomposition import extent, share
from hpc.runtime.device import Device
from hpc.runtime.kernels import Array
from hpc.runtime.meter import metered
from hpc.runtime.ranks import Ranks, mpi


class Shift:
    """Passes an array to the next (+1) or previous (-1) rank of a ring, while work goes on."""

    def __init__(self, device: Device, ring: Ranks, shape: tuple[int, ...], direction: int) -> None:
        self._device, self._sent = device, int(ring.size > 1)
        self._requests = []
        if ring.size == 1:
            self._outgoing = self._incoming = device.zeros(shape)
            self._fetch = device.xp.asarray
            return
        self._outgoing, self._incoming = np.zeros(shape, device.real), np.zeros(shape, device.real)
        self._fetch = device.to_host
        tag = 1 + direction
        self._requests = [
            ring.comm.Recv_init(self._incoming, (ring.rank - direction) % ring.size, tag),
            ring.comm.Send_init(self._outgoing, (ring.rank + direction) % ring.size, tag),
        ]
        _free_with(self, self._requests)

    def send(self, values: Array) -> None:
        """Start sending; `values` may have fewer planes than the buffer, and may then change."""
        with metered("halo", self._sent, self._sent * self._outgoing.nbytes):
            self._outgoing[: len(values)] = self._fetch(values)
            for request in self._requests:
                request.Start()

    def receive(self, into: Array) -> None:
        """Wait for what the rank on the other side sent."""
        with metered("halo"):
            if self._requests:
                mpi().Request.Waitall(self._requests)
            into[...] = self._device.xp.asarray(self._incoming[: len(into)])


class Transpose:
    """Moves an array of a global `shape` from being cut along one axis to being cut along another.

    `before` and `after` are this rank's parts. On one rank they are the same array.
    """

    def __init__(
        self, device: Device, ranks: Ranks, shape: tuple[int, ...], axes: tuple[int, int]
    ) -> None:
        self._device, self._ranks = device, ranks
        self.before = self.after = device.zeros(self._piece(shape, axes[0], ranks.rank)[0])
        if ranks.size > 1:
            self.after = device.zeros(self._piece(shape, axes[1], ranks.rank)[0])
            self._before_types = self._datatypes(self.before.shape, axes[1])
            self._after_types = self._datatypes(self.after.shape, axes[0])
            own, _ = self._piece(self.before.shape, axes[1], ranks.rank)
            self._kept = math.prod(own) * device.real.itemsize

    def forward(self) -> None:
        """Fill `after` from `before`."""
        if self._ranks.size > 1:
            self._swap(self.before, self._before_types, self.after, self._after_types)

    def backward(self) -> None:
        """Fill `before` from `after`."""
        if self._ranks.size > 1:
            self._swap(self.after, self._after_types, self.before, self._before_types)

    def _swap(self, source: Array, sent: Any, target: Array, received: Any) -> None:
        staged = target if isinstance(target, np.ndarray) else np.empty(target.shape, target.dtype)
        with metered("transpose", self._ranks.size - 1, source.nbytes - self._kept):
            self._ranks.comm.Alltoallw([self._device.to_host(source), *sent], [staged, *received])
            if staged is not target:
                target[...] = self._device.xp.asarray(staged)

    def _piece(self, shape: tuple[int, ...], axis: int, rank: int) -> tuple[Any, Any]:
        piece = share(shape[axis], self._ranks.size, rank)
        sizes, starts = list(shape), [0] * len(shape)
        sizes[axis], starts[axis] = extent(piece), piece.start
        return tuple(sizes), starts

    def _datatypes(self, shape: tuple[int, ...], axis: int) -> Any:
        """Counts, displacements and types that cut a local array into each rank's piece."""
        element = mpi().Datatype.fromcode(self._device.real.char)
        pieces = [self._piece(shape, axis, rank) for rank in range(self._ranks.size)]
        counts = [int(all(sizes)) for sizes, _ in pieces]
        kinds = [
            (element.Create_subarray(shape, *piece) if count else element.Dup()).Commit()
            for piece, count in zip(pieces, counts, strict=True)
        ]
        _free_with(self, kinds)
        return (counts, [0] * len(counts)), kinds


def _free_with(owner: object, handles: list[Any]) -> None:
    for handle in handles:
        weakref.finalize(owner, handle.free)
