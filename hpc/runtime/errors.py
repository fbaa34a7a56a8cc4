"""The ways in which a run ends early, each with its exit status."""


class RunError(Exception):
    """A failure with a known cause: the user gets its message and no traceback."""

    status = 1


class InputError(RunError, ValueError):
    """Bad input. The message names the file or key, and the remedy."""

    status = 2


class BlowUpError(RunError):
    """The state is no longer a solution of the equations."""


class Stopped(RunError):  # noqa: N818 - nothing went wrong
    """A signal stopped the run, which can be resumed."""

    status = 75
