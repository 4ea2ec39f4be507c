"""What every coder is given, and how it hands back its codes.

Coders see unit atoms and unit signals, so that their thresholds hold in any units.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.products import as_panels, four_products
from sparsedist.kernels.simd import aligned_zeros, store, wide_lanes

# Signals are correlated with the atoms this many at a time, so that both stay in the cache.
TILE = 64


class Problem(NamedTuple):
    """n signals of length d, and K atoms, padded with zero atoms to whole wide vectors."""

    X: Array  # (n, d)
    panels: Array  # the unit atoms, from `as_panels`
    gram: Array  # (K, K)
    inverse_norms: Array  # (K,) of the atoms as given; zero for a zero atom
    budgets: Array  # (n,): the most atoms that each signal may use
    max_atoms: int
    max_error: float  # the squared norm of a residual that is small enough
    # An atom with less squared length than this outside the chosen atoms' span is of no use.
    least_length: float
    # A step that removes less than this share of a signal's energy only fits rounding errors.
    least_gain: float


class Tile(NamedTuple):
    """Scratch space for `TILE` signals."""

    signals: Array  # (TILE, d), of unit length
    norms: Array  # (TILE,)
    correlations: Array  # (TILE, K)


class Codes(NamedTuple):
    """CSR arrays, filled row by row."""

    data: Array
    indices: Array
    indptr: Array

    def to_csr(self, n_atoms: int) -> Csr:
        parts = self.data[: self.indptr[-1]], self.indices[: self.indptr[-1]]
        data, indices = (part.copy() if 2 * len(part) < len(self.data) else part for part in parts)
        return Csr(data, indices, self.indptr, n_atoms)


def pose(
    X: Array, atoms: Array, budgets: Array | int, max_error: float
) -> tuple[Problem, Tile, Codes]:
    """The arguments of a coder, in the precision of X."""
    atoms = np.asarray(atoms, np.float64)
    norms = np.sqrt(np.einsum("kj,kj->k", atoms, atoms))
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    panels = as_panels(atoms * inverse_norms[:, None], X.dtype)
    width = panels.shape[0] * panels.shape[2]
    gram = aligned_zeros((width, width), X.dtype)
    _multiply(panels.transpose(0, 2, 1).reshape(width, -1).copy(), read_only(panels), gram)
    least_length = 1e-5 if X.dtype == np.float32 else 1e-10
    least_gain = float(16 * np.finfo(X.dtype).eps) ** 2
    budgets = np.broadcast_to(budgets, len(X)).astype(np.int32)
    limits = budgets, int(budgets.max(initial=1)), float(max_error), least_length, least_gain
    problem = Problem(np.ascontiguousarray(X), panels, gram, inverse_norms, *limits)
    tile = Tile(
        np.zeros((TILE, X.shape[1]), X.dtype), np.zeros(TILE), aligned_zeros((TILE, width), X.dtype)
    )
    # Pages that are never written cost nothing, so there is room for the longest codes.
    room = int(budgets.sum())
    indptr = np.zeros(len(X) + 1, np.int32 if room < 2**31 else np.int64)
    codes = Codes(np.empty(room, X.dtype), np.empty(room, np.int32), indptr)
    return read_only(problem), tile, codes


@kernel
def correlate(problem: Problem, start: int, tile: Tile) -> int:
    """Fill `tile` with the signals from row `start` on, and return how many there are."""
    X = problem.X
    count = min(TILE, len(X) - start)
    for i in range(count):
        energy = 0.0
        for j in range(X.shape[1]):
            energy += np.float64(X[start + i, j]) * np.float64(X[start + i, j])
        tile.norms[i] = np.sqrt(energy)
        scale = 1 / tile.norms[i] if energy > 0 else 0.0
        for j in range(X.shape[1]):
            tile.signals[i, j] = X[start + i, j] * scale
    _multiply(tile.signals, problem.panels, tile.correlations)
    return count


@kernel
def _multiply(rows: Array, panels: Array, out: Array) -> None:
    # Unlike BLAS, this rounds a row the same way wherever it lies, so chunks cannot change codes.
    for p in range(len(panels)):
        panel, column = panels[p], p * wide_lanes(out)
        for row in range(0, len(rows), 4):
            first, second, third, fourth = four_products(rows, row, panel, rows.shape[1])
            store(out, (row, column), first)
            store(out, (row + 1, column), second)
            store(out, (row + 2, column), third)
            store(out, (row + 3, column), fourth)


@inline
def error_target(problem: Problem, norm: float) -> float:
    """The share of a signal's energy that may be left. Without a limit, rounding cannot meet it."""
    if norm == 0:
        return np.inf
    return problem.max_error / (norm * norm) if problem.max_error > 0 else -np.inf


@inline
def emit(
    problem: Problem,
    codes: Codes,
    row: int,
    support: Array,
    weights: Array,
    size: int,
    norm: float,
) -> None:
    """Append a unit signal's code in the caller's units, with ascending columns."""
    first = codes.indptr[row]
    for i in range(size):
        # Counting has no branch to mispredict, so it beats sorting on lists this short.
        rank = 0
        for j in range(size):
            rank += support[j] < support[i]
        codes.indices[first + rank] = support[i]
        codes.data[first + rank] = weights[i] * norm * problem.inverse_norms[support[i]]
    codes.indptr[row + 1] = first + size
