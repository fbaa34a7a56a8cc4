"""Names that are imported on first use, so that checking a case needs no numerics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from hpc.runtime.extras import require


@dataclass(frozen=True)
class Deferred:
    """The function named "module:function", whose module is imported when it is called."""

    name: str

    def __call__(self, *arguments: Any) -> Any:
        return resolve_name(self.name)(*arguments)


def lazy_names(package: str, homes: Mapping[str, str], *extras: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the module in which each name lives and what all need."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        require(*extras)
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
