"""A QG run as the time loop sees it: the solver, its outputs and its saved state."""

import statistics
from functools import partial

import h5py
import numpy as np

from hpc.io import store
from hpc.jobs.folder import RESULT, SNAPSHOTS, drop_files_from, numbered_file
from hpc.jobs.job import Summary
from hpc.jobs.records import Average, Series
from hpc.jobs.run import Run
from hpc.jobs.timeloop import Output, TimeLoop
from hpc.qg.case import QgCase
from hpc.qg.diagnostics import BUDGET, count_jets, measure, shell_wavenumbers
from hpc.qg.simulation import MOIST_VARIABLES, Simulation
from hpc.qg.stability import fastest_wave, growth_rate
from hpc.qg.stored import modes_variable, read_modes
from hpc.qg.variables import GLOSSARY
from hpc.runtime.clock import reached


class Turbulence:
    """See `hpc.jobs.timeloop.Experiment`."""

    def __init__(self, case: QgCase, run: Run) -> None:
        self._case, self._run = case, run
        self.solver = Simulation(
            case.physics, case.grid, case.time, ranks=run.ranks, device=run.device
        )
        self._series = Series(GLOSSARY, "time")
        self._spectra = Average(GLOSSARY, "spectrum_", {"*": "wavenumber"}, ": time mean by shell")
        self._profiles = Average(GLOSSARY, "profile_", {"*": "y"}, ": mean over x and time")
        self._jet_wind: list[np.ndarray] = []
        self._snapshots = 0
        wanted = case.output.snapshots
        self._fields = [
            name for name in wanted.variables if case.physics.moist or name not in MOIST_VARIABLES
        ]
        self.outputs = [Output(case.output.every, self._record_series)]
        if self._fields:
            self.outputs.append(Output(wanted.every, self._record_snapshot))

        shells = shell_wavenumbers(self.solver.plane)
        self._fixed = GLOSSARY.coordinates(y=self.solver.plane.y, wavenumber=shells)
        for name, saturated in (("linear_growth_rate", False), ("saturated_growth_rate", True)):
            rates = growth_rate(case.physics, shells, saturated=saturated)
            self._fixed[name] = GLOSSARY.variable(name, "wavenumber", rates)

    def start(self) -> None:
        self.solver.start(self._case.initial, self._case.seed)

    def state(self) -> dict[str, store.Variable]:
        solver, variables = self.solver, self._records()
        for name, modes in solver.state.items():
            variables[f"modes_{name}"] = modes_variable(name, modes, solver.plane)
        if rain := solver.stepper.precipitation:
            variables["rain_scale"] = store.Variable((), rain.scale, "excess for a unit of rain")
        implicit = store.Variable((), int(solver.implicit), "whether the last step was implicit")
        return variables | {"implicit": implicit}

    def restore(self, file: h5py.File) -> None:
        solver = self.solver
        for name, modes in solver.state.items():
            modes[...] = solver.device.array(read_modes(file[f"modes_{name}"], solver.plane))
        if rain := solver.stepper.precipitation:
            rain.scale = float(file["rain_scale"][()])
        solver.implicit = bool(file["implicit"][()])
        for part in (self._series, self._spectra, self._profiles):
            part.restore(file)
        self._jet_wind = list(file["jet_wind"][...])
        self._snapshots = int(file["snapshot_count"][()])

    def prepare(self) -> None:
        self.solver.prepare()
        folder = self._run.folder / SNAPSHOTS
        self._run.ranks.on_root(lambda: drop_files_from(folder, self._snapshots))

    def publish(self) -> None:
        path = self._run.folder / RESULT
        self._run.ranks.on_root(lambda: store.write(path, self._records(), {"job": self._case.job}))

    def summary(self) -> Summary:
        """Means from `output.average_from` on, or else the last values."""
        series, physics = self._series, self._case.physics
        times = series["time"]
        first = len(times) - max(self._spectra.count, 1)
        span = times[-1] - times[first]

        def mean(name: str) -> float:
            values = series[name][first:]
            return float(np.trapezoid(values, times[first:]) / span if span else values[0])

        names = ["kinetic_energy", "potential_energy", "zonal_energy", "rms_vorticity"]
        names += ["mean_precipitation", "rain_fraction"] if physics.moist else []
        budget = {name: mean(name) for name in BUDGET[:4]}
        turnover = sum(map(abs, budget.values())) / 2
        residual = None
        if span and turnover:
            change = (series["energy"][-1] - series["energy"][first]) / span
            residual = float(sum(budget.values()) - change) / turnover
        return {
            **{name: mean(name) for name in names},
            "jets": statistics.median_low(map(count_jets, self._jet_wind[first:])),
            "budget": budget,
            "budget_residual": residual,
            "mu": physics.mu,
            "fastest_dry_wave": fastest_wave(physics, saturated=False)._asdict(),
            "fastest_saturated_wave": fastest_wave(physics)._asdict(),
        }

    def _records(self) -> dict[str, store.Variable]:
        variables = dict(self._fixed)
        for part in (self._series, self._spectra, self._profiles):
            variables |= part.variables()
        return variables | {
            "jet_wind": GLOSSARY.variable("jet_wind", "time y", np.array(self._jet_wind)),
            "snapshot_count": store.Variable((), self._snapshots, "snapshots written"),
        }

    def _record_series(self) -> None:
        series, spectra, zonal = measure(self.solver)
        self._series.append({"time": self.solver.time, **series})
        self._jet_wind.append((zonal["u1"] + zonal["u2"]) / 2)
        if reached(self.solver.time, self._case.output.average_from):
            self._spectra.add(spectra)
            self._profiles.add(zonal)

    def _record_snapshot(self) -> None:
        solver, plane = self.solver, self.solver.plane
        solver.check()
        variables = GLOSSARY.coordinates(time=[solver.time], y=plane.y, x=plane.x)
        shape, dtype = (1, *plane.cells[::-1]), self._case.output.snapshots.precision
        for name in self._fields:
            # Every rank has rows, so each makes this collective call.
            fetch = partial(solver.field, name)
            spread = store.Distributed(shape, dtype, np.s_[:, plane.rows, :], fetch)
            variables[name] = GLOSSARY.variable(name, "time y x", spread)
        path = numbered_file(self._run.folder / SNAPSHOTS, self._snapshots)
        store.write(path, variables, {"job": self._case.job}, self._run.ranks)
        self._snapshots += 1


def run_qg(case: QgCase, run: Run) -> Summary:
    """The `qg` job."""
    experiment = Turbulence(case, run)
    solver = experiment.solver
    loop = TimeLoop(run, experiment, case.time.end, case.checkpoint, lambda: solver.last_risky_step)
    timings = loop.run()
    return experiment.summary() | timings
