"""The losses, as functions of a row's score s and its target y (±1 for a classifier)."""

import math

import numpy as np

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline

LOGISTIC, HINGE, SQUARED, HUBER = range(4)
LOSSES = {"log_loss": LOGISTIC, "hinge": HINGE, "squared_error": SQUARED, "huber": HUBER}


@inline
def slope(loss: int, epsilon: float, score: float, target: float) -> float:
    """The derivative of the loss in the score."""
    if loss == LOGISTIC:
        return -target / (1.0 + math.exp(target * score))
    if loss == HINGE:
        return -target if target * score < 1.0 else 0.0
    if loss == SQUARED:
        return score - target
    return min(max(score - target, -epsilon), epsilon)


def row_losses(loss: int, epsilon: float, scores: Array, targets: Array) -> Array:
    """log(1 + exp(−ys)), max(0, 1 − ys), ½(s − y)², or that made linear beyond |s − y| = ε."""
    if loss == LOGISTIC:
        # Several times faster than `np.logaddexp`, which is not vectorised.
        losses = np.log1p(np.exp(-np.abs(scores))) - np.minimum(targets * scores, 0)
    elif loss == HINGE:
        losses = np.maximum(1 - targets * scores, 0)
    else:
        distance = np.abs(scores - targets)
        quadratic = np.minimum(distance, epsilon) if loss == HUBER else distance
        losses = quadratic * (distance - quadratic / 2)
    return np.asarray(losses)
