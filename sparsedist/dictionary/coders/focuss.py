"""FOCUSS: a sparse solution by iteratively reweighted minimum norm (Gorodnitsky and Rao, 1997)."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.dictionary.atoms import unit_rows

# Each iteration lowers Σ|w|^p. The first ones are convex, to steer clear of poor local minima.
_POWERS = (1.0,) * 8 + (0.5,) * 8
# Against unit signals and atoms. It keeps the systems regular as the weights die out.
_RIDGE = 1e-8
_BATCH_BYTES = 4 * 2**20


def focuss(X: Array, atoms: Array) -> Array:
    """Dense weights of the unit atoms D for the unit signals x, of which few are far from zero.

    Repeats w = Q D (DᵀQ D + ridge·I)⁻¹ x with Q = diag(|w|^(2−p)), on many signals at once.
    """
    signals, atoms = unit_rows(X), unit_rows(atoms)
    weights = np.ones((len(X), len(atoms)))
    ridge = _RIDGE * np.eye(X.shape[1])
    batch = max(1, _BATCH_BYTES // atoms.nbytes)
    for start in range(0, len(X), batch):
        rows = slice(start, start + batch)
        for power in _POWERS:
            # The floor keeps subnormal numbers, which are slow, out of the products.
            scaled = atoms.T * np.maximum(np.abs(weights[rows, None]), 1e-20) ** (2 - power)
            dual = np.linalg.solve(scaled @ atoms + ridge, signals[rows, :, None])
            weights[rows] = (dual.transpose(0, 2, 1) @ scaled)[:, 0]
    return weights
