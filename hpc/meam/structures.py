"""Structures with their labels, read through ASE. Every message names the frame."""

import contextlib
import io
import lzma
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms, units
from ase.io.formats import get_compression, open_with_compression
from ase.stress import full_3x3_to_voigt_6_stress

from hpc.meam.settings import Labels
from hpc.meam.splines import Floats
from hpc.runtime.errors import InputError

_UNITS = {
    "eV": 1.0,
    "Hartree": units.Hartree,
    "Rydberg": units.Rydberg,
    "kcal/mol": units.kcal / units.mol,
    "kJ/mol": units.kJ / units.mol,
    "eV/A^3": 1.0,
    "GPa": units.GPa,
    "kbar": 1e3 * units.bar,
    "bar": units.bar,
}


@dataclass(frozen=True, eq=False)
class Structure:
    """Atoms with what is known of them, in eV and Angstrom and with stress positive in tension."""

    atoms: Atoms
    energy: float | None = None
    forces: Floats | None = None
    stress: Floats | None = None
    group: str = "all"
    where: str = "a structure"
    names: tuple[str, ...] = ()
    """Of everything that came with the atoms, for when a label is missing."""

    def __len__(self) -> int:
        return len(self.atoms)

    @property
    def labels(self) -> Floats:
        """Energy per atom, six stresses and the forces, in one row; NaN where unknown."""
        row = np.full(7 + 3 * len(self), np.nan)
        if self.energy is not None:
            row[0] = self.energy / len(self)
        if self.stress is not None:
            row[1:7] = self.stress
        if self.forces is not None:
            row[7:] = self.forces.ravel()
        return row


@contextlib.contextmanager
def naming(where: str) -> Iterator[None]:
    """Put a structure's place before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def read_structures(path: Path | str, labels: Labels = Labels()) -> list[Structure]:  # noqa: B008
    """All frames of extended XYZ, VASP output or anything else that ASE reads."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"The structures {path} do not exist.")
    is_xyz = get_compression(path.name.lower())[0].endswith((".xyz", ".extxyz"))
    frames = _xyz_frames(path) if is_xyz else _other_frames(path)
    structures = [_labelled(atoms, labels, where) for where, atoms in frames]
    if not structures:
        raise InputError(f"{path} holds no structures.")
    return structures


def as_structures(frames: Iterable[Atoms | Structure]) -> list[Structure]:
    """ASE's atoms with the labels that they carry under the usual names."""
    return [
        frame if isinstance(frame, Structure) else _labelled(frame, Labels(), f"frame {number}")
        for number, frame in enumerate(frames, 1)
    ]


def require_labels(structures: Sequence[Structure], *quantities: str) -> None:
    """Refuse frames that lack one of these labels."""
    for structure in structures:
        for quantity in quantities:
            if getattr(structure, quantity) is None:
                raise InputError(
                    f"{structure.where} has no {quantity}. It has: "
                    f"{', '.join(structure.names) or 'no labels'}. Give the name as "
                    f"labels.{quantity}, or remove the frame."
                )


def require_named(structures: Sequence[Structure], labels: Labels) -> None:
    """Refuse a name that was given for a label, if no frame has it."""
    for quantity in ("energy", "forces", "stress"):
        named = getattr(labels, quantity) != getattr(Labels(), quantity)
        if named and all(getattr(structure, quantity) is None for structure in structures):
            require_labels(structures, quantity)


def _xyz_frames(path: Path) -> Iterator[tuple[str, Atoms]]:
    """ASE parses each frame. Given the whole file, it would stop silently at a blank line."""
    lines: list[str] = []
    try:
        with open_with_compression(str(path), "rb") as raw:
            lines.extend(io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace"))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"{path} cannot be read beyond line {len(lines)} ({error}). Was it cut off?"
        ) from None
    start = frame = 0
    while start < len(lines):
        count = lines[start].strip()
        if not count:
            start += 1
            continue
        frame += 1
        where = f"{path}, frame {frame} (line {start + 1})"
        if not count.isdecimal():
            raise InputError(f"{where}: expected the number of atoms, but found {count[:40]!r}.")
        stop = start + 2 + int(count)
        if stop > len(lines) or _stops_short(lines[start + 2 : stop]):
            raise InputError(f"{where}: the file ends before atom {count} does. Was it cut off?")
        with _parsing(where):
            (atoms,) = ase.io.iread(io.StringIO("".join(lines[start:stop])), format="extxyz")
        yield where, atoms
        start = stop


def _stops_short(rows: Sequence[str]) -> bool:
    """Whether the last of some rows of one width breaks off, which may be inside a number."""
    widths = {len(row.rstrip()) for row in rows[:-1]}
    return (
        len(rows) > 2 and rows[-1][-1] != "\n" and len(widths) == 1 and len(rows[-1]) < max(widths)
    )


def _other_frames(path: Path) -> Iterator[tuple[str, Atoms]]:
    frames, number = ase.io.iread(path, ":", do_not_split_by_at_sign=True, parallel=False), 0
    while True:
        number += 1
        with _parsing(where := f"{path}, frame {number}"):
            atoms = next(frames, None)
        if atoms is None:
            return
        yield where, atoms


@contextlib.contextmanager
def _parsing(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ASE's readers raise all kinds.
        raise InputError(
            f"{where}: ASE cannot read this ({type(error).__name__}: {str(error)[:200]}). Is the "
            "frame whole, and does the file's name show its format?"
        ) from None


def _labelled(atoms: Atoms, labels: Labels, where: str) -> Structure:
    arrays = {k: v for k, v in atoms.arrays.items() if k not in ("numbers", "positions")}
    found: dict[str, Any] = {**atoms.info, **arrays, **getattr(atoms.calc, "results", {})}
    by_lower = {name.lower(): value for name, value in found.items()}

    def label(name: str, *shapes: tuple[int, ...]) -> Floats | None:
        value = found.get(name, by_lower.get(name.lower()))
        if value is None:
            return None
        with contextlib.suppress(ValueError, TypeError):
            if np.shape(value) in shapes and np.asarray(value).dtype != bool:
                return np.asarray_chkfinite(value, dtype=float)
        size = " x ".join(map(str, shapes[0])) or "1"
        raise InputError(f"{where}: {name} should be finite numbers, {size} in all.")

    unit = _UNITS[labels.energy_unit]
    energy, forces = label(labels.energy, ()), label(labels.forces, (len(atoms), 3))
    name, kind = labels.stress, labels.stress_kind
    if name == Labels().stress and name not in by_lower and "virial" in by_lower:
        name = kind = "virial"
    stress = label(name, (3, 3), (9,), (6,)) if atoms.cell.rank == 3 else None
    if stress is not None:
        stress = stress if stress.size == 6 else full_3x3_to_voigt_6_stress(stress.reshape(3, 3))
        size = unit / atoms.cell.volume if kind == "virial" else _UNITS[labels.stress_unit]
        stress = stress * (size if kind == "stress" else -size)
    return Structure(
        Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc),
        None if energy is None else float(energy) * unit,
        None if forces is None else forces * unit,
        stress,
        str(by_lower.get(labels.group.lower(), "all")),
        where,
        tuple(found),
    )
