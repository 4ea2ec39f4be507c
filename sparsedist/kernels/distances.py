"""Squared distances from a panel of rows, taken from differences so that nothing cancels."""

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import Vector, load_wide, splat_wide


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


@inline
def four_distances(panel: Array, points: Array, at: int) -> tuple[Vector, Vector, Vector, Vector]:
    """As `squared_distances`, to `points[at : at + 4]`; past the end, the last point repeats.

    A wide panel is larger than the L1 cache, and this reads it a quarter as often.
    """
    last = len(points) - 1
    p, q, r = min(at + 1, last), min(at + 2, last), min(at + 3, last)
    first = second = third = fourth = splat_wide(panel, 0)
    for j in range(len(panel)):
        x = load_wide(panel, (j, 0))
        a, b, c, d = x - points[at, j], x - points[p, j], x - points[q, j], x - points[r, j]
        first += a * a
        second += b * b
        third += c * c
        fourth += d * d
    return first, second, third, fourth
