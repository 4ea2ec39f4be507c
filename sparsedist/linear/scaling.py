"""Put the columns on one scale, without making sparse rows dense.

A column is divided by the root mean square of its non-zeros. One that is hardly ever zero is
standardised instead, as it would otherwise be hard to tell from the intercept. A column of zeros
and ones needs neither, so it is not even measured: one-hot data pays for no extra pass.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.engine import Block, Rows
from sparsedist.kernels.jit import inline, kernel
from sparsedist.linear.staging import Transform

_LEAST_CENTRED_DENSITY = 0.9


class Moments(NamedTuple):
    """Weighted statistics of the non-zeros in each of some columns."""

    mass: Array
    mean: Array
    deviation: Array  # Σ(x − mean)²


class Scaling(NamedTuple):
    """All that has been measured so far, over every call that the model has learnt from."""

    columns: Array  # ascending; the fields below have an entry for each
    mass: Array  # the weight of the entries behind `square`
    square: Array  # the mean of (x − centre)², over the non-zeros or, if centred, all rows
    centre: Array  # fixed by the first call; 0 for a column that is not centred
    scale: Array  # what the column is divided by

    @classmethod
    def none(cls) -> "Scaling":
        return cls(np.empty(0, np.int32), *np.empty((4, 0)))

    def transform(self, n_features: int) -> Transform:
        factors = np.ones(n_features if len(self.columns) else 0)
        factors[self.columns] = 1 / self.scale
        centred = self.columns[self.centre != 0].astype(np.int32)
        shifts = -self.centre[self.centre != 0] * factors[centred]
        places = _places(centred, n_features if len(centred) else 0)
        return Transform(factors, centred, shifts, places)


def measure(rows: Rows, columns: Array, old: Scaling, *, may_centre: bool) -> tuple[Scaling, Array]:
    """Add what `rows` hold in `columns`, and in those measured before, to `old`.

    Also returns by how much each measured column has thereby been multiplied.
    """
    columns = np.union1d(columns, old.columns).astype(np.int32)
    if not len(columns):
        return old, np.empty(0)
    places, total = _places(columns, rows.n_features), rows.total_weight
    mass, mean, deviation = rows.sum(_block_moments, (places, len(columns)), combine=_combine)
    old_mass, old_square, centre, old_scale = fields = np.zeros((4, len(columns)))
    fields[:, places[old.columns]] = old[1:]
    if may_centre:
        dense = (mass >= _LEAST_CENTRED_DENSITY * total) & (deviation > 0)
        centre = np.where(dense, mean * mass / total, 0)
    zeros = np.where(centre != 0, np.maximum(total - mass, 0), 0)
    squares = old_mass * old_square + deviation + mass * (mean - centre) ** 2 + zeros * centre**2
    mass = old_mass + mass + zeros
    square = squares / np.where(mass > 0, mass, 1)
    scale = np.sqrt(np.where(square > 0, square, 1))
    # A new scale disturbs what the column has learnt, so the old one stays until it is far off.
    keep = (old_mass > 0) & (scale < 2 * old_scale) & (old_scale < 2 * scale)
    scale = np.where(keep, old_scale, scale)
    return Scaling(columns, mass, square, centre, scale), np.where(old_mass, old_scale, 1) / scale


def columns_to_measure(block: Block) -> Array:
    """The columns in which the block holds anything but 0 and 1."""
    marks = np.zeros(block.X.shape[1], np.bool_)
    if isinstance(block.X, Csr):
        found = _mark_sparse(block.X.data, block.X.indices, marks)
    else:
        found = _mark_dense(block.X, marks)
    return np.flatnonzero(marks if found else marks[:0]).astype(np.int32)


def _places(columns: Array, n_features: int) -> Array:
    places = np.full(n_features, -1, np.int32)
    places[columns] = np.arange(len(columns))
    return places


def _block_moments(block: Block, model: tuple[Array, int]) -> Moments:
    places, n_columns = model
    weights = np.ones(block.X.shape[0]) if block.weight is None else block.weight.copy()
    sums = np.zeros((n_columns, 4))
    if isinstance(block.X, Csr):
        _sum_sparse(block.X.data, block.X.indices, block.X.indptr, weights, places, sums)
    else:
        _sum_dense(block.X, weights, places, sums)
    count, anchor, first, second = sums.T
    offset = first / np.where(count > 0, count, 1)
    return Moments(count.copy(), anchor + offset, np.maximum(second - first * offset, 0))


def _combine(parts: list[Moments]) -> Moments:
    count, mean, deviation = parts[0]
    for part in parts[1:]:
        share = part.mass / np.where(part.mass > 0, count + part.mass, 1)
        gap = part.mean - mean
        deviation = deviation + part.deviation + gap**2 * count * share
        count, mean = count + part.mass, mean + gap * share
    return Moments(count, mean, deviation)


@inline
def _is_odd(value: float) -> bool:
    return (value != 0) & (value != 1)


@kernel
def _mark_sparse(values: Array, indices: Array, marks: Array) -> bool:
    found = False
    for start in range(0, len(values), 256):
        # Testing a stretch as a whole vectorises, and most stretches need no more.
        stretch, odd = values[start : start + 256], False
        for i in range(len(stretch)):
            odd |= _is_odd(stretch[i])
        if odd:
            found = True
            for i in range(len(stretch)):
                if _is_odd(stretch[i]):
                    marks[indices[start + i]] = True
    return found


@kernel
def _mark_dense(X: Array, marks: Array) -> bool:
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            marks[column] |= _is_odd(X[row, column])
    return True


@inline
def _add(sums: Array, place: int, value: float, weight: float) -> None:
    """Sums are taken about the column's first value, so that a large mean cancels nothing."""
    if place >= 0 and value != 0:
        own = sums[np.uint32(place)]
        if own[0] == 0:
            own[1] = value
        gap = value - own[1]
        own[0] += weight
        own[2] += weight * gap
        own[3] += weight * gap * gap


@kernel
def _sum_sparse(
    values: Array, indices: Array, indptr: Array, weights: Array, places: Array, sums: Array
) -> None:
    for row in range(len(weights)):
        for i in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            _add(sums, places[np.uint32(indices[i])], values[i], weights[row])


@kernel
def _sum_dense(X: Array, weights: Array, places: Array, sums: Array) -> None:
    for row in range(len(weights)):
        for column in range(X.shape[1]):
            _add(sums, places[column], X[row, column], weights[row])
