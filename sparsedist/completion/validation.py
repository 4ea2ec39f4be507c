"""Hold out some entries, and measure a solution on them."""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion.entries import rows_of_entries
from sparsedist.completion.low_rank import LowRank, Problem
from sparsedist.completion.observed import Entries, HoldOut
from sparsedist.completion.sparse_products import inner, residuals, turned
from sparsedist.engine import FitLoop

_SHARE = 0.1
_ENOUGH_ENTRIES = 1_000_000


class Errors(NamedTuple):
    loss: float  # ½‖P(X − Z)‖² on the learnt entries
    n_held: int
    score: float  # held-out mean square in scaled columns, where none drowns out the others
    rmse: float  # held-out, in the units of the data


def choose_hold_out(loop: FitLoop, n_entries: float) -> HoldOut:
    salt = int(loop.rng("hold-out").integers(2**31))
    return HoldOut(min(_SHARE, _ENOUGH_ENTRIES / n_entries), salt)


def measure_errors(problem: Problem, Z: LowRank, weights: Array | float = 1.0) -> Errors:
    """`rmse` takes each column's errors times `weights`. With nothing held out, it is NaN."""
    Z, work = Z.trimmed(), problem.round()
    model = Z.turn, problem.scaling.column_scale * weights
    [(loss, n_held, scaled, raw)] = work.run(work.sum(_pass, work.turned(Z.right), Z.left, model))
    count = n_held or np.nan
    return Errors(loss, n_held, scaled / count, float(np.sqrt(raw / count)) * problem.scaling.unit)


def _pass(
    entries: Entries, right: Array, left: Array | None, model: tuple[Array, Array]
) -> tuple[float, int, float, float]:
    (X, columns, held, effects), (turn, column_scale) = entries, model
    factors = turned(left, turn, X.shape[0]), right
    errors = read_only(residuals(X, *factors).data)
    loss = inner(errors, errors) / 2
    if held is None or effects is None:
        return loss, 0, 0.0, 0.0
    scaled = residuals(held, *factors).data * effects.scale[rows_of_entries(held)]
    raw = scaled * column_scale[columns[held.indices]]
    return loss, len(raw), float(scaled @ scaled), float(raw @ raw)
