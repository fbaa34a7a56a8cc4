"""Compiling a plain loop with numba, for work that is not a kernel over a grid."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile on first use, and cache on disk. Sums keep their order, so results repeat exactly.

    The cache notices a change in the function's own file only.
    """
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """For a helper of a `compiled` loop, where a call would cost too much."""
    return cast(_Function, numba.njit(forceinline=True, error_model="numpy")(function))


def lean(function: _Function) -> _Function:
    """As `compiled`, for a loop that allocates nothing, or its helpers.

    Counting references to a NamedTuple's arrays at each call can cost more than the work does.
    """
    options = {"cache": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(_Function, numba.njit(**options)(function))


def shared(function: _Function) -> _Function:
    """A formula that takes arrays when Python calls it, and numbers when a compiled loop does."""
    return cast(_Function, register_jitable(error_model="numpy")(function))
