"""Work that a resumed run need not do again, such as the steps of a fit.

A fit that is started again takes the same steps, so remembering their results brings it back to
where it was. Results are found by a digest of their inputs: changed data find none. Outside a run,
nothing is kept.
"""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

_Result = TypeVar("_Result")
Keeper: TypeAlias = Callable[[str, Callable[[], Any]], Any]
"""Gives the result that it holds under a key, or else computes it."""
_Point: TypeAlias = NDArray[np.float64]
_Cost: TypeAlias = tuple[float, _Point]

_KEEPER: ContextVar[Keeper | None] = ContextVar("keeper", default=None)
os.register_at_fork(after_in_child=lambda: _KEEPER.set(None))


def recall(compute: Callable[[], _Result], *inputs: Any) -> _Result:
    """`compute()`, or what it gave in an earlier attempt.

    It must depend on the `inputs` alone, which also tell it from other work. It must return
    what a journal holds: numbers, text, lists, plain tuples, dictionaries and arrays, which come
    back in C order.
    """
    keeper = _KEEPER.get()
    if keeper is None:
        return compute()
    return cast(_Result, keeper(digest(*inputs), compute))


class Recalled:
    """A cost and its gradient, for an optimiser. Their bits at the start tell problems apart."""

    def __init__(self, cost: Callable[[_Point], _Cost], start: _Point) -> None:
        self._cost, self._start, self._first = cost, start.copy(), cost(start)
        self.name = digest(start, self._first)

    def __call__(self, point: _Point) -> _Cost:
        if np.array_equal(point, self._start):
            return self._first[0], self._first[1].copy()
        return recall(lambda: self._cost(point), self.name, point)


def digest(*values: Any) -> str:
    """Of plain values and arrays, however those lie in memory."""
    state = hashlib.sha256()
    pickler = _Canonical(SimpleNamespace(write=state.update), 5)
    pickler.fast = True  # Equal values then give equal bytes, be they one object or two.
    pickler.dump(values)
    return state.hexdigest()[:32]


class _Canonical(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
        return None


@contextlib.contextmanager
def kept_by(keeper: Keeper | None) -> Iterator[None]:
    """Let `recall` use this keeper."""
    token = _KEEPER.set(keeper)
    try:
        yield
    finally:
        _KEEPER.reset(token)
