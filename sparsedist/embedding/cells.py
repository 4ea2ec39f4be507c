"""The fine level of the index: a district's Voronoi cells, and how far a query is from each."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from sparsedist.arrays import Array, read_only
from sparsedist.embedding.centres import even_centres
from sparsedist.embedding.districts import ROUNDING
from sparsedist.embedding.points import stable_order
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.kmeans import nearest_centre
from sparsedist.kernels.simd import (
    bits,
    lane_count,
    lanes,
    load,
    lowest_bit,
    maximum,
    padded,
    prefetch,
    smallest,
    sqrt,
    store,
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
    order = stable_order(labels)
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
    width = lane_count(X.dtype)
    gaps = np.empty((len(cells.centres), len(rows)), X.dtype)
    # Unused lanes are infinitely far away.
    far = padded(np.zeros(len(gaps)), (width,), X.dtype, np.inf)
    radii = padded(cells.radii, (width,), X.dtype)
    closeness = padded(cells.closeness, (1, width), X.dtype)
    inputs = (
        padded(cells.centres.T, (1, width), X.dtype),
        far,
        radii,
        closeness,
        X,
        rows,
        district_gaps,
    )
    _gaps(*read_only(inputs), exact, np.empty((4, len(far)), X.dtype), gaps)
    return gaps


@kernel
def _gaps(
    centres: Array,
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
    for i in range(len(rows)):
        if i % 4 == 0:
            _measure_four(centres, far, X, rows[i : i + 4], scratch)
        for j in range(0, X.shape[1] if i + 8 < len(rows) else 0, lanes(X)):
            prefetch(X, (rows[i + 8], j))
        least, nearest = np.inf, 0
        for at in range(0, len(far), lanes(X)):
            squared = load(scratch, (i % 4, at))
            if smallest(squared) < least:
                least = smallest(squared)
                nearest = at + lowest_bit(bits(squared == least))
        for at in range(0, len(far), lanes(X)):
            squared = load(scratch, (i % 4, at))
            excess = maximum(squared * (1 - ROUNDING) - least, 0)
            gap = excess * load(closeness, (nearest, at))
            if exact:
                gap = maximum(maximum(gap, sqrt(squared) - load(radii, at)), district_gaps[i])
            else:
                gap += district_gaps[i]
            store(scratch, (i % 4, at), gap)
        if i % 4 == 3 or i == len(rows) - 1:
            for cell in range(len(gaps)):
                for back in range(i % 4 + 1):
                    gaps[cell, i - i % 4 + back] = scratch[back, cell]


@inline
def _measure_four(centres: Array, far: Array, X: Array, rows: Array, out: Array) -> None:
    """The squared distances from up to four rows to the columns of `centres`, plus `far`."""
    last = len(rows) - 1
    a, b, c, d = X[rows[0]], X[rows[min(1, last)]], X[rows[min(2, last)]], X[rows[last]]
    for at in range(0, len(far), lanes(X)):
        first = second = third = fourth = load(far, at)
        for j in range(len(centres)):
            column = load(centres, (j, at))
            first += (column - a[j]) * (column - a[j])
            second += (column - b[j]) * (column - b[j])
            third += (column - c[j]) * (column - c[j])
            fourth += (column - d[j]) * (column - d[j])
        store(out, (0, at), first)
        store(out, (1, at), second)
        store(out, (2, at), third)
        store(out, (3, at), fourth)
