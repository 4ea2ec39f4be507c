"""scikit-learn's reconstruction weights, which its LLE uses."""

import numpy as np
from sklearn.manifold._locally_linear import barycenter_weights

from benchmarks.harness import best_of

TIMED_ROWS = 10_000


def weights_seconds(X: np.ndarray, lists: np.ndarray) -> float:
    """It is one Python loop over the rows, so a part is timed and scaled to the whole."""
    count = min(TIMED_ROWS, len(X))
    return best_of(1, lambda: barycenter_weights(X[:count], X, lists[:count]))[0] * len(X) / count
