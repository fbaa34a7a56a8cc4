"""The keys of a sweep, and its members."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from hpc.jobs.casefile import load_case
from hpc.jobs.model import Case
from hpc.jobs.template import toml_value
from hpc.runtime.errors import InputError

MOST_MEMBERS = 100_000
MEMBERS = "members"
_LONGEST_NAME = 120


class SweepCase(Case):
    """Runs of one case with some keys changed. `hpc sweep` writes such a case for you."""

    job: str = "sweep"
    """Which job runs this case."""
    ranks: int = Field(default=1, ge=1)
    """MPI ranks for each member."""
    figures: bool = True
    """Whether each member draws its own figures."""
    show: tuple[str, ...] = ()
    """The summary keys to draw. By default the first dozen that differ between members."""
    members: tuple[dict[str, Any], ...] = Field(min_length=1, max_length=MOST_MEMBERS)
    """For each member, the dotted keys that it changes, like [{ "physics.rossby" = 10 }]."""
    case: dict[str, Any]
    """The case that all members start from."""


@dataclass(frozen=True)
class Member:
    """One run of a sweep."""

    name: str
    """Its folder's, which stays the same when the sweep gets more members."""
    case: Case


def members_of(sweep: SweepCase) -> list[Member]:
    """Every member, checked."""
    if sweep.case.get("job") == "sweep":
        raise InputError("A sweep cannot be swept. Vary several keys in one sweep instead.")
    members = [Member(_name(each), load_case(sweep.case, each)) for each in sweep.members]
    if len({member.name for member in members}) < len(members):
        raise InputError("Two members of the sweep have the same values. Remove one.")
    return members


def _name(settings: dict[str, Any]) -> str:
    """Like physics.rossby=10,seed=2; where that is no good as a folder's name, with a digest."""

    def spell(value: Any) -> str:
        if isinstance(value, float) and float(f"{value:g}") == value:
            return f"{value:g}".replace("+", "")
        return value if isinstance(value, str) else toml_value(value)

    text = ",".join(f"{key}={spell(value)}" for key, value in settings.items()) or "base"
    safe = re.sub(r"[^A-Za-z0-9_.,=-]+", "_", text)[:_LONGEST_NAME]
    return text if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
