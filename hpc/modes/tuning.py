"""Choosing the linear model's rank, delays, ridge and seasons, from the training times alone."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpc.modes.anomalies import Floats
from hpc.modes.linear import LinearInverseModel, ridge_fits
from hpc.runtime.errors import InputError

RANKS = (2, 3, 5, 10, 20, 40)
DELAYS = (1, 2, 3, 6, 12)
RIDGES = (0.0, 1e-5, 1e-3, 0.01, 0.03, 0.1, 0.3)
_FOLDS = 6
_MOST_ORIGINS = 100


class Choices(NamedTuple):
    """The values of each setting that are tried."""

    ranks: tuple[int, ...]
    delays: tuple[int, ...]
    ridges: tuple[float, ...]
    periods: tuple[float | None, ...]


class Targets(NamedTuple):
    """What forecasts are judged on, at the training times."""

    coordinates: Floats
    energy: Floats
    """Of each whole snapshot."""
    regional: Floats | None = None
    """The index."""
    loadings: Floats | None = None
    """The index of each pattern."""


def choose_model(targets: Targets, choices: Choices, leads: int) -> tuple[int, LinearInverseModel]:
    """The rank and the fitted model whose forecasts of held-out stretches are best.

    Errors of the field, and of the index if there is one, count as shares of their variances.
    """
    times = len(targets.coordinates)
    if all(len(options) == 1 for options in choices):
        (rank,), (delays,), (ridge,), (period,) = choices
    else:
        usable = [delays for delays in choices.delays if delays <= times // 8] or choices.delays[:1]
        starts = np.arange(max(usable) - 1, times - leads)
        if len(starts) < 2 * _FOLDS:
            raise InputError(
                f"{times} training times are too few to choose a model for horizon = {leads}. "
                "Lower the horizon, or train on more."
            )
        trials = [
            (error, rank, delays, ridge, period)
            for rank, delays, period in itertools.product(choices.ranks, usable, choices.periods)
            for error, ridge in _errors(
                targets, rank, LinearInverseModel(delays, 0.0, period), choices, starts, leads
            )
        ]
        # Rounding lets the simplest of equally good models win, whatever the round-off.
        _, rank, delays, ridge, period = min(trials, key=lambda trial: round(trial[0], 9))
    return rank, LinearInverseModel(delays, ridge, period).fit(targets.coordinates[:, :rank])


def _errors(
    targets: Targets,
    rank: int,
    model: LinearInverseModel,
    choices: Choices,
    starts: np.ndarray,
    leads: int,
) -> Iterator[tuple[float, float]]:
    series = targets.coordinates[:, :rank]
    inputs, following = model.examples(series)
    gram, moments = inputs.T @ inputs, inputs.T @ following
    beyond = targets.energy - np.square(series).sum(axis=1)
    errors = np.zeros(len(choices.ridges))
    for fold in np.array_split(starts, _FOLDS):
        # No example whose result is one of the fold's targets is fitted.
        held = slice(fold[0] - model.delays + 1, fold[-1] + leads - model.delays + 1)
        out = inputs[held]
        fits = ridge_fits(gram - out.T @ out, moments - out.T @ following[held], choices.ridges)
        origins = fold[:: -(-len(fold) // _MOST_ORIGINS)]
        ahead = origins[:, None] + np.arange(1, leads + 1)
        for place, (model.coefficients, fitted) in enumerate(fits):
            with np.errstate(all="ignore"):
                forecasts = model.predict(series, leads, origins)
                missed = np.square(forecasts - series[ahead]).sum(axis=2) + beyond[ahead]
                error = missed.mean() / targets.energy.mean()
                if targets.regional is not None and targets.loadings is not None:
                    missed = np.square(
                        forecasts @ targets.loadings[:rank] - targets.regional[ahead]
                    )
                    error += missed.mean() / np.square(targets.regional).mean()
            errors[place] += error if fitted < len(inputs) - len(out) - 1 else np.inf
    yield from zip(np.nan_to_num(errors, nan=np.inf).tolist(), choices.ridges, strict=True)
