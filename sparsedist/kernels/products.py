"""The register-tiled matrix product, for kernels that use each result while it is in registers.

For a product that is only stored, `np.dot(a, b, out)` reaches BLAS from inside a kernel.
"""

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import Vector, lane_count, load_wide, padded, splat_wide


def as_panels(rows: Array, dtype: object) -> Array:
    """(n, d) rows as (⌈n/w⌉, d, w) transposed panels, w being a wide vector; zero-padded."""
    width = lane_count(dtype, wide=True)
    stacked = padded(rows, (width, 1), dtype).reshape(-1, width, rows.shape[1])
    return padded(stacked.transpose(0, 2, 1), (1, 1, 1), dtype)


@inline
def four_products(
    left: Array, row: int, panel: Array, depth: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """`left[row : row + 4, :depth] @ panel[:depth]`, for a panel one wide vector across."""
    first = second = third = fourth = splat_wide(panel, 0)
    for j in range(depth):
        column = load_wide(panel, (j, 0))
        first += left[row, j] * column
        second += left[row + 1, j] * column
        third += left[row + 2, j] * column
        fourth += left[row + 3, j] * column
    return first, second, third, fourth
