"""Squared distances from a panel of rows, taken from differences so that nothing cancels."""

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import Vector, load_wide, splat_wide


@inline
def fill_panel(X: Array, start: int, panel: Array) -> None:
    """Transpose the rows of X from `start` into `panel`; past the end, repeat the last row."""
    for lane in range(panel.shape[1]):
        row = min(start + lane, len(X) - 1)
        for j in range(X.shape[1]):
            panel[j, lane] = X[row, j]


@inline
def squared_distances(panel: Array, points: Array, which: int) -> Vector:
    """‖x − points[which]‖² for each column x of `panel`."""
    # Two sums, because one would wait on its own last addition.
    even = odd = splat_wide(panel, 0)
    n_features = points.shape[1]
    for j in range(0, n_features - 1, 2):
        first = load_wide(panel, (j, 0)) - points[which, j]
        second = load_wide(panel, (j + 1, 0)) - points[which, j + 1]
        even += first * first
        odd += second * second
    if n_features % 2:
        last = load_wide(panel, (n_features - 1, 0)) - points[which, n_features - 1]
        even += last * last
    return even + odd
