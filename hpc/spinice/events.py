"""The event kernel: equation 2 sampled one flip at a time, within one tile for one window of time.

This is the n-fold way of Bortz, Kalos and Lebowitz: a kind of spin is drawn by its total rate, and
then one of its members. Spins whose flip would create a pair are too many to count at a profit;
they are offered flips at their largest rate and take their own share of them, which is exact.
In the exact mode the whole lattice is one tile.
"""

from typing import Any, NamedTuple

import numpy as np

from hpc.runtime.census import Census, count, find
from hpc.runtime.counter import Position, branch, exponential, onward, uniform
from hpc.runtime.kernels import Array, Index, cell, kernel
from hpc.spinice.rates import CODES, Tables
from hpc.spinice.tally import note_flip
from hpc.spinice.tiling import TILE_BITS, Layout
from hpc.spinice.tracers import Tags, carry_tags

_SITE_MASK = (1 << TILE_BITS) - 1
_NO_FLIP = -1
_MESSAGE_BITS = 19
"""A message holds a cell's three indices, each plus 1, a sublattice, and the flip beside it."""
_MESSAGE_MASK = (1 << _MESSAGE_BITS) - 1


class Windows(NamedTuple):
    """A run of consecutive cycles, in each of which every tile gets one window."""

    rates: Array
    """[cycle, kind], as `Rates.at` gives them."""
    length: float
    key: Position
    colours: int


class State(NamedTuple):
    """All that events change."""

    census: Census
    tally: Array
    """[cycle, column]: the changes in each cycle."""
    tags: Tags
    outbox: Array
    """How many messages there are for other ranks, and then those."""
    outbox_room: int


@kernel("state", along=0)
def run_windows(
    at: Index, state: State, layout: Layout, tables: Tables, windows: Windows, first_cycle: int
) -> None:
    """Give a tile its window; `at` is (cycle x colours + colour, 0, its turn in that colour)."""
    cycle = at[0] // windows.colours
    tile = layout.tiles[at[0] % windows.colours, at[2]]
    position = branch(branch(windows.key, layout.numbers[tile]), first_cycle + cycle)
    time = 0.0
    while True:
        total = windows.rates[cycle, windows.rates.shape[1] - 1] * state.census.tile_sites
        for kind in range(tables.listed):
            total += windows.rates[cycle, kind] * state.census.in_tile[tile, kind]
        position = onward(position)
        time += exponential(position) / total
        # Waiting times have no memory, so the event that overshoots is simply dropped.
        if time >= windows.length:
            return
        position = onward(position)
        site = _choose(state.census, tables, windows.rates, cycle, tile, total, position)
        position = onward(position)
        if site != _NO_FLIP:
            _flip(state, layout, tables, cycle, tile, site, position)


@cell
def _choose(
    census: Census,
    tables: Tables,
    rates: Array,
    cycle: int,
    tile: int,
    total: float,
    position: Position,
) -> int:
    """A site, with a chance in proportion to its rate."""
    pick = uniform(position) * total
    for kind in range(tables.listed):
        members, rate = census.in_tile[tile, kind], rates[cycle, kind]
        if pick < members * rate:
            rank = min(int(pick / rate), members - 1)
            return find(census, tile, kind, rank, tables.first_code[kind], tables.code_width[kind])
        pick -= members * rate
    offered = rates[cycle, rates.shape[1] - 1]
    if pick >= offered * census.tile_sites:  # Only by round-off.
        return _NO_FLIP
    site = tile * census.tile_sites + min(int(pick / offered), census.tile_sites - 1)
    kind = tables.kind[_entry(census, site)]
    taken = (kind >= tables.listed) & (uniform(onward(position)) * offered < rates[cycle, kind])
    return site if taken else _NO_FLIP


