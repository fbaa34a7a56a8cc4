"""What a job is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from hpc.jobs.model import Case
from hpc.runtime.device import DeviceName

if TYPE_CHECKING:
    from hpc.jobs.run import Run

Summary: TypeAlias = dict[str, Any]
_Case = TypeVar("_Case", bound=Case)


@dataclass(frozen=True)
class Resources:
    """What a run is given."""

    ranks: int = 1
    ranks_per_node: int = 1
    device: DeviceName = "cpu"
    workers: int | None = None
    """For a job on a pool, if a number was asked for."""


@dataclass(frozen=True)
class Estimate:
    """What a run will take, worked out before anything is allocated."""

    memory_per_rank: int
    """Bytes of arrays on the device, beside the interpreter's own."""
    disk: int
    core_hours: float
    size_key: str
    """The key to lower if the run does not fit."""
    notes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job(Generic[_Case]):
    """A model of a case, a function that runs it, and a function that draws its folder."""

    model: type[_Case]
    run: Callable[[_Case, "Run"], Summary]
    draw: Callable[[Path], list[Path]]
    estimate: Callable[[_Case, Resources], Estimate]
    """Also refuses, with an `InputError`, resources that the case cannot use."""
    useful_ranks: Callable[[_Case, int], int] = lambda case, cores: 1
    """How many of so many cores are worth using."""
    resumable: tuple[str, ...] = ()
    """The keys, or whole tables, that may change when a run is resumed."""
    pooled: bool = False
    """Whether it spreads over a pool's workers, and not over MPI ranks."""
