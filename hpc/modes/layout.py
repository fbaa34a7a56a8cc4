"""What a case's files hold: their variables, their times, and which times lie in which file."""

import glob
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from hpc.io.gridded import Field, Gridded, open_gridded
from hpc.jobs.folder import SNAPSHOTS, numbered_files
from hpc.modes.case import MOST_TIMES, FieldCase
from hpc.modes.synthetic import synthetic_field
from hpc.modes.timeline import Timeline
from hpc.runtime.errors import InputError

_UNNAMED = "phony_dim"
_synthetic = cache(synthetic_field)


class Member(NamedTuple):
    """A file, the times to take from it, and where they go among all times."""

    path: Path
    taken: range
    first: int


class Shape(NamedTuple):
    """A variable without its time."""

    name: str
    units: str
    dims: tuple[str, ...]
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """Small enough to send to every rank."""

    members: list[Member]
    variables: list[Shape]
    timeline: Timeline
    times_a_read: int | None
    """How many times are stored together, if a few cells at all times are slow to read."""
    fingerprint: str
    """Changes when a file does."""

    @property
    def cells(self) -> int:
        """Of all variables."""
        return sum(math.prod(each.sizes) for each in self.variables)


def data_files(case: FieldCase) -> list[Path]:
    """The files that `data` names."""
    if case.data is None:
        return [Path(f"synthetic {case.synthetic}")]
    if case.data.is_dir():
        found = numbered_files(case.data / SNAPSHOTS) or numbered_files(case.data)
        if not found:
            raise InputError(f'{case.data} holds no snapshots. Name files like "folder/*.nc".')
        return found
    if case.data.exists():
        return [case.data]
    return sorted(map(Path, glob.glob(str(case.data)))) or [case.data]  # noqa: PTH207


def open_member(case: FieldCase, path: Path) -> Gridded:
    """One of those files."""
    if case.synthetic:
        return Gridded(path, {"/": _synthetic(case.synthetic, case.seed)})
    return open_gridded(path)


class Timed(NamedTuple):
    """A variable with the case's selection made, and time first unless the file has just one."""

    field: Field
    has_axis: bool

    @classmethod
    def of(cls, case: FieldCase, file: Gridded, name: str) -> "Timed":
        """Find a variable's time."""
        field = file.field(name).select(case.select)
        if dimension := _time_dimension(case, file, field):
            return cls(field.transposed(dimension), True)
        if field.coordinate("time") is None:
            raise InputError(
                f"{file.path}: {field.name} has no time among {', '.join(field.dims) or 'none'}. "
                "Name the dimension that counts snapshots with time_dimension."
            )
        return cls(field, False)

    @property
    def shape(self) -> Shape:
        """Without time."""
        field, first = self.field, int(self.has_axis)
        return Shape(field.name, field.units, field.dims[first:], field.shape[first:])

    @property
    def count(self) -> int:
        """Of times."""
        return self.field.shape[0] if self.has_axis else 1

    def read(self, times: range, box: tuple[slice, ...], dtype: Any = np.float64) -> NDArray[Any]:
        """[time, cell]."""
        index = (slice(times.start, times.stop),) * self.has_axis + box
        return self.field.read(index, dtype).reshape(len(times), -1)


def variable_names(case: FieldCase, file: Gridded) -> tuple[str, ...]:
    """Those that the case names, or the only one that could be meant."""
    if case.names:
        return case.names
    fields = {name: file.field(name) for name in file.names}
    timed = [
        name
        for name, field in fields.items()
        if len(field.dims) > 1 and _time_dimension(case, file, field)
        if not name.endswith(("_bnds", "_bounds")) and name not in (case.mask, case.keep)
    ]
    if len(timed) != 1:
        raise InputError(f"Set variable to one or more of {file.path}: {', '.join(timed or fields)}.")
    return (timed[0],)


