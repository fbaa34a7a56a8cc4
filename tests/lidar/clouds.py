"""Small surveys for the tests, and their files."""

import functools
from pathlib import Path

import laspy
import numpy as np
import pyproj

import hpc
from hpc.lidar import Boosting, Classifier, Town, scan

FOOT = 1200 / 3937


@functools.cache
def town(seed=0, **keys):
    return scan(Town(**{"size": 60, "density": 4, "passes": 3, "shift": 0} | keys), seed)


@functools.cache
def classifier():
    return Classifier(boosting=Boosting(rounds=12, depth=4, rate=0.4)).fit(town(1).cloud, 15_000)


def as_las(cloud, crs=32631, point_format=6, scale=0.001, units=(1, 1, 1), seconds=None):
    header = laspy.LasHeader(point_format=point_format)
    xyz = cloud.xyz / units
    header.scales, header.offsets = np.full(3, scale), np.floor(xyz.min(axis=0))
    if crs:
        header.add_crs(pyproj.CRS(crs))
    data = laspy.LasData(header)
    data.xyz, data.point_source_id = xyz, cloud.line
    for name in ("classification", "return_number", "number_of_returns"):
        data[name] = getattr(cloud, name)
    if seconds is not None:
        data.gps_time = seconds
    return data


def write(path, cloud, **options):
    Path(path).parent.mkdir(exist_ok=True)
    as_las(cloud, **options).write(path)
    return str(path)


def run(job, points, out="out", figures=False, **keys):
    case = {"job": f"lidar.{job}", "points": points, **keys}
    return hpc.run(case, out, workers=1, quiet=True, figures=figures)
