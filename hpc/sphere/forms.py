"""The forms of the pollution model. All are least squares, on what is known at the time of issue.

paper:     c_i(t + L) = source_i(weekday or weekend) + annual(t) + b c(upwind of i, t)
memory:    c_i(t + L) = source_i(weekday or weekend) + a c_i(t) + b c(upwind of i, t)
seasonal:  as memory, with an annual cycle for each city
weather:   the same in logarithms, with recent levels, neighbours, and rates that follow the wind
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from hpc.sphere.case import FormName
from hpc.sphere.geometry import EARTH_KM, Floats, Mask, hours_of
from hpc.sphere.transport import History

Forecaster: TypeAlias = Callable[[int], Floats]
"""Learns from the targets before a time's index, and forecasts from every time: [issue, city]."""

_SOURCE_RIDGE, _CITY_RIDGE, _PATTERN_RIDGE = 0.01, 200.0, 1.0
_WIND_PATTERNS, _POLLUTION_PATTERNS = 30, 15
_YEAR_HOURS = 365.2425 * 24


@dataclass(frozen=True)
class Regression:
    """y_i = shared_i . common + local . own_i, with terms [time, city, term] and [time, term]."""

    common: Floats
    own: Floats
    """[city, term]."""

    @classmethod
    def fit(cls, shared: Floats, local: Floats, target: Floats) -> "Regression":
        """Each city's own coefficients are eliminated first (Frisch and Waugh)."""
        known = np.isfinite(target) & np.isfinite(shared.sum(-1))
        both = np.concatenate([shared, target[..., None]], -1)
        both[~known] = 0
        count, cities, terms = both.shape
        pairs = np.einsum("ta,tb->tab", local, local).reshape(count, -1)
        normal = (known.T @ pairs).reshape(cities, local.shape[1], -1)
        cross = (local.T @ both.reshape(count, -1)).reshape(-1, cities, terms).swapaxes(0, 1)
        # The slight ridge gives a city without a past the sources that all share.
        own = np.linalg.solve(normal + _SOURCE_RIDGE * np.eye(local.shape[1]), cross)
        rows = both.reshape(-1, terms)
        left = rows.T @ rows - cross.reshape(-1, terms).T @ own.reshape(-1, terms)
        size = np.sqrt(left.diagonal()[:-1].clip(1e-300))
        scaled = left[:-1, :-1] / size / size[:, None]
        common = np.linalg.lstsq(scaled, left[:-1, -1] / size, rcond=1e-10)[0] / size
        return cls(common, own[..., -1] - own[..., :-1] @ common)

    def predict(self, shared: Floats, local: Floats) -> Floats:
        """[time, city]."""
        return np.asarray(shared @ self.common + local @ self.own.T)


def forecaster(history: History, form: FormName, lead: int) -> Forecaster:
    """One form, for so many steps ahead."""
    if form == "weather":
        return _weather(history, lead)
    shared, local = additive_terms(history, form, lead)

    def forecast(end: int) -> Floats:
        rows = slice(end - lead)
        model = Regression.fit(shared[rows], local[rows], history.observed[lead:end])
        return model.predict(shared, local).clip(0)

    return forecast


def additive_terms(history: History, form: FormName, lead: int) -> tuple[Floats, Floats]:
    """Shared terms (1, the upwind value, then the form's others) and each city's own."""
    weekend, annual = _calendar(history, lead)
    shared = [np.ones(1), history.upwind[:, lead - 1, -1]]
    shared += [each[:, None] for each in annual] if form == "paper" else [history.own]
    local = [1.0 - weekend, weekend, *(annual if form == "seasonal" else ())]
    return np.stack(np.broadcast_arrays(*shared), -1), np.column_stack(local)


