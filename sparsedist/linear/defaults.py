"""What "auto" means for the step sizes, the penalty and the number of passes."""

import math

import numpy as np

from sparsedist.linear.hands import Coding
from sparsedist.linear.losses import HUBER, SQUARED
from sparsedist.linear.survey import Survey

_ENOUGH_ROWS, _MOST_PASSES = 200_000, 20
_MAD_TO_DEVIATION = 1.4826


def passes(n_rows: float) -> int:
    """One pass over a large data set, and several over a small one."""
    return min(max(round(_ENOUGH_ROWS / n_rows), 1), _MOST_PASSES)


def total_penalty(n_rows: float) -> float:
    """λn: how large a feature's summed gradient must be for it to get a weight."""
    return float(np.clip((n_rows / 30_000) ** (1 / 3), 1, 6))


def adaptive_eta(square_per_row: float) -> float:
    """A first step moves a row's score by about η·‖x‖, which should be of the order of 1."""
    return 1.4 / math.sqrt(square_per_row)


def caution(tasks: int) -> float:
    """By how much to shorten the steps, which overshoot when over 64 tasks each take them."""
    return 1 / math.sqrt(1 + max(tasks - 64, 0) / 96)


def gamma(square_per_row: float, loss: int) -> float:
    """The squared loss has no bound on its gradient, so it needs steps under 2/‖x‖²."""
    return square_per_row / 2 if loss == SQUARED else math.sqrt(square_per_row) / 16


def target_coding(found: Survey, loss: int, unit_weight: float, *, centre: bool) -> Coding:
    """Standardise y; for Huber's loss, in a way that its outliers cannot spoil."""
    middle, spread = found.target_mean, math.sqrt(found.target_variance)
    if loss == HUBER:
        middle = float(np.median(found.target_sample))
        typical = float(np.median(np.abs(found.target_sample - middle)))
        spread = _MAD_TO_DEVIATION * typical or spread
    if not centre:
        middle, spread = 0.0, math.hypot(middle, spread)
    return Coding(None, middle, spread or abs(middle) or 1.0, unit_weight)
