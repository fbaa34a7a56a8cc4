"""A package's public names, imported on first use, so that checking a case needs no numerics."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from hpc.runtime.extras import require


def lazy_names(package: str, homes: Mapping[str, str], *extras: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the module in which each name lives and what all need."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        require(*extras)
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
