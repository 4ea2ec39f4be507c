"""A long 1-D signal as rows of N samples, and the margins that its blocks need."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.dictionary.segments import SegmentCoding
from sparsedist.dictionary.statistics import Statistics, gather
from sparsedist.engine import Accepts, Block, PerBlock, Rows, is_lazy
from sparsedist.engine.blocks import make_block
from sparsedist.engine.inputs import as_array, working_dtype
from sparsedist.errors import InputError


class Margins(NamedTuple):
    before: Array
    after: Array


def as_rows(signal: Any, row_length: int) -> Matrix:
    """A 1-D signal, or one column, cut into rows; its last sample fills out the last row."""
    signal = as_array(signal)
    signal = signal if is_lazy(signal) else np.asanyarray(signal)
    if signal.shape[1:] not in ((), (1,)) or signal.ndim == 0:
        raise InputError(f"the signal must be 1-D or one column, but has shape {signal.shape}")
    if signal.dtype.kind not in "biuf":
        raise InputError(f"the signal must hold real numbers, not {signal.dtype}")
    if len(signal) == 0:
        raise InputError("the signal has no samples")
    signal = signal.reshape(-1)
    if not is_lazy(signal):
        return _cut(signal, row_length, None)
    edges = np.unique(np.cumsum([0, *signal.chunks[0]])[:-1] // row_length * row_length)
    sizes = np.diff([*edges[edges < len(signal)], len(signal)])
    chunks = tuple((-(-sizes // row_length)).tolist()), (row_length,)
    meta = np.empty((0, 0), working_dtype(signal.dtype))
    signal = signal.rechunk((tuple(sizes.tolist()),))
    return signal.map_blocks(_cut, row_length, chunks=chunks, new_axis=1, meta=meta)


def _cut(samples: Array, row_length: int, block_info: Any = None) -> Array:
    samples = np.ma.filled(samples.astype(working_dtype(samples.dtype), copy=False), np.nan)
    if not (finite := np.isfinite(samples)).all():
        at = finite.argmin() + (block_info[0]["array-location"][0][0] if block_info else 0)
        raise InputError(f"the signal contains NaN or infinity at sample {at}")
    if missing := -len(samples) % row_length:
        samples = np.pad(samples, (0, missing), "edge")
    return samples.reshape(-1, row_length)


def exchange_margins(rows: Rows, margin: int) -> PerBlock:
    """Leave beside each block the `margin` rows before and after it."""
    graph = rows.graph()
    ends = [graph.call(_ends, rows.block(graph, i), margin) for i in range(rows.n_blocks)]
    around = zip([None, *ends[:-1]], [*ends[1:], None], strict=True)
    margins = [graph.call(_margins, *pair, rows.n_features, rows.dtype) for pair in around]
    return PerBlock(graph.run(keep=margins)[1])


def _ends(block: Block, margin: int) -> tuple[Array, Array]:
    return block.X[:margin].copy(), block.X[-margin:].copy()


def _margins(before: Any, after: Any, row_length: int, dtype: Any) -> Margins:
    nothing = np.empty((0, row_length), dtype)
    return Margins(before[1] if before else nothing, after[0] if after else nothing)


def block_statistics(
    block: Block, model: tuple[SegmentCoding, Array], margins: Margins
) -> Statistics:
    coding, atoms = model
    X, first = np.concatenate([margins.before, block.X, margins.after]), len(margins.before)
    return gather(X, coding.encode(X, atoms), atoms, slice(first, first + len(block.X)))


def encode_signal(X: Matrix, coding: SegmentCoding, atoms: Array, block_rows: int) -> Matrix:
    """The lazy codes of the rows X, in blocks of `block_rows`, a multiple of the margin."""
    X = X if is_lazy(X) else da.from_array(X, chunks=(block_rows, -1), name=False)
    # The last block takes in a remainder too short to serve as a margin.
    bounds = [*range(0, max(1, len(X) - coding.margin + 1), block_rows), len(X)]
    X = X.rechunk((tuple(stop - start for start, stop in pairwise(bounds)), -1))
    wide = da.overlap.overlap(X, {0: coding.margin, 1: 0}, "none") if bounds[2:] else X
    return wide.map_blocks(
        partial(_encode_stretch, coding=coding, atoms=atoms, bounds=bounds),
        chunks=(X.chunks[0], (len(atoms),)),
        meta=scipy.sparse.csr_array((0, len(atoms)), dtype=X.dtype),
    )


def _encode_stretch(
    X: Array, coding: SegmentCoding, atoms: Array, bounds: list[int], block_id: Any = None
) -> Matrix:
    start, stop = bounds[block_id[0] :][:2]
    first = coding.margin if start else 0
    X = make_block(X, None, None, start - first, Accepts()).X
    codes: Csr = coding.encode(X, atoms)
    return codes.rows(first, first + stop - start).to_scipy()
