"""Rows that no version learns, kept with the model so that the gate can judge the next one.

They come from earlier days on purpose. On a day whose labels are broken, the model that has learnt
them would look the better of the two on that day's own rows.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsedist.arrays import Array, Csr
from sparsedist.engine import Accepts, Block
from sparsedist.engine.blocks import make_block
from sparsedist.jobs.recipes.linear_ledger import Part
from sparsedist.jobs.trained import Comparison
from sparsedist.linear.evaluation import LOSS_NAMES, Scorer

_SMALLEST_FILE, _MOST_A_FILE = 500, 5000
_FEWEST, _MOST, _MOST_ENTRIES = 100, 10_000, 4_000_000


def choose(parts: Sequence[Part], share: float) -> Array:
    """Ascending places among the fresh rows of `parts`. A file's content alone decides its own."""
    chosen, offset = [np.empty(0, np.int64)], 0
    for part in parts:
        n_rows = part.stop - part.fresh
        if n_rows >= _SMALLEST_FILE:
            rng = np.random.default_rng(zlib.crc32(part.digest.encode()))
            size = min(round(share * n_rows), _MOST_A_FILE)
            chosen.append(offset + np.sort(rng.choice(n_rows, size, replace=False)))
        offset += n_rows
    return np.concatenate(chosen)


def renewed(old: dict[str, Any] | None, new: Block) -> dict[str, Any]:
    """The latest of the `old` held-out rows and the `new`, as plain values."""
    assert new.y is not None
    X = new.X.to_scipy() if isinstance(new.X, Csr) else scipy.sparse.csr_array(new.X)
    y, weight = new.y, np.ones(len(new.y)) if new.weight is None else new.weight
    if old is not None:
        X = scipy.sparse.vstack([_widened(old["X"], X.shape[1]), X], format="csr")
        y, weight = np.concatenate([old["y"], y]), np.concatenate([old["weight"], weight])
    first = max(len(y) - _MOST, int(np.searchsorted(X.indptr, X.nnz - _MOST_ENTRIES)), 0)
    return {"X": X[first:], "y": y[first:], "weight": weight[first:]}


def compare(new: Any, current: Any, held_out: dict[str, Any] | None) -> Comparison | None:
    """The two models' losses, unless the rows are too few to show that the new one is worse."""
    if held_out is None or np.count_nonzero(held_out["weight"]) < _FEWEST:
        return None
    X, weight = _widened(held_out["X"], new.n_features_in_), held_out["weight"]
    block = make_block(X, held_out["y"], None, 0, Accepts(sparse="any"))
    judge = Scorer.of(new)
    losses = [
        Scorer.of(model)._replace(epsilon=judge.epsilon).losses(block) * weight / weight.mean()
        for model in (new, current)
    ]
    gaps = losses[0] - losses[1]
    if 0 < gaps.mean() < 2 * gaps.std() / np.sqrt(len(gaps)) and not _lopsided(*losses):
        return None
    return Comparison(f"held-out {LOSS_NAMES[new.loss]}", *(float(each.mean()) for each in losses))


def _lopsided(new: Array, current: Array) -> bool:
    """A few enormous losses are their own noise, but no less of a fault."""
    return bool(new.mean() > 2 * current.mean())


def _widened(X: Any, width: int) -> Any:
    return Csr.of(X)._replace(n_columns=width).to_scipy()
