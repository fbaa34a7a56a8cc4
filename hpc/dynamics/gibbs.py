"""FUSS within Gibbs, for any log-density (D3; equations 5 and 6).

A conditional's proposal never depends on the value that it is to replace, and the grids are fixed
once the warm-up is over. So the Metropolis correction makes the sampler exact, on any grid.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hpc.bayes.chains import effective_draws, potential_scale_reduction
from hpc.dynamics import proposal
from hpc.dynamics.limits import MOST_DRAWS
from hpc.dynamics.record import Floats
from hpc.runtime.errors import InputError
from hpc.runtime.pool import Pool
from hpc.runtime.random import stream

Conditional: TypeAlias = Callable[[Floats, int, Floats], Floats]
"""The log-density, never NaN, at a point with one of its elements replaced by each value."""
_REFINEMENTS, _CANDIDATES, _LEARNED_NODES, _STAGE = 14, 4, 32, 100
_MOST_NODES, _STARTS = 100_000, 200


@dataclass(frozen=True)
class Sampling:
    """How long to sample.

    Args:
        chains: Each starts from a point of its own.
        warmup: Sweeps of each chain that are discarded, and teach it where to put its nodes.
        draws: Sweeps of each chain that are kept.
        grid: The nodes from which each proposal starts.
        survey: The nodes of a finer search for narrow modes, made twice in the warm-up.
        seed: The same seed gives the same draws on any number of workers.
    """

    chains: int = 4
    warmup: int = 100
    draws: int = 500
    grid: int = 500
    survey: int = 200_000
    seed: int = 0


class Target(NamedTuple):
    """A density, and where to look for it."""

    conditional: Conditional
    support: Floats
    """[element, (low, high)], which may be infinite."""
    grids: list[Floats]
    starts: Floats
    """[chain, element]."""

    def entered(self, seed: int) -> "Target":
        """With each start at which the density is zero moved to where it is not."""
        rng = stream(seed, "entering")
        with np.errstate(all="ignore"):
            starts = [_entered(self, start.copy(), rng) for start in self.starts]
        return self._replace(starts=np.array(starts))


class Chains(NamedTuple):
    """Draws [chain, draw, element], and the share of candidates that were accepted."""

    draws: Floats
    acceptance: float

    @property
    def mean(self) -> Floats:
        """Of each element."""
        return np.asarray(self.draws.mean(axis=(0, 1)))

    @property
    def r_hat(self) -> Floats:
        """Near 1 when the chains agree."""
        return np.array([potential_scale_reduction(each) for each in self.draws.transpose(2, 0, 1)])

    @property
    def effective_size(self) -> Floats:
        """How many independent draws these are worth."""
        return np.array([effective_draws(each) for each in self.draws.transpose(2, 0, 1)])


def fuss_gibbs(
    log_density: Callable[[Floats], ArrayLike],
    bounds: ArrayLike,
    sampling: Sampling = Sampling(),  # noqa: B008 - it is frozen
    *,
    search: ArrayLike | None = None,
    workers: int | None = None,
) -> Chains:
    """Sample a density that is known up to a factor.

    Args:
        log_density: Of x, where x[0] is the first element and so on. If it can take an array for
            each element it is called so, which is far faster.
        bounds: The lowest and highest value of each element, which may be infinite.
        sampling: The chains and their lengths.
        search: Finite ranges for the first grids and the starts. By default the bounds, with an
            infinite one 20 from the other, or 10 from zero. Grids grow towards mass beyond them.
        workers: For the pool.
    """
    support = np.atleast_2d(np.asarray(bounds, np.float64))
    if support.shape[1:] != (2,) or not (support[:, 0] < support[:, 1]).all():
        raise InputError("bounds needs a pair for each element, low first, like [(0, 1), (0, 5)].")
    low = np.where(
        np.isinf(support[:, 0]), np.nan_to_num(support[:, 1], posinf=10) - 20, support[:, 0]
    )
    box = np.c_[low, np.where(np.isinf(support[:, 1]), low + 20, support[:, 1])]
    if search is not None:
        box = np.where(np.isinf(support), np.reshape(search, support.shape), support)
    check_size(1, len(box), sampling)
    starts = stream(sampling.seed, "starts").uniform(*box.T, (sampling.chains, len(box)))
    grids = [np.linspace(*ends, sampling.grid) for ends in box]
    target = Target(_conditional_of(log_density, box), support, grids, starts).entered(
        sampling.seed
    )
    with Pool(lambda: ready([target]), workers, most=sampling.chains) as pool:
        return sample(pool, 1, len(box), sampling)[0]


def check_size(targets: int, elements: int, sampling: Sampling) -> None:
    """Refuse chains that are too short to judge, or too long to keep."""
    if min(sampling.chains, sampling.draws // 4, sampling.grid // 4, sampling.warmup + 1) < 1:
        raise InputError("Sampling needs a chain, 4 draws and a grid of 4 nodes at least.")
    if targets * sampling.chains * (sampling.warmup + sampling.draws) * elements > MOST_DRAWS:
        raise InputError(f"The chains would hold over {MOST_DRAWS:,} numbers. Lower draws.")


def ready(targets: Sequence[Target]) -> Sequence[Target]:
    """A pool's state. One sweep compiles the sampler, which would otherwise count as slow work."""
    point = targets[0].starts[0]
    _advance(targets, _Stage(0, 0, Sampling(warmup=0), range(1), point, np.empty((len(point), 0))))
    return targets


