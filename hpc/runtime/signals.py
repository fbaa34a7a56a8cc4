"""The signals that ask a run to write a checkpoint and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
_ACTIONS: list[Callable[[], None]] = []


@contextmanager
def on_stop_signals(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` at each stop signal. A second Ctrl-C ends the process at once.

    Blocks may nest, as when a run is a task of another, and a signal is meant for all of them.
    """
    with ExitStack() as stack:
        _ACTIONS.append(action)
        stack.callback(_ACTIONS.remove, action)
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, _handle))
        yield


def _handle(number: int, frame: object) -> None:
    if number == signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for action in _ACTIONS:
        action()
