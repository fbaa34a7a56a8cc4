"""rho(S(y0), S(y)): how far simulated summaries [draw, summary] are from the observed ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hpc.bayes.learned import Projection
from hpc.bayes.prior import Floats
from hpc.bayes.summaries import Summaries
from hpc.runtime.compiled import compiled
from hpc.runtime.errors import InputError, RunError
from hpc.runtime.failures import Failure

_NEIGHBOURS = 5
_SD_OVER_MAD = 1.4826


@dataclass(frozen=True, eq=False)
class Distance(ABC):
    """A distance from fixed observed summaries."""

    observed: Floats

    @abstractmethod
    def __call__(self, summaries: Floats) -> Floats:
        """Of each draw."""

    def features(self, summaries: Floats) -> Floats:
        """What the distance looks at, and a regression adjustment should."""
        return summaries

    def scaled_to(self, summaries: Floats) -> Self:
        """With units taken from a sample, if it has units."""
        return self


@dataclass(frozen=True, eq=False)
class Euclidean(Distance):
    """Between summaries, or learned functions of them, each divided by its scale."""

    scale: Floats | float = 1.0
    projection: Projection | None = None

    def __call__(self, summaries: Floats) -> Floats:
        centre = self.features(self.observed[None])[0]
        return _norms(self.features(summaries), centre, np.ones_like(centre) / self.scale)

    def features(self, summaries: Floats) -> Floats:
        return self.projection(summaries) if self.projection else summaries

    def scaled_to(self, summaries: Floats) -> Self:
        return replace(self, scale=robust_scale(self.features(summaries)))


@dataclass(frozen=True, eq=False)
class BetweenSamples(Distance):
    """Compares the data as samples, column by column, and adds the columns' distances."""

    columns: int = 1

    def features(self, summaries: Floats) -> Floats:
        return np.sort(
            summaries.reshape(len(summaries), len(self.observed) // self.columns, self.columns),
            axis=1,
        ).reshape(summaries.shape)

    def __call__(self, summaries: Floats) -> Floats:
        observed, simulated = self.features(self.observed[None])[0], self.features(summaries)
        each = [slice(column, None, self.columns) for column in range(self.columns)]
        return np.asarray(
            np.sum([self.between(observed[c], simulated[:, c]) for c in each], axis=0)
        )

    @abstractmethod
    def between(self, observed: Floats, simulated: Floats) -> Floats:
        """For sorted samples of equal size."""


class Wasserstein(BetweenSamples):
    """W1, the integral of |F_y - F_y0|: the mean distance between values of the same rank."""

    def between(self, observed: Floats, simulated: Floats) -> Floats:
        return _mean_gaps(simulated, observed)


class KullbackLeibler(BetweenSamples):
    """D(p_y0 || p_y) = mean log(nu_k/rho_k) + log(n/(n - 1)), which may be negative.

    rho_k and nu_k are the distances from an observed value to its k-th nearest observed and
    simulated one. Where values repeat, neither counts as less than half the data's resolution.
    """

    def between(self, observed: Floats, simulated: Floats) -> Floats:
        size, gaps = len(observed), np.diff(observed)
        floor = 1e-300 if gaps.all() else gaps[gaps > 0].min(initial=np.ptp(observed) or 1) / 2
        order = min(_NEIGHBOURS, size - 1)
        own = _mean_log_reach(observed[None], observed, order + 1, floor)[0]
        ratio = _mean_log_reach(simulated, observed, order, floor) - own
        return np.asarray(ratio + np.log(size / (size - 1)))


@dataclass(frozen=True, eq=False)
class UsersDistance(Distance):
    """`function(simulated, observed)` of two vectors of summaries, or of two data sets."""

    function: Callable[[Floats, Floats], float]
    shape: tuple[int, ...]

    def __call__(self, summaries: Floats) -> Floats:
        observed, rows = self.observed.reshape(self.shape), summaries.reshape(-1, *self.shape)
        try:
            return np.array([float(self.function(row.copy(), observed.copy())) for row in rows])
        except Exception as error:
            raise RunError(f"The distance failed:\n{Failure.of(error).details}") from None


def make_distance(kind: Any, summaries: Summaries, observed: Floats) -> Distance:
    """The distance of that name, not yet scaled, or the user's function."""
    if callable(kind):
        return UsersDistance(observed, kind, summaries.shape or observed.shape)
    if kind == "euclidean":
        return Euclidean(observed)
    if kind not in ("wasserstein", "kl"):
        raise InputError(f"distance = {kind!r} must be euclidean, wasserstein, kl or a function.")
    if summaries.shape is None or summaries.shape[0] < 2:
        raise InputError(f'distance = "{kind}" compares whole samples: give data, and no summary.')
    form = Wasserstein if kind == "wasserstein" else KullbackLeibler
    return form(observed, len(observed) // summaries.shape[0])


def robust_scale(values: Floats) -> Floats:
    """Each column's standard deviation by its median absolute deviation; by the mean one if 0."""
    deviations = np.abs(values - np.median(values, axis=0))
    median, mean = _SD_OVER_MAD * np.median(deviations, axis=0), deviations.mean(axis=0)
    return np.where(median > 0, median, np.where(mean > 0, mean, 1))


@compiled
def _norms(rows: Floats, centre: Floats, weight: Floats) -> Floats:
    norms = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for place in range(len(centre)):
            total += ((rows[row, place] - centre[place]) * weight[place]) ** 2
        norms[row] = np.sqrt(total)
    return norms


@compiled
def _mean_gaps(rows: Floats, centre: Floats) -> Floats:
    gaps = np.zeros(len(rows))
    for row in range(len(rows)):
        for place in range(len(centre)):
            gaps[row] += abs(rows[row, place] - centre[place])
    return gaps / len(centre)


@compiled
def _mean_log_reach(samples: Floats, points: Floats, order: int, floor: float) -> Floats:
    """The mean log distance from sorted points to their k-th neighbour in each sorted sample."""
    means = np.zeros(len(samples))
    for row in range(len(samples)):
        sample, first = samples[row], 0  # The k nearest are a window, which only moves right.
        for point in points:
            while (
                first + order < len(sample)
                and sample[first + order] - point <= point - sample[first]
            ):
                first += 1
            reach = max(point - sample[first], sample[first + order - 1] - point)
            means[row] += np.log(max(reach, floor))
    return means / len(points)
