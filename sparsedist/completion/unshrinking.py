"""Least squares on the singular values alone: x[i, j] ≈ Σₖ gain[k] · dₖ uₖ[i] vₖ[j]."""

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.entries import rows_of_entries
from sparsedist.completion.low_rank import LowRank, Problem
from sparsedist.completion.observed import Entries
from sparsedist.completion.sparse_products import turned

_ENTRIES_AT_ONCE = 2048


def unshrinking_gains(problem: Problem, Z: LowRank) -> Array:
    """The multiples of Z's singular values that fit the learnt entries best."""
    products = _products(problem, Z, held=False)
    lengths = np.sqrt(np.diag(products)[:-1]) + 1e-300
    normal = products[:-1, :-1] / np.outer(lengths, lengths)
    gains: Array = np.linalg.lstsq(normal, products[:-1, -1] / lengths, rcond=1e-7)[0] / lengths
    return gains


def useful_rank(problem: Problem, Z: LowRank, n_held: int) -> int:
    """How many of Z's leading components help on the held-out entries, once unshrunk (by BIC)."""
    products = _products(problem, Z, held=True)
    products += np.diag(1e-6 * np.diag(products) + 1e-30)
    # The last row of the Cholesky factor holds what each component adds to those before it.
    explained = np.linalg.cholesky(products)[-1] ** 2
    left_over = np.cumsum(explained[::-1])[::-1][1:]
    ranks = np.arange(1, Z.rank + 1)
    return int(ranks[np.argmin(n_held * np.log(left_over) + ranks * np.log(n_held))])


def _products(problem: Problem, Z: LowRank, *, held: bool) -> Array:
    Z, work = Z.trimmed(), problem.round()
    products: Array = work.run(work.sum(_pass, work.turned(Z.right), Z.left, (Z.turn, held)))[0]
    return products


def _pass(entries: Entries, right: Array, left: Array | None, model: tuple[Array, bool]) -> Array:
    """The Gram matrix, over the entries, of the components followed by x."""
    turn, held = model
    X, rank = entries.held if held else entries.learnt, turn.shape[1]
    assert X is not None
    L, rows = turned(left, turn, X.shape[0])[:, :rank], rows_of_entries(X)
    products = np.zeros((rank + 1, rank + 1))
    for start in range(0, len(rows), _ENTRIES_AT_ONCE):
        part = slice(start, start + _ENTRIES_AT_ONCE)
        terms = np.empty((len(rows[part]), rank + 1))
        terms[:, :rank] = L[rows[part]] * right[X.indices[part], :rank]
        terms[:, rank] = X.data[part]
        products += terms.T @ terms
    return products
