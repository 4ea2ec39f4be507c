"""Put the columns on one scale, without making sparse rows dense.

A column is divided by the root mean square of its non-zeros. One that is hardly ever zero is
standardised instead, as it would otherwise be hard to tell from the intercept. Indicators and small
counts need neither. So a column that holds only small multiples of the data's commonest value, its
*unit*, is divided by that and never measured: one-hot and hashed data pay for no extra pass.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.engine import Block, Rows
from sparsedist.kernels.jit import inline, kernel
from sparsedist.linear.staging import Transform

_LEAST_CENTRED_DENSITY = 0.9
_LARGEST_COUNT = 4


class Moments(NamedTuple):
    """Weighted statistics of the non-zeros in each of some columns."""

    mass: Array
    mean: Array
    deviation: Array  # Σ(x − mean)²


class Scaling(NamedTuple):
    """All that has been measured so far, over every call that the model has learnt from."""

    unit: float
    columns: Array  # ascending; the fields below have an entry for each
    mass: Array  # the weight of the entries behind `square`
    square: Array  # the mean of (x − centre)², over the non-zeros or, if centred, all rows
    centre: Array  # fixed by the first call; 0 for a column that is not centred
    scale: Array  # what the column is divided by

    @classmethod
    def uniform(cls, unit: float) -> "Scaling":
        return cls(unit, np.empty(0, np.int32), *np.empty((4, 0)))

    def transform(self, rows: Rows) -> Transform:
        order = np.argsort(self.centre == 0, kind="stable")
        centred = order[: np.count_nonzero(self.centre)]
        factors = 1 / np.append(self.scale[order], self.unit)
        shifts = -self.centre[centred] / self.scale[centred]
        by_column = np.zeros((2, 0 if rows.sparse else rows.n_features))
        if not rows.sparse:
            by_column[0] = 1 / self.unit
            by_column[:, self.columns] = 1 / self.scale, -self.centre / self.scale
        kinds = _places(self.columns[order])
        return Transform(kinds, factors, self.columns[centred], shifts, by_column)


def common_unit(rows: Rows) -> float:
    """The commonest magnitude among the first non-zeros."""
    return rows.collect(_commonest, only=[0])[0]


def measure(rows: Rows, columns: Array, old: Scaling, *, may_centre: bool) -> tuple[Scaling, Array]:
    """Add what `rows` hold in `columns`, and in those measured before, to `old`.

    Also returns by how much each measured column has thereby been multiplied.
    """
    columns = np.union1d(columns, old.columns).astype(np.int32)
    if not len(columns):
        return old, np.empty(0)
    places, total = _places(columns), rows.total_weight
    mass, mean, deviation = rows.sum(_block_moments, (places, len(columns)), combine=_combine)
    old_mass, old_square, centre, old_scale = fields = np.zeros((4, len(columns)))
    fields[:, places[old.columns]] = old[2:]
    if may_centre:
        dense = (mass >= _LEAST_CENTRED_DENSITY * total) & (deviation > 0)
        centre = np.where(dense, mean * mass / total, 0)
    zeros = np.where(centre != 0, np.maximum(total - mass, 0), 0)
    squares = old_mass * old_square + deviation + mass * (mean - centre) ** 2 + zeros * centre**2
    mass = old_mass + mass + zeros
    square = squares / np.where(mass > 0, mass, 1)
    scale = np.sqrt(np.where(square > 0, square, old.unit**2))
    # A new scale disturbs what the column has learnt, so the old one stays until it is far off.
    keep = (old_mass > 0) & (scale < 2 * old_scale) & (old_scale < 2 * scale)
    scale = np.where(keep, old_scale, scale)
    ratios = np.where(old_mass > 0, old_scale, old.unit) / scale
    return Scaling(old.unit, columns, mass, square, centre, scale), ratios


def columns_to_measure(block: Block, unit: float) -> Array:
    """The columns in which the block holds anything but small multiples of `unit`."""
    marks, inverse = np.zeros(block.X.shape[1], np.bool_), block.X.dtype.type(1 / unit)
    if not isinstance(block.X, Csr):
        _mark_dense(block.X, inverse, marks)
    elif not _mark_sparse(block.X.data, block.X.indices, inverse, marks):
        return np.empty(0, np.int32)
    return np.flatnonzero(marks).astype(np.int32)


def _commonest(block: Block, _: None) -> float:
    values = block.X.data if isinstance(block.X, Csr) else block.X.reshape(-1)
    values = values[: 2**16]
    magnitudes, counts = np.unique(np.abs(values[values != 0][:4096]), return_counts=True)
    # Its inverse must not overflow.
    usable = len(counts) and magnitudes[counts.argmax()] > np.finfo(values.dtype).tiny
    return float(magnitudes[counts.argmax()]) if usable else 1.0


def _places(columns: Array) -> Array:
    """Each column's place in `columns`, or else their number. It ends just past the last one."""
    places = np.full(columns.max(initial=-1) + 2, len(columns), np.uint32)
    places[columns] = np.arange(len(columns))
    return places


