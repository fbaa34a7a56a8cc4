"""The times of a gridded file, from their numbers, units and calendar."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

_SECONDS = {"day": 86400, "hour": 3600, "minute": 60}


def decode_times(values: NDArray[Any], units: str, calendar: str) -> NDArray[Any]:
    """datetime64; cftime dates in other calendars; or numbers, if the units name no date."""
    if values.dtype.kind in "SUO":
        return np.char.replace(values.astype(str), "_", "T").astype("datetime64[s]")
    if np.isnan(values).any():
        raise ValueError("some are missing")
    if re.search("%y%m%d|yyyymmdd$", units.lower()):  # CDO's absolute times
        days = pd.to_datetime(values.astype(np.int64).astype(str), format="%Y%m%d")
        return np.asarray(days + pd.to_timedelta(np.round(values % 1 * 86400), "s"), "M8[s]")
    if " since " not in units.lower():
        return values.astype(np.float64)
    step, origin = re.split(" since ", units, maxsplit=1, flags=re.IGNORECASE)
    word = step.lower().removesuffix("s")
    if word in ("month", "year"):
        return _in_months(values * (12 if word == "year" else 1), origin)
    if word in _SECONDS and values.dtype.kind == "f":  # A third of a day is never exact.
        seconds = values.astype(np.float64) * _SECONDS[word]
        if np.all(abs(np.diff(seconds)) >= 59):
            values, step = seconds.round().astype(np.int64), "seconds"
    calendar = {"360": "360_day", "365": "365_day"}.get(calendar, calendar)
    coded = xr.Variable("time", values, {"units": f"{step} since {origin}", "calendar": calendar})
    return np.asarray(xr.coders.CFDatetimeCoder().decode(coded).values)


def _in_months(months: NDArray[Any], origin: str) -> NDArray[Any]:
    """Whoever counts in months means the calendar's, which xarray leaves alone."""
    year, month, day = [*map(int, re.findall(r"\d+", origin)), 1, 1][:3]
    whole, part = np.divmod(months + 1e-6, 1)
    first = np.datetime64(f"{year:04d}-{month:02d}") + whole.astype("timedelta64[M]")
    days = (min(day, 28) - 1 + 28 * part).astype("timedelta64[D]")
    return np.asarray(first + days, "datetime64[s]")
