"""Scores, labels and probabilities of a block of rows."""

from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.engine import Accepts, Block
from sparsedist.engine.blocks import make_block
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import lane_count, lanes, load, padded, splat, store_first

# Below this score the logistic function equals the exponential, to rounding.
_TAIL = -40.0


class Weights(NamedTuple):
    """A model's k weight vectors, laid out for rows of one dtype and form."""

    table: Array  # (d, k), or as `places` says; columns beyond k are padding
    places: Array | None  # for sparse rows and k > 1: each column's row of a table without zeros
    intercept: Array
    classes: Array | None

    @classmethod
    def of(cls, model: Any, dtype: np.dtype[Any], *, sparse: bool) -> "Weights":
        coef, places = np.atleast_2d(model.coef_), None
        if sparse and len(coef) > 1:
            used = np.flatnonzero(coef.any(axis=0))
            places = np.full(coef.shape[1], len(used), np.uint32)
            places[used] = np.arange(len(used))
            table = padded(np.pad(coef[:, used].T, [(0, 1), (0, 0)]), (1, lane_count(dtype)), dtype)
        elif 1 < len(coef) < lane_count(dtype):
            table = padded(coef.T, (1, lane_count(dtype)), dtype)
        else:
            table = np.ascontiguousarray(coef.T, dtype)
        intercept = np.atleast_1d(model.intercept_).astype(dtype)
        return cls(table, places, intercept, getattr(model, "classes_", None))

    def scores(self, block: Block) -> Array:
        """X·coefᵀ + intercept, (n, k)."""
        X = block.X
        scores = np.empty((X.shape[0], len(self.intercept)), X.dtype)
        if self.places is not None:
            _times_table(X.data, X.indices, X.indptr, self.places, self.table, scores)
        elif isinstance(X, Csr):
            _times_vector(X.data, X.indices, X.indptr, self.table.ravel(), scores.ravel())
        elif self.table.shape[1] > scores.shape[1]:
            _times_narrow(X, self.table, scores)
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                np.matmul(X, self.table, out=scores)
        # A bad value always reaches its row's score, so only then is X searched for it.
        if not np.isfinite(scores).all():
            make_block(X, None, None, block.start, Accepts(sparse="any"))
        scores += self.intercept
        return scores


def block_scores(block: Block, weights: Weights) -> Array:
    """1-D for a single weight vector."""
    scores = weights.scores(block)
    return scores[:, 0] if scores.shape[1] == 1 else scores


def block_labels(block: Block, weights: Weights) -> Array:
    scores, classes = block_scores(block, weights), weights.classes
    assert classes is not None
    places = _highest(scores) if scores.ndim == 2 else (scores > 0) * (len(classes) - 1)
    labels: Array = classes[places]
    return labels


def block_probabilities(block: Block, weights: Weights) -> Array:
    """Each class's chance against the rest, 1/(1 + exp(−score)), as a share of their sum."""
    scores = weights.scores(block)
    assert weights.classes is not None
    if len(weights.classes) == 2:
        scores = np.concatenate([scores, -scores], axis=1)
    else:
        _negate_and_lift(scores)
    with np.errstate(over="ignore"):
        np.exp(scores, out=scores)
    np.reciprocal(np.add(scores, 1, out=scores), out=scores)
    if len(weights.classes) != 2:
        _normalise(scores)
    return scores


@kernel
def _times_vector(values: Array, indices: Array, indptr: Array, coef: Array, out: Array) -> None:
    for row in range(len(out)):
        total = values.dtype.type(0)
        for i in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            total += values[i] * coef[np.uint32(indices[i])]
        out[row] = total


@kernel
def _times_table(
    values: Array, indices: Array, indptr: Array, places: Array, table: Array, out: Array
) -> None:
    for row in range(len(out)):
        for first in range(0, out.shape[1], lanes(table)):
            total = splat(table, 0.0)
            for i in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                total += load(table, (np.int64(places[np.uint32(indices[i])]), first)) * values[i]
            store_first(out, (row, first), total, out.shape[1] - first)


@kernel
def _times_narrow(X: Array, table: Array, out: Array) -> None:
    """For a table one vector wide, BLAS spends longer on copying X than this does in all."""
    last = len(X) - 1
    for row in range(0, len(X), 4):
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        first = second = third = fourth = splat(table, 0.0)
        for column in range(X.shape[1]):
            weights = load(table, (column, 0))
            first += weights * X[rows[0], column]
            second += weights * X[rows[1], column]
            third += weights * X[rows[2], column]
            fourth += weights * X[rows[3], column]
        for place, total in enumerate((first, second, third, fourth)):
            store_first(out, (rows[place], 0), total, out.shape[1])


@inline
def _place_of_highest(scores: Array, row: int) -> int:
    place, highest = 0, scores[row, 0]
    for column in range(1, scores.shape[1]):
        place = column if scores[row, column] > highest else place
        highest = max(highest, scores[row, column])
    return place


@kernel
def _highest(scores: Array) -> Array:
    """`argmax` by row, for which NumPy makes a call a row."""
    places = np.empty(len(scores), np.intp)
    for row in range(len(scores)):
        places[row] = _place_of_highest(scores, row)
    return places


@kernel
def _negate_and_lift(scores: Array) -> None:
    """A row that lies wholly in the tail is raised to its edge, or every chance would be zero."""
    for row in range(len(scores)):
        lift = min(scores[row, _place_of_highest(scores, row)] - _TAIL, 0.0)
        for column in range(scores.shape[1]):
            scores[row, column] = lift - scores[row, column]


@kernel
def _normalise(chances: Array) -> None:
    for row in range(len(chances)):
        total = 0.0
        for column in range(chances.shape[1]):
            total += chances[row, column]
        for column in range(chances.shape[1]):
            chances[row, column] /= total