def sample(
    pool: Pool[Sequence[Target]],
    targets: int,
    elements: int,
    sampling: Sampling,
    report: Callable[[float], None] = lambda share: None,
) -> list[Chains]:
    """Run the chains of each of the pool's targets, in stages that a journal can keep."""
    check_size(targets, elements, sampling)
    chains = [(target, chain) for target in range(targets) for chain in range(sampling.chains)]
    warmup, total = sampling.warmup, sampling.warmup + sampling.draws
    draws, accepted = np.zeros((len(chains), total, elements)), np.zeros(len(chains))
    surveyed = [np.empty((elements, 0))] * len(chains)
    cuts = [*range(0, warmup // 2, _STAGE), *range(warmup // 2, warmup, _STAGE)]
    cuts += range(warmup, total, _STAGE)
    for first, stop in zip(cuts, [*cuts[1:], total], strict=True):
        seen = draws[:, min(first, warmup) // 2 : min(first, warmup)]
        stages = [
            _Stage(
                *chain, sampling, range(first, stop), past[first - 1], np.c_[found, _about(recent)]
            )
            for chain, past, recent, found in zip(chains, draws, seen, surveyed, strict=True)
        ]
        for place, done in enumerate(pool.results(_advance, stages, f"sweeps {first}-{stop}")):
            draws[place, first:stop] = done["draws"]
            surveyed[place] = done.get("nodes", surveyed[place])
            accepted[place] += done["accepted"] * (first >= warmup)
            report((first + (stop - first) * (place + 1) / len(chains)) / total)
    kept = draws[:, warmup:].reshape(targets, sampling.chains, -1, elements)
    shares = accepted.reshape(targets, -1).sum(axis=1) / (kept[0].size * _CANDIDATES)
    return [Chains(each, float(share)) for each, share in zip(kept, shares, strict=True)]


class _Stage(NamedTuple):
    target: int
    chain: int
    sampling: Sampling
    sweeps: range
    point: Floats
    """Where the stage before ended."""
    nodes: Floats
    """[element, node]: where the chain has been, and where the survey found mass."""

    def __repr__(self) -> str:
        return f"chain {self.chain + 1} of record {self.target + 1}"


def _advance(targets: Sequence[Target], stage: _Stage) -> dict[str, Any]:
    conditional, support, grids, starts = targets[stage.target]
    point = (stage.point if stage.sweeps.start else starts[stage.chain]).copy()
    grids = [
        np.union1d(grid, nodes[(nodes > low) & (nodes < high)])
        for grid, nodes, (low, high) in zip(grids, stage.nodes, support, strict=True)
    ]
    rng = stream(stage.sampling.seed, "chain", stage.target, stage.chain, stage.sweeps.start)
    uniforms = rng.random((len(stage.sweeps), len(point), _CANDIDATES, 3))
    draws, accepted, pieces = np.empty((len(stage.sweeps), len(point))), 0, None
    with np.errstate(all="ignore"):
        for sweep, randoms in zip(draws, uniforms, strict=True):
            for place, grid in enumerate(grids):
                if pieces is None or len(point) > 1:
                    pieces = _proposal(conditional, point, place, grid, support[place])
                if pieces is not None:
                    values = proposal.draw(pieces, randoms[place], point[place])
                    levels = conditional(point, place, values)
                    point[place], count = proposal.correct(pieces, values, levels, randoms[place])
                    accepted += count
            sweep[:] = point
        done = {"draws": draws, "accepted": accepted}
        if stage.sweeps.stop in (stage.sampling.warmup // 2, stage.sampling.warmup):
            done["nodes"] = _survey(targets[stage.target], point, stage.sampling.survey)
    return done


def _survey(target: Target, point: Floats, count: int) -> Floats:
    """[element, node]: quantiles of each conditional, from a grid too fine for every sweep."""
    nodes = np.full((len(point), _LEARNED_NODES), np.nan)
    for place, grid in enumerate(target.grids):
        fine = np.interp(np.linspace(0, len(grid) - 1, max(count, 4)), np.arange(len(grid)), grid)
        if found := _proposal(target.conditional, point, place, fine, target.support[place]):
            shares = np.c_[(np.arange(_LEARNED_NODES) + 0.5) / _LEARNED_NODES]
            nodes[place] = proposal.draw(found, np.c_[shares, 0 * shares + 0.5, shares], 0.0)[1:]
    return nodes


def _entered(target: Target, point: Floats, rng: np.random.Generator) -> Floats:
    """A point of the support on a line through this one, or else through a random one."""
    for _ in range(_STARTS):
        if target.conditional(point, 0, point[:1])[0] > -np.inf:
            return point
        for place, grid in enumerate(target.grids):
            if len(inside := grid[target.conditional(point, place, grid) > -np.inf]):
                point[place] = rng.choice(inside)
                return point
        point = np.array([rng.choice(grid) for grid in target.grids])
    raise InputError("The density is zero, or not a number, wherever it was tried.")


def _proposal(
    conditional: Conditional, point: Floats, place: int, nodes: Floats, support: Floats
) -> proposal.Proposal | None:
    levels = conditional(point, place, nodes)
    if levels.max() == -np.inf:
        return None
    for _ in range(_REFINEMENTS):
        pieces, wanted = proposal.build(nodes, levels, support[0], support[1])
        if not 0 < len(wanted) < _MOST_NODES:
            break
        nodes, levels = proposal.merge(nodes, levels, wanted, conditional(point, place, wanted))
    return pieces


def _about(draws: Floats) -> Floats:
    """[element, node], over the range of [draw, element] and a little more."""
    if len(draws) < 10:
        return np.empty((draws.shape[1], 0))
    reach = np.linspace(-4, 4, _LEARNED_NODES) * draws.std(axis=0)[:, None]
    return np.asarray(draws.mean(axis=0)[:, None] + reach)


def _conditional_of(log_density: Callable[[Floats], Any], box: Floats) -> Conditional:
    def one_by_one(points: Floats) -> Floats:
        return np.array([np.asarray(log_density(point)).item() for point in points.T], np.float64)

    # Arrays are passed only if they give the same answer: a sum over all elements would not.
    trial = np.random.default_rng(0).uniform(box[:, :1], box[:, 1:], (len(box), 2 * len(box) + 61))
    with np.errstate(all="ignore"):
        expected = one_by_one(trial)
        try:
            together = np.ravel(log_density(trial.copy()))
            agrees = len(together) == len(expected) and np.allclose(
                together, expected, rtol=1e-10, equal_nan=True
            )
        except Exception:
            agrees = False
    evaluate = log_density if agrees else one_by_one

    def conditional(point: Floats, place: int, values: Floats) -> Floats:
        points = np.repeat(point[:, None], len(values), axis=1)
        points[place] = values
        levels = np.asarray(evaluate(points), np.float64).ravel()
        return np.where(levels < np.inf, levels, -np.inf)

    return conditional