def _weather(history: History, lead: int) -> Forecaster:
    count, first = len(history.times), history.own[np.isfinite(history.own).any(1)][0]
    floor = max(0.02 * float(first.mean()), 1e-300)
    now, target = np.log(history.own + floor), np.log(history.observed + floor)
    usual = _recent(now, 15)
    town, region = (_smoother(history.points, km) for km in (100, 300))
    u, v = history.wind.swapaxes(0, 1)
    speed = np.hypot(u, v)
    times = [slice(count), *[slice(lead, lead + count)] * history.target_wind]
    breeze = [each[when] for when in times for each in (u, v, speed)]
    weather = [*breeze, _earlier(speed[:count]), _earlier(v[:count])]
    weather += [each[when] @ region for when in times for each in (speed, v)]
    terms = [
        np.ones(1),
        _calendar(history, lead)[0][:, None],
        *np.log(history.upwind[:, lead - 1] + floor).swapaxes(0, 1),
        *(now, _earlier(now), _recent(now, 4), usual),
        *(now @ town, now @ region),
        *weather,
        *(each * now for each in weather),
    ]
    shared, local = np.stack(np.broadcast_arrays(*terms), -1), np.ones((count, 1))
    exposures = np.nan_to_num(np.stack([*breeze, now - usual], -1))
    maps = [(history.wider_wind[when], _WIND_PATTERNS) for when in times]
    maps.append((np.nan_to_num(now - usual), _POLLUTION_PATTERNS))

    def forecast(end: int) -> Floats:
        rows, wanted = slice(end - lead), target[lead:end]
        estimate = Regression.fit(shared[rows], local[rows], wanted).predict(shared, local)
        patterns = np.hstack([_patterns(values, most, rows) for values, most in maps])
        normal = patterns[rows].T @ patterns[rows] + _PATTERN_RIDGE * np.eye(patterns.shape[1])
        left = np.nan_to_num(wanted - estimate[rows])
        estimate += patterns @ np.linalg.solve(normal, patterns[rows].T @ left)
        estimate += _by_city(exposures, np.nan_to_num(wanted - estimate[rows]))
        values = np.exp(estimate.clip(max=np.nanmax(wanted) + 1))
        # The exponential of a mean logarithm is too low, by a factor that least squares finds.
        products = values[rows] * np.exp(wanted)
        known: Mask = np.isfinite(products)
        return np.asarray(
            (values * products[known].sum() / np.sum(values[rows][known] ** 2) - floor).clip(0)
        )

    return forecast


def _by_city(terms: Floats, left: Floats) -> Floats:
    """Each city's own ridge regression, on terms [time, city, term], of what is left to explain."""
    past = terms[: len(left)]
    scaled = ((terms - past.mean(0)) / (past.std(0) + 1e-3)).swapaxes(0, 1)
    learned = scaled[:, : len(left)].swapaxes(1, 2)
    normal = learned @ learned.swapaxes(1, 2) + _CITY_RIDGE * np.eye(terms.shape[-1])
    return np.asarray((scaled @ np.linalg.solve(normal, learned @ left.T[..., None]))[..., 0].T)


def _patterns(values: Floats, most: int, rows: slice) -> Floats:
    """The strengths of the leading principal components of these rows, half whitened."""
    anomalies = values - values[rows].mean(0)
    _, sizes, shapes = randomized_svd(anomalies[rows], most, n_iter=2, random_state=0)
    kept = sizes > 1e-6 * max(sizes[0], np.linalg.norm(values[rows]))
    return np.asarray(anomalies @ shapes[kept].T / np.sqrt(sizes[0] * sizes[kept]))


def _calendar(history: History, lead: int) -> tuple[Floats, list[Floats]]:
    """Of the target's time: 1 at weekends, and the annual sine and cosine."""
    times = history.times + lead * (history.times[1] - history.times[0])
    phase = 2 * np.pi * hours_of(times) / _YEAR_HOURS
    return 1.0 - np.is_busday(times.astype("datetime64[D]")), [np.sin(phase), np.cos(phase)]


def _recent(values: Floats, half_life: float) -> Floats:
    return np.asarray(pd.DataFrame(values).ewm(halflife=half_life).mean())


def _earlier(values: Floats) -> Floats:
    before = np.concatenate([values[:1], values[:-1]])
    return np.where(np.isnan(before), values, before)


def _smoother(points: Floats, km: float) -> Floats:
    weights = np.exp((points @ points.T - 1) * (EARTH_KM / km) ** 2)
    return np.asarray(weights / weights.sum(0))