def describe(case: FieldCase) -> Layout:
    """Read every file's header."""
    paths, stamps, shapes, names = data_files(case), [], [], case.names
    for path in paths:
        with open_member(case, path) as file:
            names = names or variable_names(case, file)
            timed = [Timed.of(case, file, name) for name in names]
            times, units = _times(case, file, timed[0])
        shapes.append([each.shape for each in timed])
        if len({each.count for each in timed}) > 1 or not math.prod(timed[0].field.shape):
            raise InputError(f"{path}: {', '.join(names)} must have the same times, and not none.")
        if [each[2:] for each in shapes[-1]] != [each[2:] for each in shapes[0]]:
            raise InputError(f"{path} has another grid than {paths[0]}.")
        stamps.append(times)
    if len({each.name for each in shapes[0]}) < len(names):
        raise InputError(f"variable = {list(names)} names one twice.")
    counts, order = [len(each) for each in stamps], list(range(len(paths)))
    if units is None:
        times, units = (case.time_step or 1.0) * np.arange(sum(counts)), ""
    else:
        order.sort(key=lambda place: stamps[place][0])
        times = np.concatenate([stamps[place] for place in order])
    wanted = _window(case, Timeline.of(times, units))
    members, offset = [], 0
    for place in order:
        taken = range(counts[place])[max(wanted.start - offset, 0) : max(wanted.stop - offset, 0)]
        if taken:
            members.append(Member(paths[place], taken, offset + taken.start - wanted.start))
        offset += counts[place]
    sources = [path for path in (*paths, case.mask_data) if path and path.exists()]
    fingerprint = repr([(path.stat().st_size, path.stat().st_mtime_ns) for path in sources])
    timeline = Timeline.of(times[wanted.start : wanted.stop], units)
    return Layout(members, shapes[0], timeline, times_a_read(timed, len(members)), fingerprint)


def times_a_read(timed: list[Timed], files: int) -> int | None:
    """See `Layout.times_a_read`."""
    chunks = [each.field.array.encoding.get("preferred_chunks") for each in timed]
    depths = [c.get(each.field.dims[0], 1) for c, each in zip(chunks, timed, strict=True) if c]
    return int(max(depths, default=1)) if depths or files > 1 else None


def _window(case: FieldCase, timeline: Timeline) -> range:
    count = len(timeline.values)
    first = 0 if case.start is None else timeline.count_until(case.start, "start", inclusive=False)
    wanted = range(first, count if case.stop is None else timeline.count_until(case.stop, "stop"))
    if not 2 <= len(wanted) <= MOST_TIMES:
        raise InputError(
            f"start and stop leave {len(wanted):,} of the times from {timeline.label(0)} to "
            f"{timeline.label(-1)}; from 2 to {MOST_TIMES:,} can be used."
        )
    return wanted


def _clock(file: Gridded) -> Field | None:
    """In plain HDF5, a dataset of times."""
    found = [file.field(name) for name in ("time", "times", "t") if name in file]
    return found[0] if found and len(found[0].dims) == 1 else None


def _time_dimension(case: FieldCase, file: Gridded, field: Field) -> str | None:
    if case.time_dimension:
        return {each.lower(): each for each in field.dims}.get(case.time_dimension.lower())
    if field.dims and field.dims[0].startswith(_UNNAMED):
        clock = _clock(file)
        return field.dims[field.shape.index(clock.shape[0]) if clock and clock.shape[0] in field.shape else 0]
    return field.dimension("time")


def _times(case: FieldCase, file: Gridded, timed: Timed) -> tuple[NDArray[Any], str | None]:
    """A file's times and their units; without units, the numbers only count its snapshots."""
    field, clock = timed.field, _clock(file)
    found = field.coordinate("time")
    if timed.has_axis and field.dimension("time") != field.dims[0]:
        found = field.array[field.dims[0]]
        if clock and clock.shape == (timed.count,) and field.dims[0].startswith(_UNNAMED):
            found = clock.array
        elif found.name not in field.array.coords:
            found = None
    elif found is not None and found.name not in field.array.coords:
        found = None
    if found is None or case.time_step:
        return np.arange(timed.count), None
    stamps = xr.DataArray(np.zeros(found.size), {"time": ("time", np.ravel(found), found.attrs)})
    return Field(file.path, stamps).times(), str(found.attrs.get("units", ""))
