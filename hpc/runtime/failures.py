"""Tasks that fail: what is recorded of each, and giving up when all of them do."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from hpc.runtime.errors import DiskFullError, KilledError, RunError, Stopped

_Result = TypeVar("_Result")
HOPELESS = 200
"""When this many tasks have failed and none has succeeded, the rest are not tried."""
_MOST_RECORDS = 10_000
_LONGEST_REPORT = 6000
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Failure:
    """Stands in place of the result of a task that raised, crashed or overran."""

    reason: str
    """One line."""
    details: str = ""
    """The traceback, or a program's last words."""
    task: int = -1
    parameters: Any = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """An exception, with its traceback from where the user's own code begins.

        A stop or a full disk is not the task's doing, and is raised so that no result holds it.
        """
        if outside := error if isinstance(error, Stopped) else DiskFullError.of(error):
            raise outside from None
        if isinstance(error, RunError):
            reason, _, details = str(error).partition("\n")
            return cls(reason, details[-_LONGEST_REPORT:])
        frames = error.__traceback__
        while frames and Path(frames.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames or error.__traceback__)
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        return cls(reason[:300], "".join(lines)[-_LONGEST_REPORT:])

    def at(self, task: int, parameters: Any) -> "Failure":
        """This failure, as that of a given task."""
        return replace(self, task=task, parameters=parameters)


def once_more_if_killed(action: Callable[[], _Result]) -> _Result:
    """Only work that is killed twice is taken to be the cause of it."""
    try:
        return action()
    except KilledError:
        return action()


@dataclass
class FailureLog:
    """Counts all failures, and keeps the first ten thousand."""

    tried: int = 0
    failed: int = 0
    records: list[Failure] = field(default_factory=list)

    @property
    def rate(self) -> float:
        """The share of tasks that failed."""
        return self.failed / max(self.tried, 1)

    def add(self, tried: int, failures: list[Failure]) -> None:
        """Count the next tasks in order, and give up if they are hopeless."""
        self.tried += tried
        self.failed += len(failures)
        self.records += failures[: _MOST_RECORDS - len(self.records)]
        if len(self.records) >= HOPELESS and self.records[HOPELESS - 1].task == HOPELESS - 1:
            raise AllFailedError(self.records[0], f"The first {HOPELESS} tasks all failed")

    def check_any_succeeded(self) -> None:
        """Raise the first failure if nothing has succeeded."""
        if self.failed == self.tried > 0:
            raise AllFailedError(self.records[0], f"All {self.tried} tasks failed")


class AllFailedError(RunError):
    """No task succeeded. The message holds the first one's traceback."""

    def __init__(self, first: Failure | str, headline: str = "") -> None:
        if isinstance(first, Failure):
            story = (
                first.details
                if first.reason in first.details
                else f"{first.reason}\n{first.details}"
            )
            first = f"{headline}. The first, with {first.parameters}:\n{story}".rstrip()
        super().__init__(first)
