"""What the series after the burn-in say at each temperature of a kinetics run."""

import math
from typing import Any

import numpy as np

from hpc.io.store import Variable
from hpc.jobs.job import Summary
from hpc.jobs.variables import Glossary
from hpc.spinice import noise
from hpc.spinice.kinetics import Record
from hpc.spinice.kinetics_case import KineticsCase
from hpc.spinice.lattice import unit
from hpc.spinice.statistics import Values, drifts, mean_of

_MEANS = ("energy_per_spin", "monopole_density", "double_monopole_density")
_FEWEST_CORRELATION_TIMES = 20
_CURVES = {
    "autocorrelation": "lag",
    "noise_spectrum": "frequency",
    "noise_fit": "frequency",
    "susceptibility_real": "frequency",
    "susceptibility_imaginary": "frequency",
}


class Stages:
    """The analysis of every stage that is complete, or of the first as far as it has come."""

    def __init__(self, case: KineticsCase, record: Record, spins: int) -> None:
        self._case, self._spins, self._spacing = case, spins, case.sample_spacing
        length = round(case.time.end / self._spacing)
        skipped = max(1, math.ceil(case.time.burn_in / self._spacing * (1 - 1e-12)))
        last = len(record.time) - 1
        self.parts = [
            Record._make(series[start + skipped : start + length + 1] for series in record)
            for start in range(0, max(1, last - length + 1), length)
            if last >= skipped
        ]
        self._axes: dict[str, Values] = {}
        self._found = [self._means(part) | self._noise(part) for part in self.parts]

    def signal(self, part: Record) -> Values:
        """The magnetisation less its mean: along the field, or without one all components."""
        values = part.magnetisation
        if part.field.any():
            values = values @ unit(self._case.field.direction)[:, None]
        return np.asarray(values - values.mean(axis=0))

    def variables(self, glossary: Glossary) -> dict[str, Variable]:
        """For result.h5. Means of series get the prefix mean_."""
        if not self.parts:
            return {}
        variables = glossary.coordinates(temperature=self._temperatures, **self._axes)
        for name in self._found[0]:
            prefix = "mean_" * name.startswith(_MEANS)
            dims = f"temperature {_CURVES.get(name, '')}"
            variables[prefix + name] = glossary.variable(name, dims, self._column(name))
        return variables

    def laws(self) -> Summary:
        """The relaxation time against temperature, if enough stages give one."""
        if not self.parts or "relaxation_time" not in self._found[0]:
            return {}
        times = self._column("relaxation_time"), self._column("relaxation_time_error")
        fits = noise.fit_activation(self._temperatures, *times)
        named = zip(("arrhenius", "vogel_fulcher"), fits, strict=True)
        return {name: fit._asdict() for name, fit in named if fit}

    def summary(self) -> Summary:
        """The numbers of the last stage; None where the record cannot tell."""
        numbers = dict.fromkeys(("relaxation_time", "noise_exponent")) | {
            name: None if math.isnan(value) else float(value)
            for name, value in self._found[-1].items()
            if name not in _CURVES
        }
        energy = self.parts[-1].energy_per_spin
        stationary = None
        if len(energy) >= noise.FEWEST_SAMPLES:
            # A slow, steady drift shows only as a correlation time near the record's length.
            times = len(energy) / mean_of(energy).correlation_time
            stationary = bool(times > _FEWEST_CORRELATION_TIMES and not drifts(energy))
        return (
            {name: numbers[name] for name in _MEANS}
            | numbers
            | {"stationary": stationary}
            | self.laws()
        )

    @property
    def _temperatures(self) -> Values:
        return np.array(self._case.temperatures[: len(self.parts)])

    def _column(self, name: str) -> Values:
        return np.array([found[name] for found in self._found])

    def _means(self, part: Record) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in _MEANS:
            mean, error, _ = mean_of(getattr(part, name))
            found |= {name: mean, f"{name}_error": error if len(part.time) > 1 else math.nan}
        field = self._case.field
        if field.amplitude:
            driven = complex(math.nan, math.nan)
            if np.ptp(part.time) * field.frequency >= 1 and self._spacing * field.frequency < 0.5:
                signal = self.signal(part)[:, 0]
                driven = noise.lock_in(part.time, signal, field.frequency) / field.amplitude
            found["driven_susceptibility_real"] = driven.real
            found["driven_susceptibility_imaginary"] = driven.imag
        return found

    def _noise(self, part: Record) -> dict[str, Any]:
        if len(part.time) < noise.FEWEST_SAMPLES:
            return {}
        signal, lags = self.signal(part) * math.sqrt(self._spins), noise.lags_for(len(part.time))
        spectrum = noise.noise_spectrum(signal, self._spacing)
        covariance = noise.correlation(signal, lags)
        delays = lags.astype(np.float64) * self._spacing
        self._axes = {"lag": delays, "frequency": spectrum.frequency}
        # Noise tells of relaxation and response only under conditions that do not change.
        steady = not (np.ptp(part.field) or np.ptp(part.bath_temperature))
        fit = noise.fit_relaxation(spectrum, self._spacing) if steady else noise.Relaxation()
        scale = self._case.model.zeeman / part.bath_temperature[0] if steady else math.nan
        response = scale * noise.response(delays, covariance, spectrum.frequency)
        return {
            "relaxation_time": fit.time,
            "relaxation_time_error": fit.time_error,
            "noise_exponent": fit.exponent,
            "noise_exponent_error": fit.exponent_error,
            "susceptibility": scale * covariance[0],
            "autocorrelation": covariance,
            "noise_spectrum": spectrum.power,
            "noise_fit": noise.sampled_power(spectrum.frequency, self._spacing, fit),
            "susceptibility_real": response.real,
            "susceptibility_imaginary": response.imag,
        }
