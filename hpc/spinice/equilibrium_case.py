"""The keys of a `spinice.equilibrium` case."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from hpc.jobs.model import Case, CheckpointTimes, Section
from hpc.spinice.lattice import spin_count
from hpc.spinice.model import CellCounts, Direction, Model, Temperature

MOST_SPINS, MOST_MEASUREMENTS = 2**28, 10**7
FEWEST_ROUNDS = 4
_Strength = Annotated[float, Field(ge=-1e6, le=1e6)]


class Ladder(Section):
    """Temperatures in equal ratios, used unless `temperatures` lists them."""

    lowest: Temperature = 0.1
    """In J, or in kelvin if dipolar."""
    highest: Temperature = 10.0
    """The entropy is integrated from infinite temperature, so this should be hot."""
    count: int = Field(default=32, ge=2, le=10_000)
    """How many."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.lowest >= self.highest:
            raise ValueError(f"lowest = {self.lowest:g} must be below highest = {self.highest:g}")
        return self


class Fields(Section):
    """Applied fields. Each has replicas of its own, and several give magnetisation curves."""

    direction: Direction = (1.0, 0.0, 0.0)
    """Along the cubic axes; its length does not matter."""
    strengths: tuple[_Strength, ...] = Field(default=(0.0,), min_length=1, max_length=10_000)
    """In J/mu, or in tesla if dipolar."""

    @field_validator("strengths")
    @classmethod
    def _in_order(cls, strengths: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(strengths)))


class Moves(Section):
    """A sweep attempts as many single flips as there are spins, and then loops."""

    loops: float = Field(default=0.02, ge=0, le=10)
    """Short loops in a sweep, for each spin. Unless 0, equation 4 also gets a long loop a round."""
    swap_every: int = Field(default=10, ge=1, le=10_000)
    """Sweeps in a round, after which neighbouring temperatures offer to swap their replicas."""


class Sweeps(Section):
    """The length of the run, in sweeps."""

    burn_in: int = Field(default=1000, ge=0)
    """Means leave out this first part."""
    end: int = Field(default=10_000, ge=1)
    """A multiple of moves.swap_every. Raise it with --resume to extend a finished run."""


class EquilibriumCase(Case):
    """Spin ice in equilibrium, by parallel tempering."""

    job: str = "spinice.equilibrium"
    """Which job runs this case."""
    temperatures: tuple[Temperature, ...] | None = Field(
        default=None, min_length=1, max_length=10_000
    )
    """In J, or in kelvin if dipolar, in any order. By default the ladder's."""
    cells: CellCounts = (8, 8, 8)
    """Primitive fcc cells along each axis, with 4 spins each; the lattice is periodic."""
    model: Model = Model()
    ladder: Ladder = Ladder()
    field: Fields = Fields()
    moves: Moves = Moves()
    time: Sweeps = Sweeps()
    checkpoint: CheckpointTimes = CheckpointTimes()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.model.check_size(self.cells)
        time, round_ = self.time, self.moves.swap_every
        if spin_count(self.cells) > MOST_SPINS:
            raise ValueError(f"a replica holds at most {MOST_SPINS:,} spins; use fewer cells")
        if self.temperatures and self.ladder != Ladder():
            raise ValueError("give temperatures or [ladder], not both")
        if time.end % round_:
            raise ValueError(
                f"time.end = {time.end} is not a multiple of moves.swap_every = {round_}"
            )
        if time.end < time.burn_in + FEWEST_ROUNDS * round_:
            raise ValueError(
                f"time.end = {time.end} leaves fewer than {FEWEST_ROUNDS} rounds after "
                f"time.burn_in = {time.burn_in}; lower that, or raise the end"
            )
        if (count := time.end // round_ * self.replicas) > MOST_MEASUREMENTS:
            raise ValueError(
                f"this case keeps {count:.3g} measurements, one for each replica and round, and "
                f"the limit is {MOST_MEASUREMENTS:,}; raise moves.swap_every"
            )
        return self

    @property
    def rungs(self) -> list[float]:
        """The temperatures, coldest first."""
        ladder = np.geomspace(self.ladder.lowest, self.ladder.highest, self.ladder.count)
        return sorted(set(self.temperatures or ladder.tolist()))

    @property
    def replicas(self) -> int:
        """One for each temperature and field."""
        return len(self.rungs) * len(self.field.strengths)
