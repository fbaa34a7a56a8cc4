"""Choosing a form of the pollution model within the training period, and forecasting with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from hpc.runtime.errors import InputError
from hpc.sphere.case import FormName
from hpc.sphere.forms import Forecaster, Regression, additive_terms, forecaster
from hpc.sphere.geometry import Floats, Indices
from hpc.sphere.transport import History

FORMS: tuple[FormName, ...] = get_args(FormName)
_BLOCKS, _FEWEST_PAIRS = 4, 16


@dataclass(frozen=True)
class Forecasts:
    """Arrays are [lead, issue, city]."""

    form: FormName
    mean: Floats
    lower: Floats
    upper: Floats
    validation: dict[FormName, float]
    """Each form's error one step ahead, within the training period."""
    others: dict[FormName, Floats]
    """Each form's forecasts one step ahead."""


def forecast_pollution(
    history: History,
    end: int,
    form: FormName | Literal["auto"] = "auto",
    interval: float = 0.9,
    report: Callable[[float], None] = lambda share: None,
) -> Forecasts:
    """Learn from the times before index `end`.

    Validation forecasts each quarter of that period by a fit to the other three. Its
    errors choose the form, and the quantiles of its ratios give the intervals.
    """
    leads, observed = history.upwind.shape[1], history.observed
    issues = {lead: training_times(observed, end, lead) for lead in range(1, leads + 1)}
    checks, others = {}, {}
    for name in FORMS:
        model = forecaster(history, name, 1)
        checks[name], others[name] = _validated(model, observed, issues[1], 1), model(issues[1])
        report(0.4 * len(checks) / len(FORMS))
    validation = {name: rmse(*pair) for name, pair in checks.items()}
    chosen = min(FORMS, key=validation.__getitem__) if form == "auto" else form
    offset, tails = 0.1 * np.nanmean(observed[:end]), [(1 - interval) / 2, (1 + interval) / 2]
    mean, check, results = others[chosen], checks[chosen], []
    for lead, rows in issues.items():
        if lead > 1:
            model = forecaster(history, chosen, lead)
            mean, check = model(rows), _validated(model, observed, rows, lead)
        ratios = np.nanquantile((check[1] + offset) / (check[0] + offset), tails)
        results.append([mean, *(((mean + offset) * ratio - offset).clip(0) for ratio in ratios)])
        report(0.4 + 0.6 * lead / leads)
    mean, lower, upper = np.swapaxes(np.array(results), 0, 1)
    return Forecasts(chosen, mean, lower, upper, validation, others)


def budget(history: History, end: int) -> tuple[dict[str, float], dict[str, Floats]]:
    """The form "memory" as a budget: its two rates, and each city's sources and shares.

    On average c = source + a c + b upwind. What stays from step to step was once made here or
    brought here, so the imported share is b upwind / (source + b upwind).
    """
    shared, local = (terms[: end - 1] for terms in additive_terms(history, "memory", 1))
    model = Regression.fit(shared, local, history.observed[1:end])
    base, transport, retention = map(float, model.common)
    sources = base + model.own
    made = (sources @ local.mean(0)).clip(0)
    brought = max(transport, 0) * np.nanmean(shared[..., 1], 0)
    learned = np.isfinite(history.observed[1:end]).any(0)
    imported = np.where(learned, brought / (made + brought).clip(1e-300), np.nan)
    return {"transport": transport, "retention": retention}, {
        "weekday_source": np.where(learned, sources[:, 0], np.nan),
        "weekend_source": np.where(learned, sources[:, 1], np.nan),
        "local_share": 1 - imported,
        "imported_share": imported,
    }


def rmse(estimate: Floats, observed: Floats) -> float:
    """Over the pairs that are known."""
    errors = (estimate - observed)[np.isfinite(estimate - observed)]
    return float(np.sqrt(np.mean(errors**2))) if errors.size else np.nan


def training_times(observed: Floats, end: int, lead: int) -> Indices:
    """The times that have reports, and a target with reports within the training period."""
    has = np.any(np.isfinite(observed[:end]), axis=1)
    rows = np.flatnonzero(has[lead:] & has[:-lead])
    if len(rows) < _FEWEST_PAIRS:
        raise InputError(
            f"The training period has {len(rows)} pairs of times with reports {lead} steps apart, "
            f"and needs {_FEWEST_PAIRS}. Move test_from later, or lower leads."
        )
    return rows


def _validated(
    model: Forecaster, observed: Floats, rows: Indices, lead: int
) -> tuple[Floats, Floats]:
    """Forecasts of times that their fit did not see, and the reports at those times."""
    parts = [model(np.setdiff1d(rows, block))[block] for block in np.array_split(rows, _BLOCKS)]
    return np.concatenate(parts), observed[rows + lead]
