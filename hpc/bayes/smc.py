"""Sequential Monte Carlo in which no simulation is wasted.

Each generation draws from a proposal q_t fitted to the population, and the population becomes the
`keep` nearest of all generations so far. As if all had been drawn from one mixture, a particle
weighs  w = prior(z) / sum_t n_t q_t(z),  where generation t had n_t draws (Cornuet et al. 2012).
A generation that the budget cuts short is therefore as good as any other.

Summaries are rescaled as the posterior narrows, and a particle must lie in every generation's
ball, so that the regions are nested (Prangle 2017).
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from hpc.bayes.method import Method
from hpc.bayes.outcome import Generation, Outcome
from hpc.bayes.particles import Ball, Particles, join
from hpc.bayes.prior import Floats
from hpc.bayes.proposals import FromGaussians, Gaussians, fit_mixture, normalised
from hpc.bayes.sources import Source
from hpc.runtime.random import stream

_DEFAULT_ACCEPTANCE = 0.01
_EASY_ACCEPTANCE = 0.15
_FEWEST_TO_AIM_AT = 25
"""For each parameter."""
_SCALING_SAMPLE = 500
_GROWTH = 3


class _History:
    """The proposals so far, and how many simulations each had."""

    def __init__(self, size: int) -> None:
        self.prior = Gaussians.standard(size)
        self._parts: list[tuple[Gaussians, int]] = []

    def add(self, mixture: Gaussians, count: int) -> None:
        self._parts.append((mixture, count))

    def log_mixture(self, particles: Particles, since: int = 0) -> Floats:
        """log sum_t n_t q_t(z), over the generations from `since` on."""
        terms = [
            math.log(count) + mixture.log_density(particles.latent, particles.numbers)
            for mixture, count in self._parts[since:]
        ]
        return np.asarray(special.logsumexp(terms, axis=0)) if len(particles) else np.empty(0)

    def log_prior(self, particles: Particles) -> Floats:
        return self.prior.log_density(particles.latent, particles.numbers)

    def log_weight(self, particles: Particles) -> Floats:
        return self.log_prior(particles) - self.log_mixture(particles)


def smc(source: Source, method: Method) -> Outcome:
    """Narrow the tolerance until the budget, its target or the acceptance rate ends the run."""
    problem, keep, seed = source.problem, method.keep, source.seed
    history = _History(len(problem.prior.names))
    population = _first_generation(source, method, history)
    distance = problem.fitted_distance(population, method, seed)
    population, log_mixture = population.measured(distance), history.log_mixture(population)
    if not len(population):
        return Outcome(population, np.empty(0), (), source.ended_by or "")
    rescaling = method.scale == "robust" and method.tolerance is None
    region: tuple[Ball, ...] = ()
    generations: list[Generation] = []
    count = source.used
    while True:
        rows = population.nearest(keep)
        population, log_mixture = population[rows], log_mixture[rows]
        weights = normalised(history.log_prior(population) - log_mixture)
        ball = Ball.around(population, distance)
        region = (*(each for each in region if each.distance is not distance), ball)
        acceptance = (population.numbers >= source.used - count).sum() / count
        generations.append(
            Generation(source.used, ball.radius, acceptance, float(1 / (weights @ weights)))
        )
        outcome = Outcome(population, weights, region, "", generations, 0, history.log_weight)
        if reason := _reason_to_stop(method, generations[-1], population) or source.ended_by:
            return replace(outcome, ended_by=reason)
        source.interim(outcome)

        origin = source.used
        rng = stream(seed, "mixture", origin)
        # While many draws are accepted the region is shrinking fast, so aim at its nearer half.
        hurrying = acceptance > _EASY_ACCEPTANCE and method.tolerance is None
        aim = slice(
            max(keep // 2, _FEWEST_TO_AIM_AT * len(problem.prior.names)) if hurrying else keep
        )
        shares = normalised((history.log_prior(population) - log_mixture)[aim])
        mixture = fit_mixture(population.latent[aim], shares, population.numbers[aim], rng)
        # Enough to double the population, so that the nearer half of it is kept.
        planned = math.ceil(keep / max(acceptance, keep / (_GROWTH * count)))
        proposal = FromGaussians(seed, origin, mixture)
        harvest = source.run(proposal, planned, region, _SCALING_SAMPLE * rescaling)
        if not (count := harvest.count):
            return replace(outcome, ended_by=source.ended_by or "")
        history.add(mixture, count)
        log_mixture = np.append(
            np.logaddexp(log_mixture, history.log_mixture(population, since=-1)),
            history.log_mixture(harvest.accepted),
        )
        population = join([population, harvest.accepted])
        if rescaling and len(harvest.sample) >= 20:
            before, distance = distance, distance.scaled_to(harvest.sample)
            population = population if distance is before else population.measured(distance)


def _first_generation(source: Source, method: Method, history: _History) -> Particles:
    """Draws from the prior, until more than `keep` have succeeded."""
    proposal = FromGaussians(source.seed, 0, history.prior)
    found = source.run(proposal, max(2 * method.keep, method.learn)).accepted
    while len(found) <= method.keep and not source.ended_by:
        found = join([found, source.run(proposal, source.used).accepted])
    history.add(history.prior, source.used)
    return found


def _reason_to_stop(method: Method, generation: Generation, population: Particles) -> str | None:
    if method.tolerance is not None and generation.tolerance <= method.tolerance:
        return "tolerance"
    if not population.distances.any():
        return "exact match"
    has_goal = method.simulations or method.seconds or method.tolerance is not None
    lowest = method.minimum_acceptance or (0 if has_goal else _DEFAULT_ACCEPTANCE)
    return "minimum_acceptance" if generation.acceptance < lowest else None
