"""Compiling a plain loop with numba, for work that is not a kernel over a grid."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile on first use, and cache on disk. Sums keep their order, so results repeat exactly.

    The cache notices a change in the function's own file only.
    """
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """For a helper of a `compiled` loop, where a call would cost too much."""
    return cast(_Function, numba.njit(forceinline=True, error_model="numpy")(function))
