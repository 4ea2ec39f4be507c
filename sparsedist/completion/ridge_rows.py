"""The fused pass of the factored solver: each row's ridge regression, and the gradient it leaves.

For row i with entries x in the columns J, preconditioned conjugate gradients improve a in

    ½‖x − B[J] a‖² + ½ ridge ‖a‖².

B[J] is fetched once and stays in the cache for every step. Entries are taken four at a time, so
that one load of a vector serves four products; a zero row after the last of B fills up the fours.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.completion.sparse_products import in_lanes, zero_factor
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import lanes, load, prefetch, splat, store, total

# The rows of the scratch array.
_SOLUTION, _DESCENT, _DIRECTION, _IMAGE = range(4)
# A row is solved once its preconditioned gradient has shrunk this much: float32 allows no more.
_SOLVED = 1e-12
# Beyond so many values B is out of the cache, and is prefetched: a short row's columns during the
# row before, and a long row's during its own sweeps.
_CACHE_VALUES, _SHORT_ROW = 2**18, 24
_LINE = 16  # values in a cache line


class RowSums(NamedTuple):
    """With e = x − B[J] a after the last step, sums over the rows."""

    loss: float  # of ½‖e‖² + ½ ridge ‖a‖²
    pull: Array  # (n, r), padded: of e[j] · a, for each column j
    weight: Array  # (n,): of ‖a‖², over the rows that have an entry in column j


def decorrelate(products: Array) -> tuple[Array, Array]:
    """From the mean of B[j]ᵀB[j] over the entries: the moments of B @ axes, and those axes."""
    moments, axes = np.linalg.eigh(products)
    return np.maximum(moments, 0), axes


def improve_rows(
    X: Csr, A: Array, B: Array, moments: Array, ridge: float, steps: int, *, sums: bool = True
) -> RowSums:
    """Take `steps` steps on each row of A, in place. Both are padded, and B ends in a zero row.

    `moments` holds the mean of B[j]² over all entries. It preconditions well if the columns of B
    are uncorrelated over the entries.
    """
    size = len(B) if sums else 0
    pull, weight = zero_factor(size, B.shape[1]), np.zeros(size, np.float32)
    longest = int(np.diff(X.indptr).max(initial=0)) + 3
    scratch = zero_factor(4, B.shape[1]), np.empty(longest, np.int64), *zero_factor(2, longest)
    inputs = read_only((*X[:3], B, in_lanes(moments[None])))
    loss = _improve_rows(*inputs, np.float32(ridge), steps, A, pull, weight, *scratch)
    return RowSums(loss, pull[:-1], weight[:-1])


@kernel
def _improve_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    B: Array,
    moments: Array,
    ridge: np.float32,
    steps: int,
    A: Array,
    pull: Array,
    weight: Array,
    vectors: Array,
    places: Array,
    errors: Array,
    changes: Array,
) -> float:
    width, loss = B.shape[1], 0.0
    for i in range(len(indptr) - 1):
        x, columns = data[indptr[i] : indptr[i + 1]], indices[indptr[i] : indptr[i + 1]]
        if B.size > _CACHE_VALUES:
            _prefetch(B, pull, indices, indptr[i + 1], indptr[min(i + 2, len(indptr) - 1)])
        count = (len(x) + 3) // 4 * 4
        for k in range(len(x)):
            places[k], errors[k] = columns[k] * width, x[k]
        for k in range(len(x), count):
            places[k], errors[k] = B.size - width, 0
        for at in range(0, width, lanes(B)):
            store(vectors, (_SOLUTION, at), load(A, (i, at)))
        _solve(B, pull, moments, ridge, steps, vectors, places, count, errors, changes)
        for at in range(0, width, lanes(B)):
            store(A, (i, at), load(vectors, (_SOLUTION, at)))
        if not len(pull):
            continue
        size = _dot(vectors, _SOLUTION, _SOLUTION)
        loss += np.float64(ridge) * size + _scatter(pull, vectors, places, count, errors)
        for k in range(len(x)):
            weight[np.uint32(columns[k])] += size
    return loss / 2


@inline
def _prefetch(B: Array, pull: Array, indices: Array, start: int, stop: int) -> None:
    for k in range(start, min(stop, start + _SHORT_ROW)):
        for at in range(0, B.shape[1], _LINE):
            prefetch(B, (indices[k], at))
            prefetch(pull, (indices[k], at))


@inline
def _solve(
    B: Array,
    pull: Array,
    moments: Array,
    ridge: np.float32,
    steps: int,
    vectors: Array,
    places: Array,
    count: int,
    errors: Array,
    changes: Array,
) -> None:
    """Improve the solution. `errors` comes in as x, and leaves as x − B[J] a."""
    far = B.size > _CACHE_VALUES and count > _SHORT_ROW
    _sweep(
        B,
        ridge,
        vectors,
        _SOLUTION,
        _DESCENT,
        places,
        count,
        errors,
        True,
        (B, 8 if far else count),
    )
    first = progress = np.float32(0)
    for step in range(steps):
        progress = _next_direction(vectors, moments, count, ridge, progress)
        first = max(first, progress)
        if not progress > _SOLVED * first + 1e-30:
            break
        for k in range(0, count, lanes(B)):
            store(changes, k, splat(B, 0))
        # The last step needs the curvature along its direction, but no new gradient.
        goes_on = step < steps - 1
        soon = pull, 0 if far and step == 0 and len(pull) else count
        squares = _sweep(
            B, ridge, vectors, _DIRECTION, _IMAGE, places, count, changes, goes_on, soon
        )
        length = progress / (squares + ridge * _dot(vectors, _DIRECTION, _DIRECTION))
        _add_multiple(vectors, _SOLUTION, length, _DIRECTION)
        _add_multiple(vectors, _DESCENT, length, _IMAGE)
        for k in range(0, count, lanes(B)):
            store(errors, k, load(errors, k) + length * load(changes, k))


@inline
def _sweep(
    B: Array,
    ridge: np.float32,
    vectors: Array,
    source: int,
    target: int,
    places: Array,
    count: int,
    t: Array,
    project: bool,
    soon: tuple[Array, int],
) -> np.float32:
    """t −= B[J] source; if `project`, target = B[J]ᵀ t − ridge · source. Returns ‖t‖².

    `soon` is an array to prefetch from, and how many entries ahead.
    """
    width, squares, (wanted, lead) = B.shape[1], np.float32(0), soon
    for at in range(0, width, lanes(B)):
        store(vectors, (target, at), load(vectors, (source, at)) * -ridge)
    for k in range(0, count, 4):
        for at in range(0, width if k + lead < count else 0, _LINE):
            for q in range(4):
                prefetch(wanted, places[k + lead + q] + at)
        p0, p1, p2, p3 = places[k], places[k + 1], places[k + 2], places[k + 3]
        s0 = s1 = s2 = s3 = splat(B, 0)
        for at in range(0, width, lanes(B)):
            v = load(vectors, (source, at))
            s0 += v * load(B, p0 + at)
            s1 += v * load(B, p1 + at)
            s2 += v * load(B, p2 + at)
            s3 += v * load(B, p3 + at)
        t0, t1 = t[k] - total(s0), t[k + 1] - total(s1)
        t2, t3 = t[k + 2] - total(s2), t[k + 3] - total(s3)
        t[k], t[k + 1], t[k + 2], t[k + 3] = t0, t1, t2, t3
        squares += (t0 * t0 + t1 * t1) + (t2 * t2 + t3 * t3)
        for at in range(0, width if project else 0, lanes(B)):
            v = t0 * load(B, p0 + at) + t1 * load(B, p1 + at)
            v = v + t2 * load(B, p2 + at) + t3 * load(B, p3 + at)
            store(vectors, (target, at), load(vectors, (target, at)) + v)
    return squares


@inline
def _next_direction(
    vectors: Array, moments: Array, count: int, ridge: np.float32, previous: np.float32
) -> np.float32:
    """Conjugate the preconditioned descent to the last direction; return its squared length."""
    products = splat(vectors, 0)
    for at in range(0, vectors.shape[1], lanes(vectors)):
        descent = load(vectors, (_DESCENT, at))
        scaled = descent / (load(moments, at) * count + ridge)
        store(vectors, (_IMAGE, at), scaled)
        products += descent * scaled
    progress: np.float32 = total(products)
    kept = progress / previous if previous > 0 else np.float32(0)
    for at in range(0, vectors.shape[1], lanes(vectors)):
        direction = load(vectors, (_IMAGE, at)) + kept * load(vectors, (_DIRECTION, at))
        store(vectors, (_DIRECTION, at), direction)
    return progress


@inline
def _scatter(pull: Array, vectors: Array, places: Array, count: int, errors: Array) -> float:
    """pull[J] += errors ⊗ solution. Returns ‖errors‖²."""
    squares = 0.0
    for k in range(0, count, 4):
        p0, p1, p2, p3 = places[k], places[k + 1], places[k + 2], places[k + 3]
        e0, e1, e2, e3 = errors[k], errors[k + 1], errors[k + 2], errors[k + 3]
        squares += (e0 * e0 + e1 * e1) + (e2 * e2 + e3 * e3)
        for at in range(0, pull.shape[1], lanes(pull)):
            a = load(vectors, (_SOLUTION, at))
            store(pull, p0 + at, load(pull, p0 + at) + e0 * a)
            store(pull, p1 + at, load(pull, p1 + at) + e1 * a)
            store(pull, p2 + at, load(pull, p2 + at) + e2 * a)
            store(pull, p3 + at, load(pull, p3 + at) + e3 * a)
    return squares


@inline
def _dot(vectors: Array, first: int, second: int) -> np.float32:
    products = splat(vectors, 0)
    for at in range(0, vectors.shape[1], lanes(vectors)):
        products += load(vectors, (first, at)) * load(vectors, (second, at))
    result: np.float32 = total(products)
    return result


@inline
def _add_multiple(vectors: Array, target: int, multiple: np.float32, source: int) -> None:
    for at in range(0, vectors.shape[1], lanes(vectors)):
        moved = load(vectors, (target, at)) + multiple * load(vectors, (source, at))
        store(vectors, (target, at), moved)
