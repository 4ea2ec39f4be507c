"""Take biases and scales out of the entries, and put them back into predictions.

    x[i, j] = column_offset[j] + column_scale[j] · (row_bias[i] + row_scale[i] · unit · z[i, j])

A row's bias and scale follow from its own entries, so new rows are treated just as old ones were.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.kernels.jit import kernel

# A row's scale is drawn towards 1 as if by so many entries of ordinary size.
_ROW_SCALE_PRIOR = 8.0


class Scaling(NamedTuple):
    mean: float
    column_offset: Array  # the mean plus the column's bias
    column_scale: Array  # zero for a constant column
    unit: float  # keeps z near 1, so that float32 suits data of any size
    row_ridge: float = np.inf  # a row's bias is its sum over (its count + this)
    scale_rows: bool = False

    @property
    def scales_columns(self) -> bool:
        return bool(np.any((self.column_scale != 1) & (self.column_scale != 0)))

    def at(self, columns: Array) -> "Scaling":
        """The scaling of a matrix that has only `columns`."""
        offset, scale = self.column_offset[columns], self.column_scale[columns]
        return self._replace(column_offset=offset, column_scale=scale)


class RowEffects(NamedTuple):
    bias: Array
    scale: Array


def row_effects(X: Csr, scaling: Scaling) -> tuple[Csr, RowEffects]:
    """z, in float32, and the bias and scale of each row."""
    z = np.empty(len(X.data), np.float32)
    effects = RowEffects(np.zeros(X.shape[0]), np.ones(X.shape[0]))
    inputs = read_only((*X[:3], scaling.column_offset, _inverse_scale(scaling)))
    prior = _ROW_SCALE_PRIOR if scaling.scale_rows else np.inf
    _standardise(*inputs, float(scaling.row_ridge), prior, z, *effects)
    return X._replace(data=z), effects._replace(bias=effects.bias * scaling.unit)


def standardised(x: Array, rows: Array, columns: Array, on: Scaling, effects: RowEffects) -> Array:
    """z for entries that had no say in their rows' `effects`."""
    shifted = (x - on.column_offset[columns]) * _inverse_scale(on)[columns]
    z: Array = (shifted - effects.bias[rows] / on.unit) / effects.scale[rows]
    return z.astype(np.float32)


def _inverse_scale(scaling: Scaling) -> Array:
    scale = scaling.column_scale * scaling.unit
    inverse: Array = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
    return inverse


@kernel
def _standardise(
    data: Array,
    indices: Array,
    indptr: Array,
    offset: Array,
    inverse_scale: Array,
    ridge: float,
    prior: float,
    z: Array,
    row_bias: Array,
    row_scale: Array,
) -> None:
    for i in range(len(indptr) - 1):
        first, last = indptr[i], indptr[i + 1]
        x, columns, row = data[first:last], indices[first:last], z[first:last]
        total = 0.0
        for k in range(len(row)):
            j = np.uint32(columns[k])
            row[k] = (x[k] - offset[j]) * inverse_scale[j]
            total += row[k]
        if len(row) and ridge < np.inf:
            row_bias[i] = bias = total / (len(row) + ridge)
            for k in range(len(row)):
                row[k] -= bias
        if prior < np.inf:
            squares = 0.0
            for k in range(len(row)):
                squares += row[k] * row[k]
            row_scale[i] = scale = np.sqrt((squares + prior) / (len(row) + prior))
            for k in range(len(row)):
                row[k] /= scale
