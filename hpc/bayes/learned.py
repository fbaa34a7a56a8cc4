"""Learned summaries: regressions of the parameters on many summaries (Fearnhead and Prangle 2012).

Under squared loss the best summary of a parameter is its posterior mean. It is estimated from
pilot simulations, by ridge regression on powers of the summaries' normal scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hpc.bayes.prior import Floats
from hpc.bayes.statistics import of_columns
from hpc.runtime.compiled import compiled

_OF_RAW_DATA = ("mean", "sd", "skewness", "kurtosis", "autocorrelation", "min", "median", "max")
_KNOTS = 64
_MOST_FOR_PRODUCTS = 12


@dataclass(frozen=True, eq=False)
class Projection:
    """Maps [draw, summary] to an estimate of each parameter's latent value, less a constant."""

    knots: list[tuple[Floats, Floats]]
    """For each summary, its pilot quantiles and their normal scores."""
    coefficients: Floats
    data_shape: tuple[int, ...] | None

    def __call__(self, summaries: Floats) -> Floats:
        return _product(_terms(_inputs(summaries, self.data_shape), self.knots), self.coefficients)


def learn_projection(
    summaries: Floats, latent: Floats, data_shape: tuple[int, ...] | None
) -> Projection:
    """Fit to pilot simulations. Generalised cross-validation chooses each parameter's penalty."""
    summaries = _inputs(summaries, data_shape)
    scores = np.linspace(-1, 1, _KNOTS) * special.ndtri(1 - 1 / max(len(summaries), 3))
    knots = []
    for quantiles in np.quantile(summaries, special.ndtr(scores), axis=0).T:
        distinct, group = np.unique(quantiles, return_inverse=True)
        knots.append((distinct, np.bincount(group, scores) / np.bincount(group)))
    terms, targets = _terms(summaries, knots), latent - latent.mean(axis=0)
    left, singular, right = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
    along = left.T @ targets
    penalties = len(terms) * np.logspace(-6, 2, 33)
    kept = singular**2 / (singular**2 + penalties[:, None])  # [penalty, direction]
    misfit = (targets**2).sum(axis=0) - (kept * (2 - kept)) @ along**2
    best = np.argmin(misfit / (len(terms) - kept.sum(axis=1, keepdims=True)) ** 2, axis=0)
    shrunk = along * singular[:, None] / (singular[:, None] ** 2 + penalties[best])
    return Projection(knots, right.T @ shrunk, data_shape)


def _inputs(summaries: Floats, data_shape: tuple[int, ...] | None) -> Floats:
    """Powers of single values cannot express a spread, so raw data bring statistics along."""
    if data_shape is None or data_shape[0] < 3:
        return summaries
    data = summaries.reshape(len(summaries), *data_shape)
    return np.hstack([summaries, *(of_columns(data, name) for name in _OF_RAW_DATA)])


def _terms(summaries: Floats, knots: list[tuple[Floats, Floats]]) -> Floats:
    columns = zip(summaries.T, knots, strict=True)
    scores = np.column_stack([np.interp(column, *knot) for column, knot in columns])
    square = scores * scores
    terms = [scores, square / 2, square * scores / 6]
    if len(knots) <= _MOST_FOR_PRODUCTS:
        first, second = np.triu_indices(len(knots), 1)
        terms.append(scores[:, first] * scores[:, second])
    return np.ascontiguousarray(np.hstack(terms))


@compiled
def _product(terms: Floats, coefficients: Floats) -> Floats:
    """Unlike with BLAS, a row's result does not depend on how many rows there are."""
    result = np.zeros((len(terms), coefficients.shape[1]))
    for row in range(len(terms)):
        for term in range(terms.shape[1]):
            for column in range(coefficients.shape[1]):
                result[row, column] += terms[row, term] * coefficients[term, column]
    return result
