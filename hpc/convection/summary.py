"""The headline numbers of a convection run."""

from dataclasses import replace

import numpy as np

from hpc.convection.case import ConvectionCase
from hpc.convection.mesh import Geometry
from hpc.convection.records import Records
from hpc.convection.vortices import Structure, describe, ring_radii
from hpc.jobs.job import Summary
from hpc.jobs.records import Series
from hpc.runtime.clock import reached

_HEADLINE = ("kinetic_energy", "moist_flux", "cloud_water", "cloud_fraction", "nusselt")
# Groetzbach's (1983) limit on the spacing, and our own on the walls and on spurious extremes.
WIDEST_SPACING = np.pi
FEWEST_WALL_CELLS = 3
LARGEST_OVERSHOOT = 0.02


def summarise(case: ConvectionCase, records: Records) -> Summary:
    """Means from `output.average_from` on, or the last values if the run ended before that."""
    geometry, start = Geometry(case.grid), case.output.average_from
    series = _settled(records.series, start)
    maps = _settled(records.maps, start)
    summary: Summary = {name: float(series[name].mean()) for name in _HEADLINE}
    summary["patch_size"] = float(maps["patch_size"].mean())
    summary["divergence"] = float(records.series["divergence"].max())
    return summary | _resolution(series, geometry) | _vortex(records, geometry)


def _settled(series: Series, start: float) -> Series:
    times = series[series.dimension]
    first = min(sum(not reached(time, start) for time in times), len(times) - 1)
    return replace(series, columns={name: rows[first:] for name, rows in series.columns.items()})


def _resolution(series: Series, geometry: Geometry) -> Summary:
    """Whether the smallest eddies and the wall layers were resolved nine tenths of the time."""
    spacing, overshoot, bottom, top = (
        float(np.quantile(series[name], 0.9))
        for name in ("spacing_over_smallest_scale", "overshoot", "nusselt_bottom", "nusselt_top")
    )
    wall_layer = 1 / (2 * max(bottom, top, 1))
    wall_cells = float(np.interp(wall_layer, geometry.faces, np.arange(len(geometry.faces))))
    return {
        "resolved": bool(
            spacing <= WIDEST_SPACING
            and wall_cells >= FEWEST_WALL_CELLS
            and overshoot <= LARGEST_OVERSHOOT
        ),
        "resolution": {
            "spacing_over_smallest_scale": spacing,
            "cells_in_wall_layer": wall_cells,
            "overshoot": overshoot,
        },
    }


def _vortex(records: Records, geometry: Geometry) -> Summary:
    if not records.structure.count:
        return {"vortex": None}
    own = records.sightings["vortex_track"] == records.followed
    structure = describe(Structure(**records.structure.means), geometry.z, ring_radii(geometry))
    lifetime = float(np.ptp(records.sightings["vortex_time"][own]))
    strength = float(records.sightings["vortex_strength"][own].max())
    return {"vortex": {"lifetime": lifetime, "strength": strength, **structure}}
