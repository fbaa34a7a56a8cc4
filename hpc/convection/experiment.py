"""A convection run as the time loop sees it: the solver, its outputs and its saved state."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpc.convection.case import ConvectionCase
from hpc.convection.diagnostics import Measurement
from hpc.convection.maps import HIGH, LOW, MIDDLE, Section, Views
from hpc.convection.records import Records
from hpc.convection.simulation import Bounds, Simulation
from hpc.convection.variables import coordinates, variable
from hpc.convection.vortices import azimuthal_mean, find_vortices, ring_radii
from hpc.io import store, xdmf
from hpc.io.store import Distributed, Variable
from hpc.jobs.folder import MAPS, RESULT, SNAPSHOTS, numbered_files
from hpc.jobs.run import Run
from hpc.jobs.timeloop import Output
from hpc.runtime.clock import reached
from hpc.runtime.spectrum import Spectra

_HEIGHTS = (LOW, MIDDLE, HIGH)
_SPECTRAL = "uvwM"


class Convection:
    """See `hpc.jobs.timeloop.Experiment`."""

    def __init__(self, case: ConvectionCase, run: Run) -> None:
        self._case, self._run = case, run
        self.solver = Simulation(
            case.physics, case.grid, case.time, ranks=run.ranks, device=run.device
        )
        geometry = self.solver.geometry
        self._spectra = Spectra(
            self.solver.part, case.grid.size, len(_HEIGHTS) * len(_SPECTRAL) + 1
        )
        self.records = Records(
            {
                "z": geometry.z,
                "wavenumber": self._spectra.wavenumber,
                "height": np.array(_HEIGHTS),
                "radius": ring_radii(geometry),
            }
        )
        self._indexed = -1
        self._measured: tuple[int, Measurement] | None = None
        self.outputs = [
            Output(case.output.every, self._record_series),
            Output(case.output.map_spacing, self._record_maps),
        ]
        if case.output.snapshots.variables:
            self.outputs.append(Output(case.output.snapshots.every, self._record_snapshot))

    def start(self) -> None:
        self.solver.start(self._case.initial, self._case.seed)

    def prepare(self) -> None:
        self.solver.prepare()

        def drop_later_files() -> None:
            for folder, count in (
                (MAPS, len(self.records.maps)),
                (SNAPSHOTS, self.records.snapshots),
            ):
                for path in self._files(folder):
                    if int(path.stem) >= count:
                        path.unlink()

        self._run.ranks.on_root(drop_later_files)

    def state(self) -> dict[str, Variable]:
        solver = self.solver
        state = self.records.variables() | coordinates(y=solver.geometry.y, x=solver.geometry.x)
        for name, field in solver.state.items():
            values = self._volume(field.dtype, partial(solver.device.to_host, field))
            state[name] = variable(name, "z y x", values, ", staggered" * (name in "uvw"))
        state["bounds"] = Variable(("bound",), solver.bounds, ", ".join(Bounds._fields))
        return state

    def restore(self, file: h5py.File) -> None:
        solver, part = self.solver, self.solver.part
        for name, field in solver.state.items():
            if name != "pressure" or name in file:
                field[...] = solver.device.xp.asarray(file[name][:, part.y, part.x]).swapaxes(0, 1)
        solver.bounds = Bounds(*file["bounds"][...].tolist())
        self.records.restore(file)

    def publish(self) -> None:
        folder = self._run.folder

        def write() -> None:
            store.write(folder / RESULT, self.records.variables(), {"job": self._case.job})
            if self.records.snapshots != self._indexed and self._files(SNAPSHOTS):
                xdmf.write_index(folder / "snapshots.xdmf", self._files(SNAPSHOTS))
            self._indexed = self.records.snapshots

        self._run.ranks.on_root(write)

    @property
    def _averaging(self) -> bool:
        return reached(self.solver.time, self._case.output.average_from)

    def _measure(self) -> Measurement:
        """The present state's measurement, taken once however many outputs want it."""
        if not self._measured or self._measured[0] != self.solver.steps:
            self._measured = self.solver.steps, self.solver.measure()
        return self._measured[1]

    def _record_series(self) -> None:
        series, profiles = self._measure()
        self.records.series.append({"time": self.solver.time, **series})
        if self._averaging:
            self.records.profiles.add(profiles)

    def _record_maps(self) -> None:
        solver, views = self.solver, Views(self.solver)
        path, vorticity = views.cloud_path(), views.vorticity(LOW)
        levels = {(name, z): views.level(name, z) for name in _SPECTRAL for z in _HEIGHTS}
        maps = {"cloud_path": (path, ""), "vorticity": (vorticity, f" near z = {LOW}")}
        for name, z in (("u", LOW), ("v", LOW), ("w", MIDDLE), ("M", MIDDLE)):
            maps[name] = levels[name, z], f" near z = {z}"
        with solver.device.exclusive():
            self._write_maps(maps, views)
            self._follow_vortices(vorticity)

        *by_level, cloud = self._spectra(np.array([*levels.values(), path]))
        u, v, w, moist = np.reshape(by_level, (len(_SPECTRAL), len(_HEIGHTS), -1))
        if self._averaging:
            spectra = {"kinetic_energy": (u + v + w) / 2, "moist_variance": moist}
            self.records.spectra.add(spectra | {"cloud_path_variance": cloud})
        variance = cloud.sum()
        size = (
            cloud @ (2 * np.pi / self._spectra.wavenumber) / variance if variance > 1e-14 else 0.0
        )
        self.records.maps.append({"map_time": solver.time, "patch_size": size})

    def _write_maps(self, maps: dict[str, tuple[NDArray[Any], str]], views: Views) -> None:
        geometry, part = self.solver.geometry, self.solver.part
        nx, ny, nz = part.cells
        variables = self._space_and_time()
        for name, (values, remark) in maps.items():
            spread = Distributed((1, ny, nx), "f4", np.s_[:, part.y, part.x], values.copy)
            variables[name] = variable(name, "time y x", spread, remark)

        thickest = maps["cloud_path"][0].max(axis=1).round(8)
        _, row = min(part.ranks.gather((-thickest.max(), part.y.start + int(thickest.argmax()))))
        mine = part.y.start <= row < part.y.stop
        section = Section(*views.section(row - part.y.start if mine else 0))
        box = np.s_[: int(mine), :, part.x]
        for name in ("w", "M", "buoyancy", "cloud_water"):
            spread = Distributed((1, nz, nx), "f4", box, getattr(section, name).copy)
            variables[f"section_{name}"] = variable(name, "time z x", spread)
        variables["section_y"] = variable("section_y", "time", geometry.y[[row]])
        self._write(MAPS, len(self.records.maps), variables)

    def _follow_vortices(self, vorticity: NDArray[Any]) -> None:
        solver, threshold = self.solver, self._case.output.vortex_threshold
        if min(solver.part.cells[:2]) > 1:
            found = find_vortices(solver, vorticity, threshold)
            followed = self.records.track(found, solver.time, solver.geometry)
            if followed and self._averaging:
                mean_buoyancy = self._measure().profiles["buoyancy"]
                self.records.structure.add(
                    azimuthal_mean(solver, followed, mean_buoyancy)._asdict()
                )

    def _record_snapshot(self) -> None:
        solver, wanted = self.solver, self._case.output.snapshots
        variables = self._space_and_time()
        for name in wanted.variables:
            values = self._volume(
                wanted.precision or self._case.grid.precision,
                lambda name=name: solver.device.to_host(solver.centred(name)),  # type: ignore[misc]
                timed=True,
            )
            variables[name] = variable(name, "time z y x", values)
        self._write(SNAPSHOTS, self.records.snapshots, variables)
        self.records.snapshots += 1

    def _volume(
        self, dtype: Any, fetch: Callable[[], NDArray[Any]], timed: bool = False
    ) -> Distributed:
        """A field that is held as [y, z, x] and stored as [z, y, x]."""
        part = self.solver.part
        shape = (1,) * timed + part.cells[::-1]
        box = (slice(None),) * (1 + timed) + (part.y, part.x)
        return Distributed(shape, dtype, box, lambda: fetch().swapaxes(0, 1))

    def _space_and_time(self) -> dict[str, Variable]:
        geometry = self.solver.geometry
        return coordinates(time=[self.solver.time], z=geometry.z, y=geometry.y, x=geometry.x)

    def _write(self, folder: str, number: int, variables: dict[str, Variable]) -> None:
        path = self._run.folder / folder / f"{number:06d}.h5"
        store.write(path, variables, {"job": self._case.job}, self._run.ranks)

    def _files(self, folder: str) -> list[Path]:
        return numbered_files(self._run.folder / folder)
