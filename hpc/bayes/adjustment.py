"""Regression adjustment (Beaumont, Zhang and Balding 2002): z* = z - (s - s0) beta.

It is done in the latent space, so adjusted values stay inside the prior's support.
"""

from dataclasses import replace

import numpy as np

from hpc.bayes.outcome import Outcome
from hpc.bayes.prior import Prior
from hpc.runtime.errors import InputError
from hpc.runtime.random import stream

_SAMPLES_A_TERM = 5


def adjusted(outcome: Outcome, prior: Prior, seed: int) -> Outcome:
    """Move each sample to where it would be, had its summaries been the observed ones."""
    particles, distance = outcome.particles, outcome.region[-1].distance
    offsets = distance.features(particles.summaries) - distance.features(distance.observed[None])
    if len(particles) < _SAMPLES_A_TERM * offsets.shape[1]:
        raise InputError(
            f"{len(particles)} samples are too few to adjust for {offsets.shape[1]} summaries. "
            "Keep more, use fewer summaries, or learn them."
        )
    latent = particles.latent
    if not latent.size:
        latent = prior.to_latent(particles.values, stream(seed, "adjust"))
    root = np.sqrt(outcome.weights)[:, None]
    centred = offsets - outcome.weights @ offsets
    spread = np.linalg.norm(root * centred, axis=0)
    # A summary that is the same in all samples says nothing of a slope.
    varying = np.ptp(offsets, axis=0) > 0
    terms = (root * centred)[:, varying] / spread[varying]
    slopes = np.linalg.lstsq(terms, root * (latent - outcome.weights @ latent), rcond=1e-8)[0]
    latent = latent - offsets[:, varying] / spread[varying] @ slopes
    moved = replace(particles, values=prior.from_latent(latent), latent=latent)
    return replace(outcome, particles=moved)
