"""The particles' events in continuous time: candidates come at the bounds' rate, and are thinned.

Of a small particle of weight w and a large one of weight W, the lighter takes up part of the
heavier, as super-droplets do (Shima et al. 2009), so volume is conserved in every event. A light,
much larger particle takes up g of the small ones at once, g times less often:

    rate = K max(W, w / g) unit          collisions = min(w, g W)
"""

from typing import NamedTuple

import numpy as np

from hpc.aerosol import tally as sums
from hpc.aerosol.kernels import Values
from hpc.aerosol.population import (
    CELLS,
    CLASSES,
    VOLUME,
    WEIGHT,
    Population,
    has_free_rows,
    insert,
    row_of,
    settle,
)
from hpc.aerosol.proposals import EMISSION, LOSS, Proposals, gulp, pick, propose, total_rate
from hpc.aerosol.rates import Rates, kernel_between, loss_of
from hpc.aerosol.sources import Sources, draw
from hpc.aerosol.tally import Tally
from hpc.runtime.compiled import lean

_IDLE_DRAWS = 256
"""Empty slots are drawn this often, beside once for each entry, before new bounds repay."""


class Leg(NamedTuple):
    """A stretch of a run in which a weight keeps its meaning."""

    times: Values
    unit: float
    """Particles in a cubic metre for each unit of weight."""
    fewest: int
    most: int
    """The leg ends when the count of computational particles leaves this range."""


@lean
def collide(
    tally: Tally, keeper: Values, giver: Values, collisions: float, interval: int, unit: float
) -> None:
    """The keeper's particles take up so many of the giver's."""
    weight = keeper[WEIGHT]
    given, before = sums.count(tally, giver, -collisions), sums.count(tally, keeper, -weight)
    for column in range(VOLUME, len(keeper)):
        keeper[column] += collisions / weight * giver[column]
    giver[WEIGHT] -= collisions
    after = sums.count(tally, keeper, weight)
    if len(tally.channel_at):
        tally.events[sums.channel_of(tally, given, before, after), interval] += weight * unit
        if collisions > weight:  # All but the last of a gulp leave the keeper where it was.
            stayed = sums.channel_of(tally, given, before, before)
            tally.events[stayed, interval] += (collisions - weight) * unit


@lean
def _can_go_on(population: Population, rates: Rates, tally: Tally, leg: Leg) -> bool:
    total = beyond = 0
    for cell in range(CELLS):
        total += population.filled[cell]
    for cell in range((rates.lowest + len(rates.most_loss)) * CLASSES, CELLS):
        beyond += population.filled[cell]
    has_space = has_free_rows(population, total) and sums.has_free_channels(tally)
    return leg.fewest <= total <= leg.most and has_space and not beyond


@lean
def advance(
    rng: np.random.Generator,
    population: Population,
    table: Proposals,
    rates: Rates,
    sources: Sources,
    tally: Tally,
    leg: Leg,
    time: float,
    due: int,
) -> tuple[float, int, int]:
    """Go on to the last record, or until the arrays need attention.

    Returns the time, the next record that is due, and the number of events.
    """
    events, unit, slots, rows = 0, leg.unit, table.slots, population.rows
    while _can_go_on(population, rates, tally, leg):
        size = propose(table, population, rates, sources, unit)
        wait, patience = 1 / np.float64(total_rate(table, size)), size + _IDLE_DRAWS
        free = population.start[CELLS]
        while patience:
            time += rng.standard_exponential() * wait
            while not time < leg.times[due]:
                sums.record(tally, due, unit)
                due += 1
                if due == len(leg.times):
                    return time, due, events
            entry = pick(table, size, rng.random())
            first, second = table.first[entry], table.second[entry]
            if second == EMISSION:
                new = rows[-1]
                draw(rng, sources, first, new)
                place = sums.count(tally, new, new[WEIGHT])
                tally.emitted[due - 1, place, WEIGHT] += new[WEIGHT] * unit
                tally.emitted[due - 1, place, VOLUME] += new[WEIGHT] * unit * new[VOLUME]
                first = second = insert(population, new)
            else:
                slot = int(rng.random() * slots[first])
                if slot >= population.filled[first]:
                    patience -= 1
                    continue
                small, threshold = rows[row_of(population, first, slot)], table.bound[entry]
                if second == LOSS:
                    if rng.random() * threshold >= loss_of(rates, small):
                        continue
                    sums.count(tally, small, -small[WEIGHT])
                    small[WEIGHT] = 0.0
                    second = settle(population, first, slot)
                else:
                    partner = int(rng.random() * slots[second])
                    is_itself = first == second and partner == slot
                    if partner >= population.filled[second] or is_itself:
                        patience -= 1
                        continue
                    if first == second and slot < partner:  # Settling moves the later slots.
                        slot, partner = partner, slot
                        small = rows[row_of(population, first, slot)]
                    large, most = rows[row_of(population, second, partner)], gulp(first, second)
                    weight = max(large[WEIGHT], small[WEIGHT] / most) * unit
                    if rng.random() * threshold >= kernel_between(rates, small, large) * weight:
                        continue
                    if small[WEIGHT] >= large[WEIGHT]:
                        collisions = min(small[WEIGHT], most * large[WEIGHT])
                        collide(tally, large, small, collisions, due - 1, unit)
                    else:
                        collide(tally, small, large, small[WEIGHT], due - 1, unit)
                    first = settle(population, first, slot)
                    second = settle(population, second, partner)
            events += 1
            if (
                population.filled[first] > slots[first]
                or population.filled[second] > slots[second]
                or population.start[CELLS] != free
                or not sums.has_free_channels(tally)
            ):
                break
    return time, due, events
