"""Spline-MEAM straight from its equations, with SciPy's splines and ASE's neighbour list."""

import itertools

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list
from scipy.interpolate import CubicSpline

from hpc.meam.potential import RADIAL, Potential, Term, terms_of
from hpc.meam.splines import Spline


def clamped(spline, x):
    knots = spline.knots
    ends = [(1, spline(end, 1)) for end in (knots[0] - 1, knots[-1] + 1)]
    curve, inside = CubicSpline(knots, spline(knots), bc_type=ends), np.clip(x, knots[0], knots[-1])
    return curve(inside) + curve(inside, 1) * (x - inside)


def energy(potential, atoms):
    def function(kind, members, x):
        term = Term(kind, tuple(sorted(members, key=potential.elements.index)))
        return clamped(potential.splines[term], np.array(x))

    centres, others, vectors = neighbor_list("ijD", atoms, potential.cutoff)
    total = 0.0
    for i, own in enumerate(atoms.symbols):
        kinds, d = np.array(list(atoms.symbols))[others[centres == i]], vectors[centres == i]
        r = np.linalg.norm(d, axis=1)
        cosines, f, density = d @ d.T / np.outer(r, r), np.zeros(len(r)), 0.0
        for other in potential.elements:
            total += function("phi", [own, other], r[kinds == other]).sum() / 2
            density += function("rho", [other], r[kinds == other]).sum()
            f[kinds == other] = function("f", [other], r[kinds == other])
        j, k = np.triu_indices(len(r), 1)
        for pair in itertools.product(potential.elements, repeat=2):
            these = (kinds[j] == pair[0]) & (kinds[k] == pair[1])
            density += (f[j] * f[k])[these] @ function("g", pair, cosines[j, k][these])
        total += function("U", [own], density) - function("U", [own], 0.0)
        total += potential.offsets[potential.elements.index(own)]
    return total


def random_potential(elements, seed=0, ending=True):
    """Every function differs, and data fall beyond both ends of most. Unless `ending`, radial
    functions are not zero at their last knots."""
    random, splines = np.random.default_rng(seed), {}
    for term in terms_of(elements):
        ranges = {
            "U": (-0.3, 0.4),
            "g": (-0.9, 0.8),
            "phi": (2.1, 4.4),
            "rho": (2.1, 4),
            "f": (2.1, 3.6),
        }
        values, slopes = (
            0.2 * random.normal(size=random.integers(3, 8)),
            0.2 * random.normal(size=2),
        )
        if ending and term.kind in RADIAL:
            values[-1] = slopes[-1] = 0
        splines[term] = Spline.through(*ranges[term.kind], values, slopes)
    return Potential(tuple(elements), splines, random.normal(size=len(elements)))


def cells(elements):
    """Triclinic, smaller than the cutoff, a slab and a cluster, with atoms outside the cell."""
    random = np.random.default_rng(1)
    small = [[2.7, 0, 0], [0.9, 2.6, 0], [-0.6, 0.7, 2.8]]
    found = {}
    for name, copies, pbc in [
        ("triclinic", (3, 2, 2), True),
        ("small", (1, 1, 3), True),
        ("slab", (2, 2, 2), (True, True, False)),
        ("cluster", (2, 2, 2), False),
    ]:
        atoms = Atoms("H", cell=small, pbc=pbc).repeat(copies)
        atoms.symbols = np.resize(elements, len(atoms))
        atoms.center(vacuum=4.0, axis=np.flatnonzero(~atoms.pbc))
        atoms.positions += random.normal(scale=0.2, size=(len(atoms), 3))
        atoms.positions += (random.integers(-2, 3, (len(atoms), 3)) * atoms.pbc) @ atoms.cell
        found[name] = atoms
    return found
