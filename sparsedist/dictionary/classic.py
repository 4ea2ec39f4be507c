"""The textbook methods: code every signal, then update every atom."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.dictionary.coding import Coding, encode_rows
from sparsedist.dictionary.learning import Settings, State
from sparsedist.dictionary.statistics import Statistics, gather
from sparsedist.dictionary.update import (
    least_squares_step,
    normalised,
    replace_weak_atoms,
)
from sparsedist.engine import FitLoop, Outcome, Step
from sparsedist.kernels.jit import kernel

# From atoms to the statistics of their codes, and the next atoms.
Sweep: TypeAlias = Callable[[Array], tuple[Statistics, Array]]

_REPLACEMENT_INTERVAL = 5
_PATIENCE = 25
_POWER_ITERATIONS = 3


def learn_classic(
    name: str, loop: FitLoop, settings: Settings, start: Callable[[], Array], sweep: Sweep
) -> Outcome[State]:
    def iterate(state: State, done: int) -> Step[State]:
        statistics, atoms = sweep(state.atoms)
        atoms, totals = normalised(atoms, settings.structure), statistics.totals
        plateau = state.plateau.after(totals, state.atoms, settings)
        # A new atom needs a few iterations to settle.
        has_time = min(settings.max_iter - done, _PATIENCE - plateau.length) > _REPLACEMENT_INTERVAL
        if settings.replace_atoms and has_time and (done + 1) % _REPLACEMENT_INTERVAL == 0:
            atoms = replace_weak_atoms(atoms, statistics, settings.structure)
        energies = statistics.atom_energies(len(atoms)) / totals.n_rows
        metrics = totals.metrics()
        state = state._replace(atoms=atoms, energies=energies, plateau=plateau)
        converged = plateau.length >= _PATIENCE
        return Step(state.at_its_best() if converged else state, metrics, converged)

    return loop.iterate(name, lambda: State.at(start()), iterate, settings.max_iter)


def optimal_directions(study: Callable[[Array], Statistics], settings: Settings) -> Sweep:
    """MOD: the atoms that fit the present codes best, given a round that gathers `study(atoms)`."""

    def sweep(atoms: Array) -> tuple[Statistics, Array]:
        statistics = study(atoms)
        return statistics, atoms + least_squares_step(statistics, len(atoms), settings.structure)

    return sweep


def k_svd(sample: Array, coding: Coding) -> Sweep:
    """K-SVD: each atom in turn, with its weights, becomes the best rank-one fit to its signals."""

    def sweep(atoms: Array) -> tuple[Statistics, Array]:
        codes = encode_rows(sample, coding, atoms)
        by_atom, updated = Csr.of(codes.T.astype(np.float64)), atoms.copy()
        _refit_atoms(sample - codes @ atoms, read_only(by_atom), updated)
        return gather(sample, Csr.of(codes), atoms), updated

    return sweep


@kernel
def _refit_atoms(residuals: Array, by_atom: Csr, atoms: Array) -> None:
    """Power iterations from the present weights find the singular pair; each lowers the error."""
    length, weights = atoms.shape[1], np.empty(len(residuals))
    for k in range(len(atoms)):
        first, atom = by_atom.indptr[k], atoms[k]
        users = by_atom.indices[first : by_atom.indptr[k + 1]]
        for i, row in enumerate(users):
            weights[i] = by_atom.data[first + i]
            for j in range(length):
                residuals[row, j] += weights[i] * atom[j]
        for _ in range(_POWER_ITERATIONS if len(users) else 0):
            for j in range(length):
                atom[j] = 0
            for i, row in enumerate(users):
                for j in range(length):
                    atom[j] += weights[i] * residuals[row, j]
            energy = 0.0
            for j in range(length):
                energy += atom[j] * atom[j]
            for j in range(length):
                atom[j] /= np.sqrt(energy)
            for i, row in enumerate(users):
                weight = 0.0
                for j in range(length):
                    weight += residuals[row, j] * atom[j]
                weights[i] = weight
        for i, row in enumerate(users):
            for j in range(length):
                residuals[row, j] -= weights[i] * atom[j]
