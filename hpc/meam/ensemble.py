"""A sloppy-model ensemble about a fit, its error bars, and the file that holds both.

Following Frederiksen, Jacobsen, Brown and Sethna (2004), parameters are drawn with probability
exp(-cost / T), where T makes the spread of predictions as large as the fit's own errors. We take
the cost to second order, and predictions to first order, in the parameters.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np
from ase import Atoms

from hpc.io.models import load_model, save_model
from hpc.meam.jacobian import Jacobian, geometry_of
from hpc.meam.lammps_file import read_lammps
from hpc.meam.potential import Potential
from hpc.meam.splines import Floats
from hpc.meam.structures import Structure, as_structures
from hpc.runtime.random import stream

LEVEL, HALF_WIDTH = 0.9, 1.6448536269514722
"""Error bars hold this share of a normal distribution, and reach so many standard deviations."""
LEAST_FORCE_BAR = 1e-4
"""In eV/A. Forces that vanish by symmetry have no spread, but their labels have round-off."""
MOST_ATOMS = 20_000
"""In a structure that is fitted or given error bars: its derivatives are held whole."""
_SMALL = 0.02
_KIND = "spline-MEAM"


class Bars(NamedTuple):
    """Half-widths of 90% intervals."""

    energy: float
    """In eV/atom."""
    stress: Floats
    forces: Floats


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Potentials whose parameters are the best fit's + `factor` @ (standard normal numbers)."""

    potential: Potential
    factor: Floats

    def calibrated(self, structures: Sequence[Structure], errors: Floats) -> Self:
        """At the temperature at which the bars cover 90% of these errors of forces."""
        bars = np.concatenate([each.forces.ravel() for each in self.bars(structures)])
        sizes = abs(errors).ravel()
        counted = (bars > LEAST_FORCE_BAR) & np.isfinite(sizes)
        if not counted.any():
            return self
        return replace(
            self, factor=self.factor * np.quantile(sizes[counted] / bars[counted], LEVEL)
        )

    def bars(self, structures: Iterable[Atoms | Structure]) -> list[Bars]:
        """The error bars of each structure's predictions, over the whole ensemble."""
        jacobian, bars = Jacobian(self.potential), []
        for structure in as_structures(structures):
            rows, _ = jacobian(geometry_of(structure, self.potential))
            row = HALF_WIDTH * np.linalg.norm(rows[:, :-1] @ self.factor, axis=1)
            bars.append(Bars(row[0], row[1:7], row[7:].reshape(-1, 3).clip(LEAST_FORCE_BAR)))
        return bars

    def bars_of(
        self, measure: Callable[[Potential], Mapping[str, float]], members: int = 20, seed: int = 0
    ) -> dict[str, float]:
        """The error bars of any properties, from so many members.

        Members are taken a small part of the way out, and their deviations scaled up again. Far
        along a sloppy direction, a straight line leaves the curved valley of good fits.
        """
        best, deviations = measure(self.potential), []
        for member in range(members):
            change = self.factor @ stream(seed, "member", member).normal(size=self.factor.shape[1])
            found = measure(
                self.potential.with_parameters(self.potential.parameters + _SMALL * change)
            )
            deviations.append([found[name] - value for name, value in best.items()])
        spreads = HALF_WIDTH / _SMALL * np.sqrt(np.mean(np.square(deviations), axis=0))
        return dict(zip(best, spreads.tolist(), strict=True))

    def save(self, path: Path | str) -> None:
        """Write the potential and its ensemble, for any number of elements."""
        save_model(path, _KIND, self.potential.plain(), {"factor": self.factor})

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read what `save` wrote."""
        stored = load_model(path, _KIND)
        return cls(Potential.from_plain(stored.settings), stored.arrays["factor"])


def whitening(steps: Floats, hessian: Floats) -> Floats:
    """The modes of a Hessian among the allowed steps, each scaled to raise the cost by 1."""
    matrix = steps.T @ hessian @ steps
    scale = 1 / np.sqrt(np.diag(matrix) + 1e-12 * np.diag(matrix).mean())
    stiffness, modes = np.linalg.eigh(matrix * np.outer(scale, scale))
    # What neither data nor smoothness determine is a gauge, such as offsets at one composition.
    real = stiffness > 1e-13 * stiffness[-1]
    return np.asarray(steps @ (scale[:, None] * modes[:, real] / np.sqrt(stiffness[real])))


def holds_ensemble(path: Path | str) -> bool:
    """Whether a potential's file is our own, and not one of LAMMPS."""
    return Path(path).suffix == ".h5" or bool(h5py.is_hdf5(path))


def read_potential(
    path: Path | str, element: str | None = None, fallback: str | None = None
) -> Potential:
    """A potential from a fit's potential.h5, or from a LAMMPS file; see `read_lammps`."""
    if holds_ensemble(path):
        return Ensemble.load(path).potential
    return read_lammps(Path(path), element, fallback)
