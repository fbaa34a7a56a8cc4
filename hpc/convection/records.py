"""What a run accumulates: series, time means and vortex tracks."""

import bisect
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpc.convection.mesh import Geometry
from hpc.convection.variables import coordinates, variable
from hpc.convection.vortices import Vortex, link
from hpc.io.store import Variable

_TAKEOVER = 1.5
"""The followed vortex gives way to one that is this many times stronger."""


@dataclass
class Series:
    """Columns of numbers that grow by a row at a time."""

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
        return {name: variable(name, self.dimension, self[name]) for name in self.columns}

    def restore(self, file: h5py.File) -> None:
        """Read back what `variables` gave."""
        self.columns = {name: data[...].tolist() for name, data in _along(file, self.dimension)}


@dataclass
class Average:
    """Running means of arrays. In a file their names get a prefix."""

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
            self.prefix + name: variable(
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


class Records:
    """All that result.h5 holds. A checkpoint holds it too, so that no row is repeated or missed."""

    def __init__(self, axes: dict[str, Any]) -> None:
        self._axes = axes
        self.series, self.maps, self.sightings = map(Series, ("time", "map_time", "sighting"))
        self.profiles = Average("profile_", {"*": "z"}, ": mean over x, y and time")
        self.spectra = Average(
            "spectrum_",
            {"*": "height wavenumber", "cloud_path_variance": "wavenumber"},
            ": time-mean share of each shell of wavenumbers",
        )
        self.structure = Average(
            "azimuthal_", {"*": "z radius"}, ": mean about the followed vortex"
        )
        self.followed = -1
        """The track of the vortex whose structure is being averaged."""
        self.snapshots = 0
        self._parts: tuple[Series | Average, ...] = (
            *(self.series, self.maps, self.sightings),
            *(self.profiles, self.spectra, self.structure),
        )

    def track(self, found: list[Vortex], time: float, geometry: Geometry) -> Vortex | None:
        """Add the vortices of a new map to their tracks, and return the one to follow."""
        earlier = self.maps["map_time"][-1] if len(self.maps) else 0.0
        seen = self.sightings.columns
        first = bisect.bisect_left(seen.get("vortex_time", []), earlier)
        last_seen = [seen.get(f"vortex_{name}", [])[first:] for name in Vortex._fields]
        before = [Vortex(*row) for row in zip(*last_seen, strict=True)]
        unused = max(seen.get("vortex_track", [-1])) + 1
        vortices = link(before, found, time - earlier, geometry, unused)
        for vortex in vortices:
            row = {f"vortex_{name}": value for name, value in vortex._asdict().items()}
            self.sightings.append({"vortex_time": time, **row})
        for vortex in vortices:
            if vortex.track == self.followed and _TAKEOVER * vortex.strength > vortices[0].strength:
                return vortex
        if not vortices:
            return None
        self.followed = vortices[0].track
        self.structure.clear()
        return vortices[0]

    def variables(self) -> dict[str, Variable]:
        """Everything, for a file."""
        variables = coordinates(**self._axes)
        for part in self._parts:
            variables |= part.variables()
        return variables | {
            "followed_track": Variable((), self.followed, "track of the azimuthal means; -1: none"),
            "snapshot_count": Variable((), self.snapshots, "snapshots written"),
        }

    def restore(self, file: h5py.File) -> None:
        """Read back what `variables` gave."""
        for part in self._parts:
            part.restore(file)
        self.followed = int(file["followed_track"][()])
        self.snapshots = int(file["snapshot_count"][()])


def _along(file: h5py.File, dimension: str) -> list[tuple[str, h5py.Dataset]]:
    """The described variables whose one dimension this is."""
    return [
        (name, data)
        for name, data in file.items()
        if data.ndim == 1 and "units" in data.attrs and dimension in (name, *data.dims[0].keys())
    ]
