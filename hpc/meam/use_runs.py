"""`meam.evaluate` and `meam.properties` cases as runs. They resume by starting again."""

import time
from collections.abc import Sequence
from dataclasses import replace

from ase import Atoms

from hpc.io.store import Variable, write
from hpc.jobs.folder import RESULT, resume_command
from hpc.jobs.job import Summary
from hpc.jobs.run import Run
from hpc.meam.case import EvaluateCase, PotentialCase, PropertiesCase
from hpc.meam.dynamics import run_dynamics
from hpc.meam.ensemble import MOST_ATOMS, Ensemble, holds_ensemble, read_potential
from hpc.meam.evaluator import Evaluator
from hpc.meam.potential import Potential
from hpc.meam.properties import VOLUMES, crystal_properties
from hpc.meam.results import comparison_variables, spline_variables, write_xyz
from hpc.meam.scores import Comparison, predicted_row
from hpc.meam.settings import Crystal
from hpc.meam.structures import Structure, naming, read_structures, require_named
from hpc.meam.synthetic import stillinger_weber, synthetic_structures
from hpc.runtime.errors import Stopped

PREDICTED = "predicted.xyz"
_SAMPLES = {
    "total_energy": "eV/atom",
    "temperature": "K",
    "shortest_distance": "A",
    "squared_displacement": "A^2",
}


def run_evaluate(case: EvaluateCase, run: Run) -> Summary:
    """Predict each frame, and score those that have labels."""
    if case.structures:
        structures = read_structures(case.structures, case.labels)
        require_named(structures, case.labels)
    else:
        structures = synthetic_structures(case.synthetic.elements, case.synthetic.count, case.seed)
    potential, ensemble = _load(case, structures[0].atoms.symbols[0])
    evaluate, rows, began = Evaluator(potential, device=run.device), [], time.monotonic()
    for number, structure in enumerate(structures):
        _report(run, number / len(structures), f"frame {number + 1}")
        rows.append(predicted_row(evaluate, structure))
    seconds = time.monotonic() - began
    run.begin()
    for quantity in ("energy", "forces"):
        if bare := [each.where for each in structures if getattr(each, quantity) is None]:
            run.say(f"{len(bare):,} frames have no {quantity} to score, the first at {bare[0]}.")
    if ensemble and max(map(len, structures)) > MOST_ATOMS:
        run.say(f"There are no error bars, since a frame has over {MOST_ATOMS:,} atoms.")
        ensemble = None
    comparison = Comparison(structures, rows, ensemble.bars(structures) if ensemble else None)
    write(run.folder / RESULT, comparison_variables(comparison) | spline_variables(potential))
    write_xyz(run.folder / PREDICTED, ((each, {}) for each in _as_labelled(comparison)))
    _report(run, 1, f"{len(structures):,} frames")
    return comparison.scores() | {"synthetic": case.structures is None, "stepping_seconds": seconds}


def run_properties(case: PropertiesCase, run: Run) -> Summary:
    """Relax the crystal, measure it, and heat it."""
    crystal: Crystal | Atoms = case.crystal
    if case.structure:
        crystal = read_structures(case.structure)[-1].atoms
    element = crystal.symbols[0] if isinstance(crystal, Atoms) else crystal.element
    potential, ensemble = _load(case, element)
    with naming(str(case.structure or "crystal")):
        found = crystal_properties(potential, crystal)
    run.begin()
    summary: Summary = dict(found.values)
    variables = {
        "volume": Variable(("volume",), VOLUMES * found.values["volume"], "volume", "A^3/atom"),
        "energy": Variable(("volume",), found.energies, "energy", "eV/atom"),
        "elastic": Variable(("stress", "strain"), found.elastic, "elastic constants", "GPa"),
    }
    if ensemble:
        members = iter(range(case.members + 1))

        def measure(member: Potential) -> dict[str, float]:
            _report(run, 0.5 * next(members) / case.members, "error bars")
            return crystal_properties(member, crystal).values

        summary["error_bars"] = ensemble.bars_of(measure, case.members, case.seed)
    if case.md.duration:
        done = 0.5 * bool(ensemble)
        trajectory = run_dynamics(
            potential,
            found.atoms,
            case.md,
            case.seed,
            run.device,
            lambda share: _report(run, done + (1 - done) * share, "dynamics"),
        )
        summary["md"] = trajectory.summary()
        variables["time"] = Variable(("time",), trajectory.time, "time without thermostat", "ps")
        for name, units in _SAMPLES.items():
            variables[name] = Variable(("time",), getattr(trajectory, name), units=units)
        if not trajectory.stable:
            run.say("The dynamics ran away. Lower md.step, or fit to hotter structures.")
    write(run.folder / RESULT, variables | spline_variables(potential))
    return summary | {"synthetic": isinstance(case.potential, str)}


def _load(case: PotentialCase, likely: str | None) -> tuple[Potential, Ensemble | None]:
    if isinstance(case.potential, str):
        return stillinger_weber(), None
    if holds_ensemble(case.potential):
        ensemble = Ensemble.load(case.potential)
        return ensemble.potential, ensemble
    return read_potential(case.potential, case.element, likely), None


def _report(run: Run, share: float, detail: str) -> None:
    if run.stop_requested:
        raise Stopped(f"Stopped. Start again with: {resume_command(run.folder)}")
    run.report(share, 1, detail)


def _as_labelled(comparison: Comparison) -> Sequence[Structure]:
    return [
        replace(
            structure,
            energy=row[0] * len(structure),
            stress=row[1:7] if structure.atoms.cell.volume else None,
            forces=row[7:].reshape(-1, 3),
        )
        for structure, row in zip(comparison.structures, comparison.rows, strict=True)
    ]
