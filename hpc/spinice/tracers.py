"""Tagged monopoles, which flips carry between tetrahedra until they are annihilated."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpc.runtime.counter import Position, branch, uniform
from hpc.runtime.device import Device
from hpc.runtime.kernels import Array, Index, cell, kernel
from hpc.runtime.ranks import Ranks
from hpc.spinice.lattice import PRIMITIVE, UPPER_CENTRE, Cells

TETRAHEDRON, SIGN, TRAVEL = 0, 1, 2
"""The columns of a tag. Tetrahedron 2 cell is upper and 2 cell + 1 lower; a sign of 0 marks a free
tag; three columns of travel count cells along each axis, without wrapping around."""
_NOBODY = -1
_FEWEST_PROBES = 2**16


class Tags(NamedTuple):
    """The tags, and chains of those whose tetrahedra have the same last bits."""

    rows: Array
    first: Array
    following: Array
    mask: int


@cell
def carry_tags(tags: Tags, upper: int, lower: int, flip: Any, position: Position) -> None:
    """Move the tags that a flip = (alpha, spin, upper sum, lower sum) takes along.

    `upper` and `lower` are the numbers of its tetrahedra. The flip takes charge of the spin's own
    sign from the lower to the upper one, or, which is the same, the opposite charge the other way.
    """
    if (tags.first[upper & tags.mask] & tags.first[lower & tags.mask]) != _NOBODY:
        alpha, spin, upper_sum, lower_sum = flip
        # Both tetrahedra see these as the charge of the sign that could leave them.
        at_upper, at_lower = spin * upper_sum, spin * lower_sum
        _hop(tags, (upper, lower), (at_upper, at_lower), -spin, alpha, branch(position, 0))
        _hop(tags, (lower, upper), (at_lower, at_upper), spin, alpha, branch(position, 1))


@cell
def _hop(tags: Tags, ends: Any, charges: Any, sign: int, alpha: int, position: Position) -> None:
    origin, target = ends
    leaving, opposing = charges
    # Of a double charge, either half may be the one that leaves. Chains have no fixed order, so
    # two tags in one tetrahedron are told apart by their numbers.
    lowest, highest = _NOBODY, _NOBODY
    tag = tags.first[origin & tags.mask]
    while tag != _NOBODY:
        if tags.rows[tag, TETRAHEDRON] == origin and tags.rows[tag, SIGN] == sign:
            lowest = tag if lowest == _NOBODY else min(lowest, tag)
            highest = max(highest, tag)
        tag = tags.following[tag]
    if leaving > 2 and uniform(position) < 0.5:
        lowest = _NOBODY if highest == lowest else highest
    if lowest != _NOBODY:
        _move(tags, lowest, target, alpha, opposing >= 2)


@cell
def _move(tags: Tags, tag: int, target: int, alpha: int, annihilated: bool) -> None:
    _unchain(tags, tag)
    tags.rows[tag, TETRAHEDRON] = target
    if alpha > 0:
        tags.rows[tag, TRAVEL + alpha - 1] += 2 * (target & 1) - 1
    if annihilated:
        tags.rows[tag, SIGN] = 0
    else:
        _chain(tags, tag)


@cell
def _chain(tags: Tags, tag: int) -> None:
    bucket = tags.rows[tag, TETRAHEDRON] & tags.mask
    tags.following[tag] = tags.first[bucket]
    tags.first[bucket] = tag


@cell
def _unchain(tags: Tags, tag: int) -> None:
    bucket = tags.rows[tag, TETRAHEDRON] & tags.mask
    before = tags.first[bucket]
    if before == tag:
        tags.first[bucket] = tags.following[tag]
    else:
        while tags.following[before] != tag:
            before = tags.following[before]
        tags.following[before] = tags.following[tag]


@kernel("tags", along=0)
def _chain_all(at: Index, tags: Tags) -> None:
    if tags.rows[at[0], SIGN] != 0:
        _chain(tags, at[0])


class Tracers:
    """A fixed number of tags. Every rank knows them all."""

    def __init__(self, device: Device, ranks: Ranks, cells: Cells, count: int) -> None:
        self._ranks, self._cells = ranks, cells
        buckets = 1 << (16 * count).bit_length()
        self.rows = np.zeros((count, TRAVEL + 3), np.int64)
        chains = np.full(buckets, _NOBODY, np.int32), np.zeros(count, np.int32)
        self.tags = Tags(self.rows, *chains, buckets - 1)
        self._chain = device.bind(_chain_all, (count, 1, 1), self.tags)
        self._agreed = self.rows.copy()
        self.active = False

    @property
    def alive(self) -> NDArray[np.bool_]:
        """Which tags are on a monopole."""
        return np.asarray(self.rows[:, SIGN] != 0)

    def positions(self) -> NDArray[np.float64]:
        """Where each tag is, in cubic cells, without wrapping around."""
        side = 1 - 2 * (self.rows[:, TETRAHEDRON, None] & 1)
        return np.asarray(self.rows[:, TRAVEL:] @ PRIMITIVE + side * UPPER_CENTRE)

    def set(self, rows: Any) -> None:
        """Replace all tags; 0 frees them."""
        self.rows[:] = self._agreed[:] = rows
        self.tags.first[:] = _NOBODY
        self.active = bool(self.alive.any())
        self._chain(range(len(self.rows)))

    def share(self) -> None:
        """Tell all ranks of the latest moves. No two ranks can have moved the same tag."""
        if self.active and self._ranks.size > 1:
            self.set(self._agreed + self._ranks.sum(self.rows - self._agreed).astype(np.int64))

    def attach(
        self,
        generator: np.random.Generator,
        density: float,
        charges: Callable[[NDArray[Any]], NDArray[Any]],
    ) -> NDArray[Any]:
        """Put the free tags on random single monopoles, as far as a search finds some.

        `charges` gives the charge of tetrahedra held by this rank, and 0 for others. Returns the
        tags that were attached.
        """
        free, tetrahedra = np.flatnonzero(~self.alive), 2 * int(np.prod(self._cells))
        wanted = int(2 * len(free) / density) if density else 0
        size = min(wanted, max(_FEWEST_PROBES, 16 * len(self.rows)), tetrahedra)
        probes = generator.choice(tetrahedra, size, replace=False)
        found = self._ranks.sum(charges(probes)).astype(np.int64)
        hits = np.flatnonzero(abs(found) // 2 == 1)
        hits = hits[~np.isin(probes[hits], self.rows[self.alive, TETRAHEDRON])][: len(free)]
        rows, taken = self.rows.copy(), free[: len(hits)]
        cell = np.unravel_index(probes[hits] // 2, self._cells)
        rows[taken] = np.column_stack([probes[hits], np.sign(found[hits]), *cell])
        self.set(rows)
        return taken
