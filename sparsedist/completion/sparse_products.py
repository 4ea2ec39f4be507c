"""Products of sparse float32 rows with tall, thin factors.

Factors come through `in_lanes`, which pads their rows to whole vectors; so do the results.
"""

from collections.abc import Iterator

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.simd import (
    aligned_zeros,
    lane_count,
    lanes,
    load,
    round_up,
    splat,
    store,
    total,
)

_LANES = lane_count(np.float32)
_VALUES_AT_ONCE = 32_768


def in_lanes(factor: Array, spare_rows: int = 0) -> Array:
    """An aligned float32 copy, with zero columns up to a whole number of vectors."""
    out = zero_factor(len(factor) + spare_rows, factor.shape[1])
    out[: len(factor), : factor.shape[1]] = factor
    return out


def zero_factor(n_rows: int, rank: int) -> Array:
    return aligned_zeros((n_rows, round_up(max(rank, 1), _LANES)), np.float32)


def turned(left: Array | None, turn: Array, n_rows: int) -> Array:
    """`in_lanes(left @ turn)`, for a `left` that may be padded, or None for zero."""
    out = zero_factor(n_rows, turn.shape[1])
    if left is not None:
        np.matmul(left[:, : len(turn)], in_lanes(turn), out=out)
    return out


def row_slices(factor: Array) -> Iterator[slice]:
    """A few rows at a time, so that temporaries stay in the cache."""
    step = max(_VALUES_AT_ONCE // max(factor.shape[1], 1), 256)
    return (slice(start, start + step) for start in range(0, len(factor), step))


def weighted_gram(factor: Array, weights: Array) -> Array:
    """factor.T @ diag(weights) @ factor."""
    result, roots = np.zeros((factor.shape[1],) * 2), np.sqrt(weights, dtype=np.float32)[:, None]
    for rows in row_slices(factor):
        weighted = factor[rows] * roots[rows]
        result += weighted.T @ weighted
    return result


def residuals(X: Csr, left: Array, right: Array) -> Csr:
    """X − left @ right.T, at the entries of X."""
    out = np.empty(len(X.data), np.float32)
    _residuals(*read_only((*X[:3], left, right)), out)
    return X._replace(data=out)


def add_product(out: Array, X: Csr, factor: Array) -> Array:
    """out += X @ factor."""
    _add_product(*read_only((*X[:3], factor)), out)
    return out


def transposed_product(X: Csr, factor: Array) -> Array:
    """X.T @ factor."""
    out = zero_factor(X.n_columns, factor.shape[1])
    _add_transposed_product(*read_only((*X[:3], factor)), out)
    return out


@kernel
def inner(a: Array, b: Array) -> float:
    """a · b of two 1-D arrays, summed in float64."""
    result = 0.0
    for k in range(len(a)):
        result += np.float64(a[k]) * b[k]
    return result


@kernel
def _residuals(
    data: Array, indices: Array, indptr: Array, left: Array, right: Array, out: Array
) -> None:
    for i in range(len(indptr) - 1):
        for k in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
            product = splat(left, 0)
            for at in range(0, left.shape[1], lanes(left)):
                product += load(left, (i, at)) * load(right, (indices[k], at))
            out[k] = data[k] - total(product)


@kernel
def _add_product(data: Array, indices: Array, indptr: Array, factor: Array, out: Array) -> None:
    for i in range(len(indptr) - 1):
        for at in range(0, out.shape[1], lanes(out)):
            product = load(out, (i, at))
            for k in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
                product += data[k] * load(factor, (indices[k], at))
            store(out, (i, at), product)


@kernel
def _add_transposed_product(
    data: Array, indices: Array, indptr: Array, factor: Array, out: Array
) -> None:
    for i in range(len(indptr) - 1):
        for k in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
            j, value = indices[k], data[k]
            for at in range(0, out.shape[1], lanes(out)):
                store(out, (j, at), load(out, (j, at)) + value * load(factor, (i, at)))
