"""A user's Python file. Its text travels to the workers, so they need no shared disk."""

import hashlib
import linecache
import sys
import tokenize
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from hpc.jobs.registry import suggestion
from hpc.runtime.errors import InputError
from hpc.runtime.failures import Failure


class UserFile:
    """A module that is run when this object is made, and again wherever it is unpickled."""

    def __init__(self, path: Path, source: str | None = None) -> None:
        try:
            if source is None:
                with tokenize.open(path) as file:
                    source = file.read()
        except (OSError, UnicodeError, SyntaxError) as error:
            raise InputError(
                f"{path} cannot be read: {getattr(error, 'strerror', error)}."
            ) from None
        self.path, self.source = path, source
        name = "hpc_user_" + hashlib.sha256(f"{path}{source}".encode()).hexdigest()[:16]
        self._module = sys.modules.get(name) or self._run(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFile, (self.path, self.source)

    def function(self, name: str) -> Callable[..., Any]:
        """One of its functions."""
        functions = {key: value for key, value in vars(self._module).items() if callable(value)}
        if name not in functions:
            raise InputError(f"{self.path} has no function {name}.{suggestion(name, functions)}")
        found: Callable[..., Any] = functions[name]
        return found

    def _run(self, name: str) -> ModuleType:
        module = sys.modules[name] = ModuleType(name)
        filename = module.__file__ = str(self.path)
        linecache.cache[filename] = len(self.source), None, self.source.splitlines(True), filename
        if str(self.path.parent) not in sys.path:  # For the modules beside it.
            sys.path.append(str(self.path.parent))
        try:
            exec(compile(self.source, filename, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{self.path} failed to load:\n{Failure.of(error).details}") from None
        return module
