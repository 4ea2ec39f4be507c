"""Predictions for rows that are folded in: fitted to their own entries, with the columns fixed."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.completion.entries import observed_entries, rows_of_entries
from sparsedist.completion.ridge_rows import improve_rows
from sparsedist.completion.scaling import Scaling, row_effects
from sparsedist.completion.sparse_products import turned, zero_factor
from sparsedist.completion.top_items import top_items
from sparsedist.engine import Block
from sparsedist.kernels.products import as_panels

_MOST_STEPS = 100


class Scorer(NamedTuple):
    """A row's coefficients a solve a ridge regression on `basis`; then z = (a @ turn) @ right.T."""

    scaling: Scaling
    basis: Array  # (n, r), with columns uncorrelated over the entries
    moments: Array  # (r,), their mean squares
    ridge: float
    turn: Array  # (r, r)
    right: Array  # (n, r)
    limits: tuple[Array, Array] | None  # of each column's predictions


class Recommender(NamedTuple):
    scorer: Scorer
    panels: Array  # of its column terms
    n: int


def column_terms(scaling: Scaling, right: Array) -> Array:
    """(n, r + 2), such that x ≈ mean + row terms @ column terms.T."""
    scale = scaling.column_scale
    return np.column_stack([right * scale[:, None], scale, scaling.column_offset - scaling.mean])


def fill_gaps(block: Block, scorer: Scorer) -> Array:
    X, scaling = observed_entries(block), scorer.scaling
    left, right = _row_terms(X, scorer), column_terms(scaling, scorer.right)
    filled: Array = left[:, :-1].astype(X.dtype) @ right[:, :-1].astype(X.dtype).T
    # Apart from the product, where a huge mean would cancel the digits of small columns.
    filled += scaling.column_offset.astype(X.dtype)
    if scorer.limits is not None:
        np.clip(filled, *scorer.limits, out=filled)
    filled[rows_of_entries(X), X.indices] = X.data
    return filled


def recommender(scorer: Scorer, n: int, barred: Array | None = None) -> Recommender:
    """`barred` flags columns that are never to be listed."""
    terms = column_terms(scorer.scaling, scorer.right)
    if barred is not None:
        terms[barred, -1] = -np.inf
    return Recommender(scorer, as_panels(terms, np.float32), n)


def best_items(X: Csr, model: Recommender) -> tuple[Array, Array]:
    """Each row's n best unseen columns and their scores; −1 and −∞ end a short list."""
    scorer, panels, n = model
    left, right = _row_terms(X, scorer), column_terms(scorer.scaling, scorer.right)
    items = top_items(left, panels, X, n)
    scores = np.column_stack([np.vecdot(left, right[column]) for column in items.T])
    # The scan ranked in float32. These scores are finer, and may swap near ties.
    scores = np.where(items >= 0, scores + scorer.scaling.mean, -np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")
    items, scores = (np.take_along_axis(each, order, axis=1) for each in (items, scores))
    return items, np.where(items >= 0, _clipped(scores, items, scorer), scores)


def recommend_items(block: Block, model: Recommender) -> Array:
    """`best_items`, side by side in one array."""
    return np.hstack(best_items(observed_entries(block), model))


def predict_unseen(X: Csr, unseen: Csr, scorer: Scorer) -> Array:
    """Predictions for the entries of `unseen`, from those that X has in the same rows."""
    left, right = _row_terms(X, scorer), column_terms(scorer.scaling, scorer.right)
    products = np.vecdot(left[rows_of_entries(unseen)], right[unseen.indices])
    return _clipped(products + scorer.scaling.mean, unseen.indices, scorer)


def _clipped(predictions: Array, columns: Array, scorer: Scorer) -> Array:
    if scorer.limits is None:
        return predictions
    clipped: Array = np.clip(predictions, scorer.limits[0][columns], scorer.limits[1][columns])
    return clipped


def _row_terms(X: Csr, scorer: Scorer) -> Array:
    z, effects = row_effects(X, scorer.scaling)
    n_rows, rank = X.shape[0], len(scorer.turn)
    A = zero_factor(n_rows, rank)
    improve_rows(z, A, scorer.basis, scorer.moments, scorer.ridge, _MOST_STEPS)
    left = turned(A, scorer.turn, n_rows)[:, :rank] * (effects.scale * scorer.scaling.unit)[:, None]
    return np.column_stack([left, effects.bias, np.ones(n_rows)])
