"""A short molecular dynamics run through ASE, to see whether a potential holds up."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms, units
from ase.md.langevin import Langevin
from ase.md.verlet import VelocityVerlet

from hpc.meam.calculator import SplineMeam
from hpc.meam.crystals import strained, supercell
from hpc.meam.neighbours import find_neighbours
from hpc.meam.potential import Potential
from hpc.meam.settings import Dynamics
from hpc.meam.splines import Floats
from hpc.runtime.device import DeviceName
from hpc.runtime.errors import InputError
from hpc.runtime.random import stream

_SAMPLES = 200
_FRICTION = 0.01 / units.fs
_RUNAWAY = 3.0
"""A run that gets this many times hotter than it was told to has found a hole."""


class Trajectory(NamedTuple):
    """Samples of a run. Time is in ps, and is negative while the thermostat is on."""

    time: Floats
    total_energy: Floats
    temperature: Floats
    shortest_distance: Floats
    squared_displacement: Floats
    atoms: int
    stable: bool

    def summary(self) -> dict[str, Any]:
        """With the drift of the energy in eV/atom/ps."""
        free = self.time >= 0
        drifts = free.sum() > 1
        return {
            "stable": self.stable,
            "atoms": self.atoms,
            "drift": np.polyfit(self.time[free], self.total_energy[free], 1)[0] if drifts else None,
            "temperature": self.temperature[free].mean() if drifts else None,
            "shortest_distance": self.shortest_distance.min(),
            "squared_displacement": self.squared_displacement[-1],
        }


def run_dynamics(
    potential: Potential,
    crystal: Atoms,
    settings: Dynamics = Dynamics(),  # noqa: B008 - it is frozen
    seed: int = 0,
    device: DeviceName = "cpu",
    progress: Callable[[float], None] = lambda share: None,
) -> Trajectory:
    """Warm a supercell, and follow it at constant energy until the end or a collapse."""
    atoms = strained(supercell(crystal, settings.width), settings.expansion * np.repeat([1, 0], 3))
    random, step = stream(seed, "dynamics"), settings.step * units.fs
    # Half of the kinetic energy soon goes into the lattice.
    spreads = np.sqrt(2 * units.kB * settings.temperature * atoms.get_masses())
    atoms.set_momenta(spreads[:, None] * random.normal(size=(len(atoms), 3)))
    atoms.calc, start = SplineMeam(potential, device=device), atoms.positions.copy()
    warming, free = (
        round(1000 * ps / settings.step) for ps in (settings.warming, settings.duration)
    )
    heat: dict[str, Any] = {"temperature_K": settings.temperature, "friction": _FRICTION}
    thermostat, verlet = (
        Langevin(atoms, step, fixcm=False, rng=random, **heat),
        VelocityVerlet(atoms, step),
    )
    samples, stable, every = [], True, max(1, free // _SAMPLES)
    for count in range(-warming, free + 1):
        if count % every == 0 or count in (-warming, free):
            moved = atoms.positions - start
            samples.append(
                [
                    count * settings.step / 1000,
                    atoms.get_total_energy() / len(atoms),
                    atoms.get_temperature(),
                    min(find_neighbours(atoms, potential.cutoff).closest[0], potential.cutoff),
                    moved.var(axis=0).sum(),
                ]
            )
            progress((count + warming) / max(1, warming + free))
        try:
            (thermostat if count < 0 else verlet).step()  # type: ignore[no-untyped-call]
        except InputError:  # Atoms have run into each other.
            stable = False
        stable &= count < 0 or atoms.get_temperature() < _RUNAWAY * settings.temperature
        if not stable:
            break
    time, energy, temperature, shortest, displacement = np.array(samples).T
    return Trajectory(time, energy, temperature, shortest, displacement, len(atoms), bool(stable))
