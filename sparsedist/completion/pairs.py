"""Predictions for pairs of a row and a column whose factors are known."""

from typing import NamedTuple

import dask
import dask.array as da
import numpy as np

from sparsedist.arrays import Array, Matrix, read_only
from sparsedist.completion.scaling import RowEffects, Scaling
from sparsedist.engine import Graph, Workers, is_lazy
from sparsedist.errors import InputError
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.simd import prefetch

# The columns of a `column_table`.
OFFSET, SCALE, LOWEST, HIGHEST = range(4)
_PAIRS_A_TASK = 250_000
_AHEAD = 12


class PairScorer(NamedTuple):
    left: Array  # (m, r)
    effects: RowEffects
    right: Array  # (n, r) in the same precision, with Z = left @ right.T
    table: Array


def column_table(scaling: Scaling, limits: tuple[Array, Array] | None) -> Array:
    """A row for each column, and a last one, which −1 picks, for what is typical of a column."""
    table = np.empty((len(scaling.column_scale) + 1, 4))
    table[:, OFFSET] = np.append(scaling.column_offset, scaling.mean)
    table[:, SCALE] = np.append(scaling.column_scale, np.median(scaling.column_scale))
    table[:, LOWEST] = np.append(limits[0], limits[0].min()) if limits else -np.inf
    table[:, HIGHEST] = np.append(limits[1], limits[1].max()) if limits else np.inf
    return table


def predict_pairs(rows: Matrix, columns: Matrix, scorer: PairScorer) -> Matrix:
    """One prediction for each of a user's pairs, lazily if either side is a Dask array."""
    rows, columns = (each if is_lazy(each) else np.asarray(each) for each in (rows, columns))
    for name, each in (("rows", rows), ("columns", columns)):
        if each.ndim != 1 or (each.dtype.kind not in "iu" and each.size):
            raise InputError(f"{name} must be 1-D integers, not {each.ndim}-D {each.dtype}")
    if rows.shape[0] != columns.shape[0] and not np.isnan(rows.shape[0] + columns.shape[0]):
        raise InputError(f"there are {rows.shape[0]} rows but {columns.shape[0]} columns to pair")
    if is_lazy(rows) or is_lazy(columns):
        shared = dask.delayed(scorer, traverse=False)
        arguments = da.asarray(rows), "i", da.asarray(columns), "i", shared, None
        return da.blockwise(_checked, "i", *arguments, meta=np.empty(0, scorer.left.dtype))
    graph = Graph(Workers(local=True))
    spans = (slice(at, at + _PAIRS_A_TASK) for at in range(0, len(rows) or 1, _PAIRS_A_TASK))
    parts = [graph.call(_checked, rows[span], columns[span], scorer) for span in spans]
    return np.concatenate(graph.run(parts)[0])


def predictions(rows: Array, columns: Array, scorer: PairScorer, *, clip: bool = True) -> Array:
    """In float64, for positions that are within bounds or −1."""
    (left, effects, right, table), out = scorer, np.empty(len(rows))
    i, j = (np.ascontiguousarray(each, np.int64) for each in (rows, columns))
    _predict(*read_only((i, j, np.ascontiguousarray(left), *effects, right, table)), clip, out)
    return out


def _checked(rows: Array, columns: Array, scorer: PairScorer) -> Array:
    sides = ("row", rows, len(scorer.left)), ("column", columns, len(scorer.right))
    for name, values, size in sides:
        if len(outside := values[(values < -1) | (values >= size)]):
            raise InputError(f"{name} {outside[0]} is outside the {size} {name}s that were fitted")
    return predictions(rows, columns, scorer).astype(scorer.left.dtype)


@kernel
def _predict(
    rows: Array,
    columns: Array,
    left: Array,
    row_bias: Array,
    row_scale: Array,
    right: Array,
    table: Array,
    clip: bool,
    out: Array,
) -> None:
    for k in range(len(out)):
        coming = min(k + _AHEAD, len(out) - 1)
        for at in range(0, left.shape[1], 64 // left.itemsize):
            prefetch(left, (rows[coming], at))
            prefetch(right, (columns[coming], at))
        i, j, z = rows[k], columns[k], left.dtype.type(0)
        if i >= 0 and j >= 0:
            for at in range(left.shape[1]):
                z += left[np.uint64(i), at] * right[np.uint64(j), at]
        x = table[j, OFFSET] + table[j, SCALE] * (row_bias[i] + row_scale[i] * z if i >= 0 else 0)
        out[k] = min(max(x, table[j, LOWEST]), table[j, HIGHEST]) if clip else x
