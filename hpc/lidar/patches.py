"""Each pass's own plane at places that several passes saw, and how far those planes lie apart."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpc.lidar.case import Patches
from hpc.lidar.cloud import Cloud, Tile
from hpc.lidar.lattice import MILLIMETRES, Array, cells_of, chance, group, millimetres
from hpc.lidar.neighbours import nearest
from hpc.lidar.planes import Planes, fit_planes

WIDEST_GAP = 0.75
"""Planes that lie farther apart, in metres, are different surfaces."""
SPACING = 1.5
_PARALLEL = 0.96
_PARTNERS = 3


class Sighting(NamedTuple):
    """One pass's planes at some places."""

    line: int
    planes: Planes
    is_patch: Array
    """Where the plane is flat, passes near the place, and surrounds it."""


class Ties(NamedTuple):
    """Places where two passes saw one plane."""

    xyz: Array
    lines: Array
    """[tie, 2]"""
    normals: Array
    """[tie, 2, 3]: each pass's estimate of the same unit vector."""
    gap: Array
    """From the first pass's plane to the second's, along the mean normal."""
    variance: Array
    """Of the gap, from the scatter about both planes."""


def sightings(cloud: Cloud, places: Array, patches: Patches, itself: bool) -> Iterator[Sighting]:
    """For each pass, its planes at the points in rows `places`; a point may count for `itself`."""
    points = millimetres(cloud.xyz)
    queries = points[places]
    for line in np.unique(cloud.line).tolist():
        members = np.flatnonzero(cloud.line == line)
        seen, rows = points[members], np.empty((len(places), patches.points), np.int32)
        inside = (cloud.line[places] == line) & (not itself)
        rows[~inside] = nearest(seen, patches.points, patches.reach, queries[~inside])
        if inside.any():
            more = nearest(seen, patches.points + 1, patches.reach, queries[inside])
            own = (more == np.searchsorted(members, places[inside])[:, None]).argmax(axis=1)
            more[np.arange(len(more)), own] = more[:, -1]
            rows[inside] = more[:, :-1]
        planes = fit_planes(seen, rows, queries)
        aside = np.square(planes.centre).sum(axis=1) - planes.gap**2
        near = (np.abs(planes.gap) < WIDEST_GAP) & (aside < (0.5 * planes.radius) ** 2)
        yield Sighting(line, planes, planes.are_flat(patches.points, patches.roughness) & near)


def agreement(one: Array, other: Array) -> Array:
    """1 or -1 where unit vectors are parallel or opposite, and 0 elsewhere."""
    cosine = (one * other).sum(axis=1)
    signs: Array = np.sign(cosine) * (np.abs(cosine) > _PARALLEL)
    return signs


def find_ties(tile: Tile, patches: Patches, share: float) -> Ties:
    """Ties at one point of each cube of `SPACING`, in a `share` of the cubes."""
    cloud, cubes = tile.cloud, cells_of(tile.cloud.xyz, SPACING)
    places = group(cubes).least(cloud.chance(1))
    places = places[tile.own[places] & (chance(cubes[places], 2) < share)]
    found = [each for each in sightings(cloud, places, patches, True) if each.is_patch.any()]
    passes = sum(each.is_patch.astype(np.int64) for each in found)
    ties = [Ties(*(np.zeros((0, *shape)) for shape in ((3,), (2,), (2, 3), (), ())))]
    for one, other in itertools.combinations(found, 2):
        at = np.flatnonzero(one.is_patch & other.is_patch)
        signs = agreement(one.planes.normal[at], other.planes.normal[at])
        # Where many passes overlap, each is tied to a few of the others.
        luck = chance(cubes[places[at]], 65536 * one.line + other.line)
        kept = (signs != 0) & (luck * (np.take(passes, at) - 1) < _PARTNERS)
        at, signs = at[kept], signs[kept, None]
        normals = np.stack([one.planes.normal[at], signs * other.planes.normal[at]], axis=1)
        gap = ((other.planes.centre[at] - one.planes.centre[at]) * normals.mean(axis=1)).sum(axis=1)
        scatter = one.planes.spread[at, 2] ** 2 + other.planes.spread[at, 2] ** 2
        xyz, lines = millimetres(cloud.xyz[places[at]]) / MILLIMETRES, (one.line, other.line)
        variance = scatter / (patches.points - 3)
        ties.append(Ties(xyz, np.tile(lines, (len(at), 1)), normals, gap, variance))
    return Ties(*map(np.concatenate, zip(*ties, strict=True)))
