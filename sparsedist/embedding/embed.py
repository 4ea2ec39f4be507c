"""(X − mean) @ componentsᵀ in one pass over X. Centring first loses no digits."""

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.embedding.points import Space
from sparsedist.engine import Accepts, Block
from sparsedist.engine.blocks import make_block
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.products import as_panels, four_products
from sparsedist.kernels.simd import (
    Vector,
    aligned_zeros,
    lane_count,
    lanes,
    load,
    load_first,
    round_up,
    splat,
    store,
    store_first,
    total,
    wide_lanes,
)

_TILE_ROWS = 16


def embed(block: Block, model: tuple[Space, Array, Array]) -> Array:
    """The block's values need not have been checked."""
    space, mean, components = model
    X = space.coordinates(block)
    panels, out = as_panels(components, X.dtype), np.empty((len(X), len(components)), X.dtype)
    widths = round_up(X.shape[1], lane_count(X.dtype)), panels.shape[2]
    tile, sums = (aligned_zeros((_TILE_ROWS, width), X.dtype) for width in widths)
    if not np.isfinite(_embed(*read_only((X, mean.astype(X.dtype), panels)), tile, sums, out)):
        make_block(block.X, None, None, block.start, Accepts())  # names the value
    return out


@kernel
def _embed(X: Array, mean: Array, panels: Array, tile: Array, sums: Array, out: Array) -> float:
    """Returns the sum of all centred values, which shows any that is not finite."""
    d, width, check = X.shape[1], wide_lanes(X), splat(X, 0)
    for start in range(0, len(X), _TILE_ROWS):
        count = min(_TILE_ROWS, len(X) - start)
        for i in range(count):
            for j in range(0, d, lanes(X)):
                centred = load_first(X, (start + i, j), d - j) - load_first(mean, j, d - j)
                store(tile, (i, j), centred)
                check += centred
        for p in range(len(panels)):
            left = min(width, out.shape[1] - p * width)
            _multiply(tile, panels[p], left, sums)
            for i in range(count):
                for c in range(0, left, lanes(X)):
                    store_first(out, (start + i, p * width + c), load(sums, (i, c)), left - c)
    checked: float = total(check)
    return checked


@inline
def _multiply(tile: Array, panel: Array, n_columns: int, sums: Array) -> None:
    """A few components need only the panel's first vector."""
    for row in range(0, _TILE_ROWS, 4):
        if n_columns > lanes(tile):
            a, b, c, d = four_products(tile, row, panel, len(panel))
            _store_four(sums, row, a, b, c, d)
            continue
        first = second = third = fourth = splat(tile, 0)
        for j in range(len(panel)):
            column = load(panel, (j, 0))
            first += tile[row, j] * column
            second += tile[row + 1, j] * column
            third += tile[row + 2, j] * column
            fourth += tile[row + 3, j] * column
        _store_four(sums, row, first, second, third, fourth)


@inline
def _store_four(sums: Array, row: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    store(sums, (row, 0), a)
    store(sums, (row + 1, 0), b)
    store(sums, (row + 2, 0), c)
    store(sums, (row + 3, 0), d)
