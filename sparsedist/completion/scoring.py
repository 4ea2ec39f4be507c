"""Predictions for rows that are folded in: fitted to their own entries, with the columns fixed."""

from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.completion.entries import observed_entries, rows_of_entries
from sparsedist.completion.pairs import HIGHEST, LOWEST, OFFSET, SCALE, PairScorer, predictions
from sparsedist.completion.ridge_rows import decorrelate, improve_rows
from sparsedist.completion.scaling import Scaling, row_effects
from sparsedist.completion.sparse_products import turned, weighted_gram, zero_factor
from sparsedist.completion.top_items import top_items
from sparsedist.engine import Block
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.products import as_panels

_MOST_STEPS = 100
# So many cells are finished while their product is still in the cache.
_CELLS_AT_ONCE = 2**17


class Scorer(NamedTuple):
    """A row's coefficients a solve a ridge regression on `basis`; then z = (a @ turn) @ right.T."""

    scaling: Scaling
    basis: Array  # as `improve_rows` takes it
    moments: Array  # (r,), the mean squares of its columns
    ridge: float
    turn: Array  # (r, r)
    right: Array  # (n, r)
    table: Array  # a `column_table`

    @classmethod
    def of(
        cls, scaling: Scaling, right: Array, counts: Array, fold_in: dict[str, Any], table: Array
    ) -> "Scorer":
        right, spread = np.ascontiguousarray(right, np.float32), np.sqrt(fold_in["prior"])
        products = weighted_gram(right, counts / counts.sum())
        moments, axes = decorrelate(products * np.outer(spread, spread))
        basis = zero_factor(len(right) + 1, len(axes))
        basis[:-1, : len(axes)] = right @ (spread[:, None] * axes).astype(np.float32)
        turn = axes.T * spread * fold_in["gains"]
        return cls(scaling, basis, moments, fold_in["ridge"], turn, right, table)


class Recommender(NamedTuple):
    scorer: Scorer
    panels: Array  # of column terms, such that x ≈ mean + row terms @ column terms.T
    n: int


def fill_gaps(block: Block, scorer: Scorer) -> Array:
    X = observed_entries(block)
    left, (bias, scale), right, table = _folded_in(X, scorer)
    left, right = (left * scale[:, None]).astype(X.dtype), right.astype(X.dtype, copy=False)
    filled, step = np.empty(X.shape, X.dtype), max(_CELLS_AT_ONCE // X.n_columns, 64)
    columns = np.ascontiguousarray(table[:-1].T, X.dtype)
    for start in range(0, len(filled), step):
        rows = slice(start, start + step)
        np.matmul(left[rows], right.T, out=filled[rows])
        inputs = X.data, X.indices, X.indptr[start:], bias[rows].astype(X.dtype), columns
        _finish_rows(*read_only(inputs), filled[rows])
    return filled


def recommender(scorer: Scorer, n: int, barred: Array | None = None) -> Recommender:
    """`barred` flags columns that are never to be listed."""
    scale, offset = scorer.scaling.column_scale, scorer.scaling.column_offset
    bias = np.where(False if barred is None else barred, -np.inf, offset - scorer.scaling.mean)
    terms = np.column_stack([scorer.right * scale[:, None], scale, bias])
    return Recommender(scorer, as_panels(terms, np.float32), n)


def best_items(X: Csr, model: Recommender) -> tuple[Array, Array]:
    """Each row's n best unseen columns and their scores; −1 and −∞ end a short list."""
    scorer, panels, n = model
    folded = left, (bias, scale), _, table = _folded_in(X, scorer)
    terms = np.column_stack([left * scale[:, None], bias, np.ones(len(bias))])
    items, rows = top_items(terms, panels, X, n), np.arange(len(bias)).repeat(n)
    # The scan ranked in float32. These scores are finer, and may swap near ties.
    scores = predictions(rows, items.reshape(-1), folded, clip=False).reshape(-1, n)
    order = np.argsort(np.where(items >= 0, -scores, np.inf), axis=1, kind="stable")
    items, scores = (np.take_along_axis(each, order, axis=1) for each in (items, scores))
    scores = np.clip(scores, table[items, LOWEST], table[items, HIGHEST])
    return items, np.where(items >= 0, scores, -np.inf)


def recommend_items(block: Block, model: Recommender) -> Array:
    """`best_items`, side by side in one array."""
    return np.hstack(best_items(observed_entries(block), model))


def predict_unseen(X: Csr, unseen: Csr, scorer: Scorer) -> Array:
    """Predictions for the entries of `unseen`, from those that X has in the same rows."""
    return predictions(rows_of_entries(unseen), unseen.indices, _folded_in(X, scorer))


def _folded_in(X: Csr, scorer: Scorer) -> PairScorer:
    z, effects = row_effects(X, scorer.scaling)
    n_rows, rank = X.shape[0], len(scorer.turn)
    A = zero_factor(n_rows, rank)
    improve_rows(z, A, scorer.basis, scorer.moments, scorer.ridge, _MOST_STEPS, sums=False)
    # The unit goes with the float64 scales, as it may lie outside the range of float32.
    effects = effects._replace(scale=effects.scale * scorer.scaling.unit)
    return PairScorer(turned(A, scorer.turn, n_rows)[:, :rank], effects, scorer.right, scorer.table)


@kernel
def _finish_rows(
    data: Array, indices: Array, indptr: Array, row_bias: Array, columns: Array, filled: Array
) -> None:
    """Turn Z into predictions, and put the observed entries back."""
    offset, scale = columns[OFFSET], columns[SCALE]
    lowest, highest = columns[LOWEST], columns[HIGHEST]
    for i in range(len(filled)):
        row, bias = filled[i], row_bias[i]
        for j in range(len(row)):
            x = offset[j] + scale[j] * (bias + row[j])
            x = x if x > lowest[j] else lowest[j]
            row[j] = x if x < highest[j] else highest[j]
        for k in range(indptr[i], indptr[i + 1]):
            row[np.uint32(indices[k])] = data[k]
