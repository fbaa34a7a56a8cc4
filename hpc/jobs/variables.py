"""One table of a job's variables, from which its files and its figures take their labels."""

from dataclasses import dataclass
from typing import Any

from hpc.io.store import Variable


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
        units = self.entries[name][1]
        return name.replace("_", " ") + ("" if units == "1" else f" ({units})")
