"""The fine level of the index: a district's Voronoi cells, and how far a query is from each."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from sparsedist.arrays import Array, read_only
from sparsedist.embedding.centres import even_centres
from sparsedist.embedding.districts import ROUNDING
from sparsedist.kernels.distances import squared_distances
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.kmeans import nearest_centre
from sparsedist.kernels.products import as_panels
from sparsedist.kernels.simd import (
    bits,
    lane_count,
    load_wide,
    lowest_bit,
    maximum,
    padded,
    smallest,
    sqrt,
    store,
    wide_lanes,
)

# In few dimensions neighbours seldom lie over a border, so small cells pay.
_CELL_ROWS, _CELL_ROWS_A_FEATURE = 384, 48
_SAMPLES_A_CELL = 16


class Cells(NamedTuple):
    """Cell c holds the rows `starts[c]:starts[c + 1]` of its part."""

    starts: Array
    centres: Array
    radii: Array
    closeness: Array  # 1 / (2 ‖centre a − centre b‖), or 0 where they coincide


def divide(X: Array, start: int, rng: np.random.Generator) -> tuple[Cells, Array]:
    """Cells for the rows X, which will lie from `start` on, and the order to put the rows in."""
    count = len(X) // min(_CELL_ROWS, _CELL_ROWS_A_FEATURE * X.shape[1])
    if count > 1:
        sample = X[rng.choice(len(X), count * _SAMPLES_A_CELL, replace=False)]
        centres = even_centres(sample, count, rng)
    else:
        centres = X.mean(axis=0, keepdims=True, dtype=np.float64).astype(X.dtype)
    labels, squared = nearest_centre(X, centres)
    # NumPy sorts short integers by radix.
    order = np.argsort(labels.astype(np.min_scalar_type(len(centres))), kind="stable")
    sizes = np.bincount(labels, minlength=len(centres))
    centres, starts = centres[sizes > 0], np.cumsum([0, *sizes[sizes > 0]])
    radii = np.sqrt(np.maximum.reduceat(squared[order], starts[:-1])) * (1 + ROUNDING)
    separations = cdist(centres, centres)
    closeness = 0.5 / np.where(separations > 0, separations, np.inf)
    return Cells(start + starts, centres, radii, closeness.astype(X.dtype)), order


def cell_gaps(cells: Cells, X: Array, rows: Array, district_gaps: Array, *, exact: bool) -> Array:
    """(cells, rows): how far each of `X[rows]` is from each cell.

    Two planes lie between a query and a cell: the district's border, and the border with the
    query's nearest cell in that district. The `exact` gap is a lower bound, the furthest of these
    planes and the cell's ball. Otherwise it is the sum of the gaps to the planes, which is no
    bound but tells better where neighbours are.
    """
    width = lane_count(X.dtype, wide=True)
    gaps = np.empty((len(cells.centres), len(rows)), X.dtype)
    # Unused lanes are infinitely far away.
    far = padded(np.zeros(len(gaps)), (width,), X.dtype, np.inf)
    radii = padded(cells.radii, (width,), X.dtype)
    closeness = padded(cells.closeness, (1, width), X.dtype)
    inputs = as_panels(cells.centres, X.dtype), far, radii, closeness, X, rows, district_gaps
    _gaps(*read_only(inputs), exact, np.empty_like(far), gaps)
    return gaps


@kernel
def _gaps(
    panels: Array,
    far: Array,
    radii: Array,
    closeness: Array,
    X: Array,
    rows: Array,
    district_gaps: Array,
    exact: bool,
    scratch: Array,
    gaps: Array,
) -> None:
    width = wide_lanes(X)
    for i in range(len(rows)):
        least, nearest = np.inf, 0
        for p in range(len(panels)):
            squared = squared_distances(panels[p], X, rows[i]) + load_wide(far, p * width)
            store(scratch, p * width, squared)
            if smallest(squared) < least:
                least = smallest(squared)
                nearest = p * width + lowest_bit(bits(squared == least))
        for at in range(0, len(far), width):
            squared = load_wide(scratch, at)
            excess = maximum(squared * (1 - ROUNDING) - least, 0)
            gap = excess * load_wide(closeness, (nearest, at))
            if exact:
                gap = maximum(maximum(gap, sqrt(squared) - load_wide(radii, at)), district_gaps[i])
            else:
                gap += district_gaps[i]
            store(scratch, at, gap)
        for cell in range(len(gaps)):
            gaps[cell, i] = scratch[cell]
