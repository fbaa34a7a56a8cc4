"""What a run accumulates as it goes, in forms that a checkpoint gives back exactly."""

from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpc.io.store import Variable
from hpc.jobs.variables import Glossary


@dataclass
class Series:
    """Columns of numbers that grow by a row at a time."""

    glossary: Glossary
    dimension: str
    columns: dict[str, list[Any]] = field(default_factory=dict)

    def append(self, row: dict[str, Any]) -> None:
        """Add a row."""
        for name, value in row.items():
            self.columns.setdefault(name, []).append(value)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.array(self.columns.get(name, ()))

    def variables(self) -> dict[str, Variable]:
        """The columns, for a file."""
        return {
            name: self.glossary.variable(name, self.dimension, self[name]) for name in self.columns
        }

    def restore(self, file: h5py.File) -> None:
        """Read back what `variables` gave."""
        self.columns = {name: data[...].tolist() for name, data in _along(file, self.dimension)}


@dataclass
class Average:
    """Running means of arrays. In a file their names get a prefix."""

    glossary: Glossary
    prefix: str
    dims: dict[str, str]
    """Each array's dimensions, with those of all the others under "*"."""
    remark: str
    count: int = 0
    means: dict[str, NDArray[np.float64]] = field(default_factory=dict)

    def add(self, sample: dict[str, NDArray[np.float64]]) -> None:
        """Take in a sample."""
        self.count += 1
        for name, values in sample.items():
            mean = self.means.get(name, 0.0)
            self.means[name] = mean + (values - mean) / self.count

    def clear(self) -> None:
        """Forget all samples."""
        self.count, self.means = 0, {}

    def variables(self) -> dict[str, Variable]:
        """The means and their number of samples, for a file."""
        means = {
            self.prefix + name: self.glossary.variable(
                name, self.dims.get(name, self.dims["*"]), mean, self.remark
            )
            for name, mean in self.means.items()
        }
        return means | {f"{self.prefix}samples": Variable((), self.count, "samples in the average")}

    def restore(self, file: h5py.File) -> None:
        """Read back what `variables` gave."""
        self.count = int(file[f"{self.prefix}samples"][()])
        self.means = {
            name.removeprefix(self.prefix): data[...]
            for name, data in file.items()
            if name.startswith(self.prefix) and data.ndim
        }


def _along(file: h5py.File, dimension: str) -> list[tuple[str, h5py.Dataset]]:
    """The described variables whose one dimension this is."""
    return [
        (name, data)
        for name, data in file.items()
        if data.ndim == 1 and "units" in data.attrs and dimension in (name, *data.dims[0].keys())
    ]
