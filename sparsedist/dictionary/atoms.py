"""Dictionaries as (K, length) arrays with an atom in each row: checks and first guesses."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from sparsedist.arrays import Array
from sparsedist.errors import InputError

# Coders hold the K × K Gram matrix, which is 2 GB at this size.
MAX_ATOMS = 16384


def as_atoms(dictionary: Any, name: str) -> Array:
    """A finite float64 matrix."""
    try:
        atoms: Array = check_array(dictionary, dtype=np.float64, order="C", input_name=name)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix with an atom in each row: {error}") from None
    return atoms


def check_sizes(n_atoms: int, n_nonzero_coefs: float | None) -> None:
    if n_atoms > MAX_ATOMS:
        raise InputError(f"a dictionary may have {MAX_ATOMS} atoms at most, not {n_atoms}")
    if n_nonzero_coefs is not None and n_nonzero_coefs > n_atoms:
        raise InputError(f"n_nonzero_coefs={n_nonzero_coefs} is more than the {n_atoms} atoms")


def unit_rows(rows: Array) -> Array:
    """Each row scaled to length 1, in float64. Zero rows stay zero."""
    rows = np.asarray(rows, np.float64)
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    unit: Array = rows / np.where(norms > 0, norms, 1)
    return unit


def atoms_from_signals(signals: Array, n_atoms: int, rng: np.random.Generator) -> Array:
    """Random signals, half whitened so that they do not all crowd round the strongest direction."""
    signals = signals[signals.any(axis=1)].astype(np.float64)
    atoms = rng.standard_normal((n_atoms, signals.shape[1]))
    if len(signals):
        signals /= np.abs(signals).max()
        variances, axes = np.linalg.eigh(signals.T @ signals)
        whitening = (axes * (variances / variances[-1] + 1e-4) ** -0.25) @ axes.T
        chosen = signals[rng.permutation(len(signals))[:n_atoms]]
        # A little noise parts the atoms that repeated signals give.
        atoms[: len(chosen)] = unit_rows(chosen @ whitening) + 1e-3 * unit_rows(
            atoms[: len(chosen)]
        )
    return unit_rows(atoms)


def cosine_atoms(side: int) -> Array:
    """The (2·side)² two-dimensional cosines on a square patch, at twice the DCT's resolution."""
    waves = np.cos(np.outer(np.arange(2 * side), np.arange(side)) * np.pi / (2 * side))
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    return unit_rows(np.kron(waves, waves))