def _block_moments(block: Block, model: tuple[Array, int]) -> Moments:
    places, n_columns = model
    weights = np.require(block.weights, requirements="W")  # so each kernel compiles once
    if isinstance(block.X, Csr):
        sums = np.zeros((n_columns, 4))
        _sum_sparse(block.X.data, block.X.indices, block.X.indptr, weights, places, sums)
    else:
        sums = np.zeros((4, block.X.shape[1]))
        _sum_dense(block.X, weights, *sums)
        sums = sums.T[np.flatnonzero(places < n_columns)]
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
def _is_odd(multiple: float) -> bool:
    """Whether a value is no small whole number. float32 constants keep float32 loops narrow."""
    nearest = min(np.rint(abs(multiple)), np.float32(_LARGEST_COUNT))
    return bool(abs(abs(multiple) - nearest) > np.float32(1e-5) * nearest)


@kernel
def _mark_sparse(values: Array, indices: Array, inverse: float, marks: Array) -> bool:
    found = False
    for start in range(0, len(values), 1024):
        # Testing a stretch as a whole vectorises, and most stretches need no more.
        stretch, columns, odd = values[start : start + 1024], indices[start : start + 1024], False
        for i in range(len(stretch)):
            odd |= _is_odd(stretch[i] * inverse)
        if odd:
            found = True
            for i in range(len(stretch)):
                if _is_odd(stretch[i] * inverse):
                    marks[np.uint32(columns[i])] = True
    return found


@kernel
def _mark_dense(X: Array, inverse: float, marks: Array) -> None:
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            marks[column] |= _is_odd(X[row, column] * inverse)


@kernel
def _sum_sparse(
    values: Array, indices: Array, indptr: Array, weights: Array, places: Array, sums: Array
) -> None:
    for row in range(len(weights)):
        for i in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            column = np.uint32(indices[i])
            if column < len(places) and places[column] < len(sums):
                own = sums[places[column]]
                own[0], own[1], own[2], own[3] = _added(
                    own[0], own[1], own[2], own[3], values[i], weights[row]
                )


@kernel
def _sum_dense(
    X: Array, weights: Array, mass: Array, anchor: Array, first: Array, second: Array
) -> None:
    for row in range(len(weights)):
        weight = weights[row]
        for j in range(X.shape[1]):
            mass[j], anchor[j], first[j], second[j] = _added(
                mass[j], anchor[j], first[j], second[j], X[row, j], weight
            )


@inline
def _added(
    mass: float, anchor: float, first: float, second: float, value: float, weight: float
) -> tuple[float, float, float, float]:
    """Sums are taken about the column's first non-zero, so that a large mean cancels nothing."""
    weight, anchor = weight * (value != 0), anchor if mass else value * 1.0
    gap = value - anchor
    return mass + weight, anchor, first + weight * gap, second + weight * gap * gap
