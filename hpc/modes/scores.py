"""The skill of forecasts at times that played no part in making them, beside two baselines."""

from collections.abc import Mapping

import numpy as np

from hpc.modes.anomalies import Floats
from hpc.modes.factor import Factor

BASELINES = ("persistence", "climatology")


def scored_origins(factor: Factor) -> np.ndarray:
    """Forecasts start from the last training time and from each one after it."""
    return np.arange(factor.baseline.training - 1, len(factor.energy))


def score(
    factor: Factor, coordinates: Floats, loadings: Floats | None, forecasts: Mapping[str, Floats]
) -> dict[str, Floats]:
    """[model, lead] scores of `BASELINES` and then of some [origin, lead, mode] forecasts.

    Field errors are those of whole snapshots, so they include what the patterns cannot hold.
    """
    origins, columns = scored_origins(factor), []
    for lead, lagged in enumerate(factor.lagged, 1):
        starts, ends = origins[:-lead], origins[lead:]
        ours = [each[:-lead, lead - 1] for each in forecasts.values()]
        observed = factor.energy[ends].sum()
        predicted = np.array([factor.energy[starts].sum(), 0, *(np.square(f).sum() for f in ours)])
        shared = np.array([lagged.sum(), 0, *(np.vdot(f, coordinates[ends]) for f in ours)])
        squared = np.maximum(observed - 2 * shared + predicted, 0) / (len(ends) * factor.weight)
        column = {
            "field_rmse": np.sqrt(squared),
            "field_correlation": _ratio(shared, np.sqrt(observed * predicted)),
        }
        if factor.index is not None and loadings is not None:
            truth = factor.index[ends]
            guesses = np.array([factor.index[starts], 0 * truth, *(f @ loadings for f in ours)])
            column["index_rmse"] = np.sqrt(np.square(guesses - truth).mean(axis=1))
            covariance = guesses @ (truth - truth.mean()) / len(truth)
            column["index_correlation"] = _ratio(covariance, guesses.std(axis=1) * truth.std())
        columns.append(column)
    return {name: np.stack([each[name] for each in columns], axis=1) for name in columns[0]}


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """A forecast that never varies has no correlation."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
