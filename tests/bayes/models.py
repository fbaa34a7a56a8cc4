"""Small models with known posteriors."""

import numpy as np
from scipy import stats

from hpc.bayes import NormalInverseGamma

COUNTS = np.array([4, 7, 3, 5, 6, 4, 8, 5, 3, 6])
GAMMA = {"rate": stats.gamma(2, scale=3)}
RATE = stats.gamma(2 + COUNTS.sum(), scale=1 / (1 / 3 + len(COUNTS)))
VALUES = np.random.default_rng(5).normal(1, 1, 25)
NIG = NormalInverseGamma(0, 0.5, 4, 3)


def poisson(rng, rate):
    return rng.poisson(rate, 10)


def check_matches(posterior, exact, bias=0.0):
    """Within four Monte Carlo standard errors, and a bias in posterior standard deviations."""
    error = 4 / np.sqrt(posterior.effective_sample_size)
    for name, law in exact.items():
        assert abs(posterior.mean(name) - law.mean()) < (error + bias) * law.std(), name
        spread = error * np.sqrt(law.stats("k") + 2) / 2
        assert abs(posterior.sd(name) / law.std() - 1) < spread + bias, name
