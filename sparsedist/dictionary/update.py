"""Changes to the atoms: the least-squares step, rescaling, and replacing those of little use."""

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, cg

from sparsedist.arrays import Array
from sparsedist.dictionary.atoms import unit_rows
from sparsedist.dictionary.constraints import Structure
from sparsedist.dictionary.statistics import Statistics, stacked, unstacked

# Rounding errors added to each diagonal entry, to settle directions that the codes leave open.
_TIE_BREAK = 512
_DAMPING = 0.1
_TWIN_COHERENCE = 0.9
_IDLE_ENERGY = 0.3
# The worst residuals show only a part of what a new atom would gain.
_HIDDEN_GAIN = 8


def least_squares_step(
    statistics: Statistics, n_atoms: int, structure: Structure | None, damping: Array | None = None
) -> Array:
    """The change S of the atoms that minimises Σ‖r_l − z_l S‖² + Σ damping_k ‖S_k‖²."""
    gram, gradient = statistics.gram(), statistics.gradient
    diagonal = gram.diagonal() * (1 + _TIE_BREAK * np.finfo(gram.dtype).eps)
    if damping is not None:
        diagonal = diagonal + np.resize(damping, len(gram)) / statistics.unit**2
    # An atom that nothing uses has no gradient, and stays as it is.
    np.fill_diagonal(gram, np.where(diagonal > 0, diagonal, diagonal.max() or 1))
    if structure is None and damping is not None:
        factor = scipy.linalg.cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)
        return unstacked(scipy.linalg.cho_solve(factor, gradient, check_finite=False), n_atoms)
    gram = (gram + np.tril(gram, -1).T).astype(np.float64)
    if structure is None:
        return unstacked(np.linalg.solve(gram, gradient), n_atoms)
    return _constrained_step(gram, gradient, structure, 1e-14 if damping is None else 1e-3)


def _constrained_step(gram: Array, gradient: Array, structure: Structure, rtol: float) -> Array:
    """Solve Tᵀ(A ⊗ I)Tθ = Tᵀvec(gradient) by conjugate gradients, without forming the matrix."""
    n_atoms, length, scale = len(structure.sign), gradient.shape[1], gram.diagonal().max()
    gram = gram / scale

    def to_parameters(pieces: Array) -> Array:
        return structure.collect(unstacked(pieces, n_atoms))

    def product(parameters: Array) -> Array:
        return to_parameters(gram @ stacked(structure.expand(parameters), length))

    diagonal = to_parameters(gram.diagonal()[:, None] * stacked(structure.sign, length))
    diagonal[diagonal == 0] = 1
    shape = len(diagonal), len(diagonal)
    operator = LinearOperator(shape, product, dtype=float)
    jacobi = LinearOperator(shape, lambda vector: vector / diagonal, dtype=float)
    # Every iterate lowers the error, so one that is cut short is still a good step.
    solution, _ = cg(operator, to_parameters(gradient / scale), rtol=rtol, M=jacobi, maxiter=2000)
    return structure.expand(solution)


def damping_for(energies: Array) -> Array:
    """Enough to steady the atoms that a batch hardly uses.

    It follows the median, as the mean of uncentred data belongs to one atom.
    """
    return np.full(len(energies), _DAMPING * np.median(energies) + 1e-9 * energies.max())


def normalised(atoms: Array, structure: Structure | None) -> Array:
    """Unit atoms; predefined ones as they were given. Tied atoms have one length, so stay tied."""
    return unit_rows(atoms) if structure is None else structure.project(unit_rows(atoms))


def replace_weak_atoms(atoms: Array, statistics: Statistics, structure: Structure | None) -> Array:
    """Turn unused atoms, or else one idle atom or twin, towards the signals coded worst."""
    totals, energies = statistics.totals, statistics.atom_energies(len(atoms))
    free = np.ones(len(atoms), bool) if structure is None else structure.is_free
    worst = np.pad(statistics.worst, [(0, 0), (0, atoms.shape[1] - statistics.worst.shape[1])])
    worst = worst[(worst**2).sum(axis=1) > 1e-9 * totals.energy / totals.n_rows]
    if not len(worst) or not free.any():
        return atoms
    atoms = atoms.copy()
    if len(unused := np.flatnonzero(free & (energies == 0))[: len(worst)]):
        atoms[unused] = unit_rows(worst[: len(unused)])
        return atoms
    unit = unit_rows(atoms).astype(np.float32)
    coherence = np.abs(unit @ unit.T - np.eye(len(atoms), dtype=np.float32)).max(axis=1)
    weak = free & ((coherence > _TWIN_COHERENCE) | (energies < _IDLE_ENERGY * np.median(energies)))
    # What dropping an atom would cost, if its nearest neighbour took over its signals.
    costs = np.where(weak, energies * (1 - coherence**2), np.inf)
    _, strengths, directions = np.linalg.svd(worst, full_matrices=False)
    if costs.min() < _HIDDEN_GAIN * strengths[0] ** 2:
        atoms[costs.argmin()] = directions[0]
    return atoms
