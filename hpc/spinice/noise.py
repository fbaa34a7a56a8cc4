"""What magnetisation noise says: its correlation, spectrum, relaxation time and susceptibility.

A signal is [sample, component], with its mean removed; results are means over its components.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, optimize, special

from hpc.spinice.statistics import Values, autocovariance

FEWEST_SAMPLES = 16
_BANDS_A_DECADE = 12
_ALIASES = 8
_FEWEST_RELAXATION_TIMES = 30
"""A much shorter record always looks as if it relaxed in about a tenth of its length."""
_MOST_LAGS = 512


class Spectrum(NamedTuple):
    """One-sided power, whose integral over frequency is the variance, in bands of equal ratio."""

    frequency: Values
    power: Values
    estimates: NDArray[np.int64]
    """How many independent values each band's power is the mean of."""


class Relaxation(NamedTuple):
    """The fit of plateau/(1 + (2 pi f time)^exponent); NaN if the record cannot tell."""

    plateau: float = math.nan
    time: float = math.nan
    exponent: float = math.nan
    time_error: float = math.nan
    exponent_error: float = math.nan


class Activation(NamedTuple):
    """time = attempt_time exp(barrier/(T - freezing)); Arrhenius's law has freezing = 0."""

    attempt_time: float
    barrier: float
    freezing: float = 0.0

    def __call__(self, temperature: Values) -> Values:
        return np.asarray(self.attempt_time * np.exp(self.barrier / (temperature - self.freezing)))


def lags_for(samples: int) -> NDArray[np.int64]:
    """All short lags, and ever fewer of the long ones up to half the record."""
    return np.unique(np.append(0, np.geomspace(1, samples // 2, _MOST_LAGS).round()).astype(int))


def correlation(signal: Values, lags: NDArray[np.int64]) -> Values:
    """<M(0) M(t)>."""
    return np.asarray(autocovariance(signal).mean(axis=1)[lags] / (1 - lags / len(signal)))


def noise_spectrum(signal: Values, spacing: float) -> Spectrum:
    """The periodogram, averaged within bands."""
    modes = np.arange(1, (len(signal) + 1) // 2)
    power = 2 * spacing / len(signal) * (abs(fft.rfft(signal, axis=0)[modes]) ** 2).mean(axis=1)
    _, band, counts = np.unique(
        (_BANDS_A_DECADE * np.log10(modes)).astype(int), return_inverse=True, return_counts=True
    )
    frequency = np.bincount(band, modes) / counts / (len(signal) * spacing)
    return Spectrum(frequency, np.bincount(band, power) / counts, counts * signal.shape[1])


def sampled_power(frequency: Values, spacing: float, fit: Relaxation) -> Values:
    """The fitted law as samples show it: all higher frequencies fold down onto theirs."""
    folded = abs(frequency[:, None] + np.arange(-_ALIASES, _ALIASES + 1) / spacing)
    near = (1 / (1 + (2 * np.pi * folded * fit.time) ** fit.exponent)).sum(axis=1)
    far = (
        2
        * special.zeta(fit.exponent, _ALIASES + 1)
        * (spacing / (2 * np.pi * fit.time)) ** fit.exponent
    )
    return np.asarray(fit.plateau * (near + far))


def fit_relaxation(spectrum: Spectrum, spacing: float) -> Relaxation:
    """Least squares on the logarithm, whose bias and scatter in each band are known."""
    frequency, power, estimates = spectrum
    if not (power > 0).all():
        return Relaxation()
    observed = np.log(power) + np.log(estimates) - special.digamma(estimates)
    scatter = np.sqrt(special.polygamma(1, estimates))

    def misfit(guess: Values) -> Values:
        fit = Relaxation(math.exp(guess[0]), math.exp(guess[1]), guess[2])
        return np.asarray((np.log(sampled_power(frequency, spacing, fit)) - observed) / scatter)

    duration = 1 / frequency[0]
    knee = frequency[(power * frequency).argmax()]
    start = observed[:3].mean(), -math.log(2 * np.pi * knee), 1.9
    bounds = [-200, math.log(spacing / 10), 1.02], [200, math.log(10 * duration), 4]
    found = optimize.least_squares(misfit, start, bounds=bounds)
    time, exponent = math.exp(found.x[1]), float(found.x[2])
    if found.active_mask.any() or not spacing / 2 < time < duration / _FEWEST_RELAXATION_TIMES:
        return Relaxation()
    excess = max(1, 2 * found.cost / (len(power) - 3))
    errors = np.sqrt(excess * np.linalg.pinv(found.jac.T @ found.jac).diagonal())
    return Relaxation(math.exp(found.x[0]), time, exponent, time * errors[1], errors[2])


def response(lags: Values, covariance: Values, frequency: Values) -> NDArray[np.complex128]:
    """-integral of dC/dt exp(2 pi i f t): by the fluctuation-dissipation theorem, chi T/N.

    C is taken as linear between lags, and as 0 from where it first gets there.
    """
    kept = covariance * np.logical_and.accumulate(covariance > 0)
    kept[-1] = 0
    widths, middles = np.diff(lags), (lags[1:] + lags[:-1]) / 2
    waves = np.exp(2j * np.pi * frequency[:, None] * middles) * np.sinc(frequency[:, None] * widths)
    return np.asarray(waves @ -np.diff(kept))


def lock_in(time: Values, signal: Values, frequency: float) -> complex:
    """chi' + i chi'' times the amplitude of a drive sin(2 pi f t)."""
    phase = 2 * np.pi * frequency * time
    waves = np.column_stack([np.sin(phase), -np.cos(phase), np.ones_like(phase)])
    in_phase, lagging, _ = np.linalg.lstsq(waves, signal)[0]
    return complex(in_phase, lagging)


def fit_activation(
    temperature: Values, time: Values, error: Values
) -> tuple[Activation | None, Activation | None]:
    """The Arrhenius and the Vogel-Fulcher law, each if it has more points than parameters."""
    known = np.isfinite(time)
    temperature, logs, weights = temperature[known], np.log(time[known]), (time / error)[known]
    points = len(np.unique(temperature))

    def fit(freezing: float) -> tuple[float, Activation]:
        line = np.polyfit(1 / (temperature - freezing), logs, 1, w=weights)
        misfit = weights * (np.polyval(line, 1 / (temperature - freezing)) - logs)
        return float(misfit @ misfit), Activation(math.exp(line[1]), float(line[0]), freezing)

    if points < 4:
        return fit(0.0)[1] if points == 3 else None, None
    coldest = temperature.min()
    best = optimize.minimize_scalar(lambda t: fit(t)[0], bounds=(-coldest, 0.99 * coldest))
    return fit(0.0)[1], fit(float(best.x))[1]
