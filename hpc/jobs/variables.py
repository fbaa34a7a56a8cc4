"""One table of a job's variables, from which its files and its figures take their labels."""

import re
from dataclasses import dataclass
from typing import Any

from hpc.io.store import Variable

_SYMBOLS = {"lambda": "λ", "mu": "μ", "pi": "π", "dM": "ΔM", "us": "μs"}
_POWERS = {"2": "²", "3": "³"}


@dataclass(frozen=True)
class Glossary:
    """Each variable's description and units, by name."""

    entries: dict[str, tuple[str, str]]

    def variable(self, name: str, dims: str, values: Any, remark: str = "") -> Variable:
        """A variable for a file; `dims` are separated by spaces."""
        description, units = self.entries[name]
        return Variable(tuple(dims.split()), values, description + remark, units)

    def coordinates(self, **values: Any) -> dict[str, Variable]:
        """Coordinates for a file."""
        return {name: self.variable(name, name, each) for name, each in values.items()}

    def label(self, name: str) -> str:
        """The label of an axis."""
        return axis_label(name, self.entries[name][1])


def axis_label(name: str, units: str = "1") -> str:
    """A variable's name as words, and its units with Greek letters and raised powers."""
    units = re.sub(
        r"(?<![A-Za-z])(lambda|mu|pi|dM|us)(?![A-Za-z])", lambda m: _SYMBOLS[m[0]], units
    )
    units = re.sub(r"(?<=[^\W\d])\^?([23])\b", lambda m: _POWERS[m[1]], units)
    return name.replace("_", " ") + ("" if units in ("", "1") else f" ({units})")
