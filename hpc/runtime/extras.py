"""Libraries that only some jobs need, and how to install them."""

from importlib.util import find_spec

from hpc.runtime.errors import InputError
from hpc.runtime.installing import extras_command

EXTRAS = {"torch": "torch", "prosail": "prosail", "lidar": "laspy"}
"""Each extra of pyproject.toml, and a module that shows it to be installed."""


def require(*extras: str) -> None:
    """Refuse to go on without these extras. Nothing is imported."""
    if missing := [extra for extra in extras if find_spec(EXTRAS[extra]) is None]:
        raise InputError(
            f"This needs {' and '.join(EXTRAS[extra] for extra in missing)}. To install it, run: "
            f"{extras_command(*missing)}"
        )
