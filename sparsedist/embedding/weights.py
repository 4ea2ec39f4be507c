"""Rebuild each point from its neighbours, and sum the outer products of what is left over.

With eᵢ = xᵢ − Σⱼ wᵢⱼ xⱼ, NPE's matrix Xᵀ(I − W)ᵀ(I − W)X is Σᵢ eᵢeᵢᵀ, so W is never stored.
"""

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import lanes, load_first, splat, total

_RIDGE = 1e-3  # of the local Gram matrix's trace, as in locally linear embedding
_CHUNK_ROWS = 512


def residual_scatter(X: Array, neighbors: Array, indptr: Array, basis: Array | None) -> Array:
    """Σ eeᵀ over the first rows of X, in the coordinates of `basis` if there is one.

    Row i has the neighbours `X[neighbors[indptr[i] : indptr[i + 1]]]`; with none, it adds nothing.
    """
    size = X.shape[1] if basis is None else basis.shape[1]
    scatter, n_rows = np.zeros((size, size)), len(indptr) - 1
    most = int(np.diff(indptr).max(initial=0))
    for start in range(0, n_rows, _CHUNK_ROWS):
        residuals = np.zeros((min(_CHUNK_ROWS, n_rows - start), X.shape[1]))
        _fill_residuals(*read_only((X, neighbors, indptr)), start, most, residuals)
        residuals = residuals if basis is None else residuals @ basis
        scatter += residuals.T @ residuals
    return scatter


@kernel
def _fill_residuals(
    X: Array, neighbors: Array, indptr: Array, start: int, most: int, residuals: Array
) -> None:
    d = X.shape[1]
    size = min(most, d)
    Z, gram, b = np.empty((size, max(most, d))), np.empty((size, size)), np.empty((2, size))
    for i in range(len(residuals)):
        row = start + i
        near = neighbors[indptr[row] : indptr[row + 1]]
        if len(near) <= d:
            _from_few(X, row, near, Z, gram, b[0], residuals[i])
        else:
            _from_many(X, row, near, Z, gram, b[0], b[1], residuals[i])


@inline
def _from_few(X: Array, row: int, near: Array, Z: Array, gram: Array, w: Array, e: Array) -> None:
    """With Z = x − neighbours, (k, d): solve (ZZᵀ + λI)w = 1, and take e = Zᵀw / Σw."""
    k, d = len(near), X.shape[1]
    for a in range(k):
        w[a], neighbor = 1, near[a]
        for j in range(d):
            Z[a, j] = np.float64(X[row, j]) - X[neighbor, j]
    if _solve(Z, k, d, gram, w) > 0:
        mass = 0.0
        for a in range(k):
            mass += w[a]
        for a in range(k):
            weight = w[a] / mass
            for j in range(d):
                e[j] += weight * Z[a, j]


@inline
def _from_many(
    X: Array, row: int, near: Array, Zt: Array, gram: Array, u: Array, s: Array, e: Array
) -> None:
    """The same e from a d × d system: λu / (k − sᵀu), where s = Zᵀ1 and (ZᵀZ + λI)u = s."""
    k, d = len(near), X.shape[1]
    for j in range(d):
        running = 0.0
        for a in range(k):
            difference = np.float64(X[row, j]) - X[near[a], j]
            Zt[j, a] = difference
            running += difference
        s[j] = u[j] = running
    ridge, mass = _solve(Zt, d, k, gram, u), np.float64(k)
    for j in range(d):
        mass -= s[j] * u[j]
    for j in range(d if ridge > 0 else 0):
        e[j] = ridge * u[j] / mass


@inline
def _solve(A: Array, size: int, depth: int, gram: Array, b: Array) -> float:
    """Overwrite b with (AAᵀ + λI)⁻¹b for A[:size, :depth], by Cholesky, and return λ."""
    ridge = 0.0
    for a in range(size):
        for c in range(a + 1):
            gram[a, c] = _dot(A, a, c, depth)
        ridge += _RIDGE * gram[a, a]
    # The factor replaces the lower triangle, with the reciprocal of its diagonal.
    for c in range(size):
        gram[c, c] = 1 / np.sqrt(gram[c, c] + ridge)
        b[c] *= gram[c, c]
        for a in range(c + 1, size):
            gram[a, c] *= gram[c, c]
            gram[c, a] = gram[a, c]
            b[a] -= gram[a, c] * b[c]
            for e in range(c + 1, a + 1):
                gram[a, e] -= gram[a, c] * gram[c, e]
    for c in range(size - 1, -1, -1):
        b[c] *= gram[c, c]
        for a in range(c):
            b[a] -= gram[c, a] * b[c]
    return ridge


@inline
def _dot(A: Array, a: int, c: int, depth: int) -> float:
    sums = splat(A, 0)
    for j in range(0, depth, lanes(A)):
        sums += load_first(A, (a, j), depth - j) * load_first(A, (c, j), depth - j)
    product: float = total(sums)
    return product
