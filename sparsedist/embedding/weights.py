"""Rebuild each point from its neighbours, and sum the outer products of what is left over.

With eᵢ = xᵢ − Σⱼ wᵢⱼ xⱼ, NPE's matrix Xᵀ(I − W)ᵀ(I − W)X is Σᵢ eᵢeᵢᵀ, so W is never stored.
"""

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import lanes, load_first, splat, total

_RIDGE = 1e-3  # of the local Gram matrix's trace, as in locally linear embedding
_CHUNK_ROWS = 512


def residual_scatter(
    X: Array, others: Array, first: int, neighbors: Array, indptr: Array, basis: Array | None
) -> Array:
    """Σ eeᵀ over the rows of X from `first` on, in the coordinates of `basis` if there is one.

    The i-th has the neighbours `neighbors[indptr[i] : indptr[i + 1]]`, which number the rows of X
    and then those of `others`. With none, it adds nothing.
    """
    size = X.shape[1] if basis is None else basis.shape[1]
    scatter, n_rows = np.zeros((size, size)), len(indptr) - 1
    most = int(np.diff(indptr).max(initial=0))
    for start in range(0, n_rows, _CHUNK_ROWS):
        residuals = np.zeros((min(_CHUNK_ROWS, n_rows - start), X.shape[1]))
        inputs = read_only((X, others, neighbors, indptr[start:]))
        _fill_residuals(*inputs, first + start, most, residuals)
        residuals = residuals if basis is None else residuals @ basis
        scatter += residuals.T @ residuals
    return scatter


@kernel
def _fill_residuals(
    X: Array, others: Array, neighbors: Array, indptr: Array, first: int, most: int, out: Array
) -> None:
    d = X.shape[1]
    size = min(most, d)
    Z, gram, b = np.empty((size, max(most, d))), np.empty((size, size)), np.empty((2, size))
    for i in range(len(out)):
        k = indptr[i + 1] - indptr[i]
        for a in range(k):
            near = neighbors[indptr[i] + a]
            x, y = X[first + i], X[near] if near < len(X) else others[near - len(X)]
            if k <= d:
                for j in range(d):
                    Z[a, j] = np.float64(x[j]) - y[j]
            else:
                for j in range(d):
                    Z[j, a] = np.float64(x[j]) - y[j]
        if k <= d:
            _from_few(Z, k, d, gram, b[0], out[i])
        else:
            _from_many(Z, k, d, gram, b[0], b[1], out[i])


@inline
def _from_few(Z: Array, k: int, d: int, gram: Array, w: Array, e: Array) -> None:
    """With Z = x − neighbours, (k, d): solve (ZZᵀ + λI)w = 1, and take e = Zᵀw / Σw."""
    for a in range(k):
        w[a] = 1
    if _solve(Z, k, d, gram, w) > 0:
        mass = 0.0
        for a in range(k):
            mass += w[a]
        for a in range(k):
            weight = w[a] / mass
            for j in range(d):
                e[j] += weight * Z[a, j]


@inline
def _from_many(Zt: Array, k: int, d: int, gram: Array, u: Array, s: Array, e: Array) -> None:
    """The same e from a d × d system: λu / (k − sᵀu), where s = Zᵀ1 and (ZᵀZ + λI)u = s."""
    for j in range(d):
        running = 0.0
        for a in range(k):
            running += Zt[j, a]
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
