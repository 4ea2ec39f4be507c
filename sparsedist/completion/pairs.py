"""Predictions for pairs of a fitted row and a fitted column."""

from typing import NamedTuple

import dask
import dask.array as da
import numpy as np

from sparsedist.arrays import Array, Matrix, read_only
from sparsedist.completion.scaling import RowEffects, Scaling
from sparsedist.engine import is_lazy
from sparsedist.errors import InputError
from sparsedist.kernels.jit import kernel


class PairScorer(NamedTuple):
    left: Array  # (m, r)
    effects: RowEffects
    right: Array  # (n, r), with Z = left @ right.T
    scaling: Scaling
    limits: tuple[Array, Array] | None


def predict_pairs(rows: Matrix, columns: Matrix, scorer: PairScorer) -> Matrix:
    """One prediction for each pair, lazily if either side is a Dask array."""
    rows, columns = (each if is_lazy(each) else np.asarray(each) for each in (rows, columns))
    for name, each in (("rows", rows), ("columns", columns)):
        if each.ndim != 1 or (each.dtype.kind not in "iu" and each.size):
            raise InputError(f"{name} must be 1-D integers, not {each.ndim}-D {each.dtype}")
    if rows.shape[0] != columns.shape[0] and not np.isnan(rows.shape[0] + columns.shape[0]):
        raise InputError(f"there are {rows.shape[0]} rows but {columns.shape[0]} columns to pair")
    if not (is_lazy(rows) or is_lazy(columns)):
        return _predict(rows, columns, scorer)
    shared = dask.delayed(scorer, traverse=False)
    arguments = da.asarray(rows), "i", da.asarray(columns), "i", shared, None
    return da.blockwise(_predict, "i", *arguments, meta=np.empty(0, scorer.left.dtype))


def _predict(rows: Array, columns: Array, scorer: PairScorer) -> Array:
    left, effects, right, scaling, limits = scorer
    rows, columns = _positions(rows, "row", len(left)), _positions(columns, "column", len(right))
    z = np.zeros(len(rows))
    _products(*read_only((rows, columns, left, np.ascontiguousarray(right))), z)
    row_part = np.where(rows >= 0, effects.bias[rows] + effects.scale[rows] * z, 0)
    # −1 picks the last of each: what is typical of a column.
    offset = np.append(scaling.column_offset, scaling.mean)
    scale = np.append(scaling.column_scale, np.median(scaling.column_scale))
    predictions: Array = offset[columns] + scale[columns] * row_part
    if limits is not None:
        lowest, highest = (
            np.append(limits[0], limits[0].min()),
            np.append(limits[1], limits[1].max()),
        )
        predictions = np.clip(predictions, lowest[columns], highest[columns])
    return predictions.astype(left.dtype)


def _positions(values: Array, name: str, size: int) -> Array:
    if len(outside := values[(values < -1) | (values >= size)]):
        raise InputError(f"{name} {outside[0]} is outside the {size} {name}s that were fitted")
    return np.ascontiguousarray(values, np.int64)


@kernel
def _products(rows: Array, columns: Array, left: Array, right: Array, out: Array) -> None:
    for k in range(len(out)):
        if rows[k] >= 0 and columns[k] >= 0:
            a, b, product = left[rows[k]], right[columns[k]], 0.0
            for at in range(len(a)):
                product += a[at] * b[at]
            out[k] = product
