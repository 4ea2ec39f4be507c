"""The best unseen columns of each row: a tiled product, screened while it is in registers."""

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.products import four_products
from sparsedist.kernels.simd import Vector, aligned_zeros, bits, lowest_bit, padded, store
from sparsedist.kernels.topk import offer

# So many rows share each panel while it is in the first-level cache.
_ROWS_AT_ONCE = 64


def top_items(left: Array, panels: Array, seen: Csr, n: int) -> Array:
    """For each row of `left @ right.T`, the columns of its n largest values that are not `seen`.

    `panels` is `as_panels(right)`. Ties go to the lower column, and −1 ends a short list.
    """
    # Negated, because the lists keep their smallest values.
    costs = padded(-left, (4, 1), np.float32)
    least, items = np.full((len(costs), n), np.inf, np.float32), np.full((len(costs), n), -1)
    least[len(left) :] = -np.inf
    inputs = read_only((costs, panels, seen.indices, seen.indptr))
    _scan(*inputs, seen.n_columns, least, items, aligned_zeros((panels.shape[2],), np.float32))
    return items[: len(left)]


@kernel
def _scan(
    costs: Array,
    panels: Array,
    indices: Array,
    indptr: Array,
    n_columns: int,
    least: Array,
    items: Array,
    scratch: Array,
) -> None:
    for first in range(0, len(costs), _ROWS_AT_ONCE):
        for p in range(len(panels)):
            for row in range(first, min(first + _ROWS_AT_ONCE, len(costs)), 4):
                products = four_products(costs, row, panels[p], costs.shape[1])
                for k in range(4):
                    lists = least, items, row + k
                    _screen(
                        products[k], p * len(scratch), n_columns, indices, indptr, lists, scratch
                    )


@inline
def _screen(
    values: Vector,
    first_column: int,
    n_columns: int,
    indices: Array,
    indptr: Array,
    lists: tuple[Array, Array, int],
    scratch: Array,
) -> None:
    least, items, row = lists
    hopeful = bits(values < least[row, -1])
    if hopeful:
        store(scratch, 0, values)
    while hopeful:
        lane = lowest_bit(hopeful)
        hopeful &= hopeful - 1
        column, value = first_column + lane, scratch[lane]
        good = column < n_columns and value < least[row, -1]
        if good and not _contains(indices, indptr[row], indptr[row + 1], column):
            offer(least, items, row, value, column)


@inline
def _contains(ascending: Array, start: int, stop: int, value: int) -> bool:
    count = stop - start
    while count > 1:
        half = count // 2
        start += half if ascending[start + half] <= value else 0
        count -= half
    return bool(count == 1 and ascending[start] == value)
