"""A file's coordinate system: its units, and whether two files share one."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
import pyproj

from hpc.runtime.errors import InputError

_PROJECTED, _LINEAR_UNITS, _VERTICAL, _VERTICAL_UNITS = 3072, 3076, 4096, 4099
"""GeoTIFF's keys. laspy reads only the code of the horizontal system."""


@dataclass(frozen=True)
class System:
    """Either part is None where the file does not name it."""

    horizontal: pyproj.CRS | None
    vertical: pyproj.CRS | None
    units: tuple[float, float, float]
    """Metres in a unit of x, y and z."""

    def __str__(self) -> str:
        names = [each.name for each in (self.horizontal, self.vertical) if each]
        units = f"{self.units[0]:.7g} m across and {self.units[2]:.7g} m up"
        return f"{' + '.join(names) or 'no named coordinate system'}, in units of {units}"

    def matches(self, other: "System") -> bool:
        """Whether nothing that they state differs."""
        heights = not (self.vertical and other.vertical) or _same(self.vertical, other.vertical)
        units = bool(np.allclose(self.units, other.units, rtol=1e-9, atol=0))
        return heights and units and _same(self.horizontal, other.horizontal)


def system_of(header: laspy.LasHeader, path: Path, assumed: str | None) -> System:
    """What the header states; else the `assumed` system; else metres."""
    directories = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for each in directories for key in each.geo_keys}
    try:
        stated = header.parse_crs()
        if stated and stated.is_geographic and {_PROJECTED, _LINEAR_UNITS} <= set(keys):
            stated = None  # The base of a projection that has no code.
        crs = stated or (pyproj.CRS(assumed) if assumed else None)
        parts = [_unbound(part) for part in (crs.sub_crs_list or [crs])] if crs else []
        if len(parts) < 2 and _VERTICAL in keys and str(keys[_VERTICAL]) in _vertical_codes():
            parts.append(pyproj.CRS.from_epsg(keys[_VERTICAL]))
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"The coordinate system of {path} is not valid: {error}") from None
    horizontal = next((part for part in parts if not part.is_vertical), None)
    vertical = next((part for part in parts if part.is_vertical), None)
    unprojected = horizontal and (horizontal.is_geographic or horizontal.is_geocentric)
    if unprojected or (not horizontal and _LINEAR_UNITS not in keys and _looks_angular(header)):
        raise InputError(
            f"{path} is not in map coordinates (it holds degrees, or is geocentric). Project it "
            "first, such as to UTM; or, if it is in lengths and names no system, set crs."
        )
    # Heights with no unit of their own have that of x and y.
    axes = [axis.unit_conversion_factor for part in parts for axis in part.axis_info]
    across = _unit(keys.get(_LINEAR_UNITS)) or (axes[0] if horizontal else 1.0)
    up = _unit(keys.get(_VERTICAL_UNITS)) or (axes[-1] if vertical or len(axes) > 2 else across)
    return System(horizontal, vertical, (across, across, up))


def check_one_system(paths: Sequence[Path], systems: Sequence[System]) -> None:
    """Refuse files whose coordinates cannot be compared."""
    fullest = max(range(len(systems)), key=lambda index: systems[index].vertical is not None)
    for path, system in zip(paths, systems, strict=True):
        if not system.matches(systems[fullest]):
            unnamed = not (system.horizontal and systems[fullest].horizontal)
            remedy = ', or name the missing one, as in crs = "EPSG:2154"' * unnamed
            raise InputError(
                f"The files are in different coordinate systems. {paths[fullest]} has "
                f"{systems[fullest]}; {path} has {system}. Reproject them to one{remedy}."
            )


def _unbound(crs: pyproj.CRS) -> pyproj.CRS:
    """Without the TOWGS84 clause that some writers add."""
    return (crs.source_crs or crs) if crs.is_bound else crs


@functools.cache
def _vertical_codes() -> frozenset[str]:
    """GeoTIFF 1.0 also has codes for heights that are not among these."""
    return frozenset(pyproj.database.get_codes("EPSG", "VERTICAL_CRS", allow_deprecated=True))


@functools.cache
def _unit(code: int | None) -> float | None:
    units = pyproj.get_units_map("EPSG", "linear").values() if code else ()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


def _same(one: pyproj.CRS | None, other: pyproj.CRS | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.equals(other, ignore_axis_order=True) or _code(one) == (_code(other) or "none")


@functools.cache
def _code(crs: pyproj.CRS) -> int | None:
    return crs.to_epsg()


def _looks_angular(header: laspy.LasHeader) -> bool:
    small = (np.abs([header.mins[:2], header.maxs[:2]]) <= (360, 90)).all()
    return bool(small and (header.maxs - header.mins)[:2].max() < 1 and header.scales[0] <= 1e-6)