@cell
def _flip(
    state: State,
    layout: Layout,
    tables: Tables,
    cycle: int,
    tile: int,
    site: int,
    position: Position,
) -> None:
    """Flip a spin, and tell its six neighbours."""
    census, alpha = state.census, site & 3
    spin = tables.spin[_entry(census, site)]
    both = tables.neighbours[_entry(census, site)] + 2 * spin
    move = 2 * alpha + (spin < 0)
    upper = 0
    for beta in range(4):
        upper += tables.spin[CODES * beta + census.codes[site - alpha + beta]]
        _recode(census, tables, tile, site - alpha + beta, beta, move)
    note_flip(state.tally, cycle, alpha, spin, upper, both - upper)

    own = _cell_of(layout, tile, (site - tile * census.tile_sites) >> 2)
    i, j, k = own[0] + (alpha == 1), own[1] + (alpha == 2), own[2] + (alpha == 3)
    for step in range(1, 4):
        beta = (alpha + step) & 3
        _tell(state, layout, tables, (i - (beta == 1), j - (beta == 2), k - (beta == 3)), beta, move)
    if state.tags.mask > 0:
        ends = 2 * _number(layout, own), 2 * _number(layout, (i, j, k)) + 1
        carry_tags(state.tags, ends[0], ends[1], (alpha, spin, upper, both - upper), position)


@cell
def _tell(state: State, layout: Layout, tables: Tables, at: Index, beta: int, move: int) -> None:
    place = place_of(layout, at)
    if place >= 0:
        _recode(state.census, tables, place >> TILE_BITS, (place & _SITE_MASK) + beta, beta, move)
    else:
        state.outbox[0] += 1
        cell = (((at[0] + 1 << _MESSAGE_BITS) + at[1] + 1) << _MESSAGE_BITS) + at[2] + 1
        state.outbox[min(state.outbox[0], state.outbox_room)] = (4 * cell + beta) * 8 + move


@kernel("census", along=0)
def deliver(at: Index, census: Census, layout: Layout, tables: Tables, messages: Array) -> None:
    """Apply a message from another rank, if it is for a spin here."""
    message = messages[at[0]]
    beta, cell = (message >> 3) & 3, message >> 5
    i, j = cell >> 2 * _MESSAGE_BITS, (cell >> _MESSAGE_BITS) & _MESSAGE_MASK
    place = place_of(layout, (i - 1, j - 1, (cell & _MESSAGE_MASK) - 1))
    if place >= 0:
        _recode(census, tables, place >> TILE_BITS, (place & _SITE_MASK) + beta, beta, message & 7)


@cell
def _recode(census: Census, tables: Tables, tile: int, site: int, beta: int, move: int) -> None:
    before = CODES * beta + census.codes[site]
    code = tables.after[move, before]
    census.codes[site] = code
    count(census, tile, site, tables.group[before], -1)
    count(census, tile, site, tables.group[CODES * beta + code], 1)


@cell
def _entry(census: Census, site: int) -> Any:
    return CODES * (site & 3) + census.codes[site]


@cell
def place_of(layout: Layout, at: Index) -> Any:
    """The place of a cell's first spin."""
    return layout.terms[0, at[0]] + layout.terms[1, at[1]] + layout.terms[2, at[2]]


@cell
def site_of(layout: Layout, at: Index) -> Any:
    """The site of the first spin of a cell on this rank."""
    return place_of(layout, at) & _SITE_MASK


@cell
def _cell_of(layout: Layout, tile: int, offset: int) -> Any:
    plane = np.int64(np.uint32(offset) // np.uint32(layout.plane_cells))
    rest = offset - plane * layout.plane_cells
    row = np.int64(np.uint32(rest) // np.uint32(layout.row_cells))
    return (
        layout.corners[tile, 0] + plane,
        layout.corners[tile, 1] + row,
        layout.corners[tile, 2] + rest - row * layout.row_cells,
    )


@cell
def _number(layout: Layout, at: Index) -> int:
    """The flat index of a cell, which may lie one step past the lattice's end."""
    first, second, third = layout.cells
    i, j, k = at[0] * (at[0] < first), at[1] * (at[1] < second), at[2] * (at[2] < third)
    return (i * second + j) * third + k
