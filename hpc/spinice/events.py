"""The event kernel: equation 2 sampled one flip at a time, within one tile for one window of time.

This is the n-fold way of Bortz, Kalos and Lebowitz: a kind of spin is drawn by its total rate, and
then one of its members. Spins whose flip would create a pair are too many to count at a profit;
they are offered flips at their largest rate and take their own share of them, which is exact.
In the exact mode the whole lattice is one tile.
"""

from typing import Any, NamedTuple

import numpy as np

from hpc.runtime.census import Census, count, find, warm
from hpc.runtime.counter import Position, below, branch, exponential, onward, uniform
from hpc.runtime.kernels import Array, Index, cell, kernel
from hpc.spinice.rates import CODES, Tables
from hpc.spinice.tally import note_flip
from hpc.spinice.tiling import TILE_BITS, Layout
from hpc.spinice.tracers import Tags, carry_tags

_SITE_MASK = (1 << TILE_BITS) - 1
_NO_FLIP = -1
_COMMON = 12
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
    total = _total_rate(state.census, tables, windows.rates, cycle, tile)
    warm(state.census, tile, total * windows.length)
    time = 0.0
    while True:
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
            total = _total_rate(state.census, tables, windows.rates, cycle, tile)


@cell
def _total_rate(census: Census, tables: Tables, rates: Array, cycle: int, tile: int) -> Any:
    total = rates[cycle, rates.shape[1] - 1] * census.tile_sites
    for kind in range(tables.listed):
        total += rates[cycle, kind] * census.in_tile[tile, kind]
    return total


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
            return _member(census, tables, tile, kind, onward(position))
        pick -= members * rate
    offered = rates[cycle, rates.shape[1] - 1]
    if pick >= offered * census.tile_sites:  # Only by round-off.
        return _NO_FLIP
    site = tile * census.tile_sites + min(int(pick / offered), census.tile_sites - 1)
    kind = tables.kind[_entry(census, site)]
    taken = (kind >= tables.listed) & (uniform(onward(position)) * offered < rates[cycle, kind])
    return site if taken else _NO_FLIP


@cell
def _member(census: Census, tables: Tables, tile: int, kind: int, position: Position) -> int:
    """A random spin of one kind. If they are common, guessing finds one sooner than counting."""
    members = census.in_tile[tile, kind]
    if members * _COMMON < census.tile_sites:
        rank = below(position, members)
        return find(census, tile, kind, rank, tables.first_code[kind], tables.code_width[kind])
    guess = branch(position, 2)
    while True:
        guess = onward(guess)
        site = tile * census.tile_sites + below(guess, census.tile_sites)
        if tables.kind[_entry(census, site)] == kind:
            return site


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
    move, first = 2 * alpha + (spin < 0), site - alpha
    upper = 0
    for beta in range(4):
        upper += tables.spin[CODES * beta + census.codes[first + beta]]
    offset = (site - tile * census.tile_sites) >> 2
    inward = (layout.inward[offset] >> alpha) & 1

    # All codes are changed before any count, so that no load waits for a count's address.
    same_cell = (
        _recode(census, tables, first, 0, move),
        _recode(census, tables, first, 1, move),
        _recode(census, tables, first, 2, move),
        _recode(census, tables, first, 3, move),
    )
    if inward:
        across = first + layout.strides[alpha]
        one, two, three = (alpha + 1) & 3, (alpha + 2) & 3, (alpha + 3) & 3
        other_cells = (
            _recode(census, tables, across - layout.strides[one], one, move),
            _recode(census, tables, across - layout.strides[two], two, move),
            _recode(census, tables, across - layout.strides[three], three, move),
        )
        _recount(census, tile, other_cells[0])
        _recount(census, tile, other_cells[1])
        _recount(census, tile, other_cells[2])
    else:
        i, j, k = _step(_cell_of(layout, tile, offset), alpha)
        for turn in range(1, 4):
            beta = (alpha + turn) & 3
            at = i - (beta == 1), j - (beta == 2), k - (beta == 3)
            if not _tell(census, layout, tables, at, beta, move):
                _post(state, at, beta, move)
    _recount(census, tile, same_cell[0])
    _recount(census, tile, same_cell[1])
    _recount(census, tile, same_cell[2])
    _recount(census, tile, same_cell[3])

    note_flip(state.tally, cycle, alpha, spin, upper, both - upper)
    if state.tags.mask > 0:
        own = _cell_of(layout, tile, offset)
        ends = 2 * _number(layout, own), 2 * _number(layout, _step(own, alpha)) + 1
        carry_tags(state.tags, ends[0], ends[1], (alpha, spin, upper, both - upper), position)


@cell
def _tell(census: Census, layout: Layout, tables: Tables, at: Index, beta: int, move: int) -> Any:
    """Tell a spin in any tile of a flip beside it; False if another rank has it."""
    place = place_of(layout, at)
    if place >= 0:
        change = _recode(census, tables, place & _SITE_MASK, beta, move)
        _recount(census, place >> TILE_BITS, change)
    return place >= 0


@cell
def _post(state: State, at: Index, beta: int, move: int) -> None:
    state.outbox[0] += 1
    cell = (((at[0] + 1 << _MESSAGE_BITS) + at[1] + 1) << _MESSAGE_BITS) + at[2] + 1
    state.outbox[min(state.outbox[0], state.outbox_room)] = (4 * cell + beta) * 8 + move


@kernel("census", along=0)
def deliver(at: Index, census: Census, layout: Layout, tables: Tables, messages: Array) -> None:
    """Apply a message from another rank, if it is for a spin here."""
    message = messages[at[0]]
    beta, cell = (message >> 3) & 3, message >> 5
    i, j = cell >> 2 * _MESSAGE_BITS, (cell >> _MESSAGE_BITS) & _MESSAGE_MASK
    _tell(census, layout, tables, (i - 1, j - 1, (cell & _MESSAGE_MASK) - 1), beta, message & 7)


@cell
def _recode(census: Census, tables: Tables, first: int, beta: int, move: int) -> Any:
    """Change spin beta of the cell that starts at `first`; returns what `_recount` needs."""
    before = CODES * beta + census.codes[first + beta]
    code = tables.after[move, before]
    census.codes[first + beta] = code
    return first, tables.group[before], tables.group[CODES * beta + code]


@cell
def _recount(census: Census, tile: int, change: Any) -> None:
    site, before, after = change
    count(census, tile, site, before, -1)
    count(census, tile, site, after, 1)


@cell
def _step(at: Index, alpha: int) -> Index:
    """The cell of a spin's lower tetrahedron."""
    return at[0] + (alpha == 1), at[1] + (alpha == 2), at[2] + (alpha == 3)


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
