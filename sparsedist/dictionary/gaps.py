"""Pixels without a measurement: NaN, or a value that the user or the file declares."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from sparsedist.arrays import Array
from sparsedist.errors import InputError

# A patch with more of its pixels missing is left out.
_MOST_MISSING = 0.25
_USUAL_MARKERS = -999, -9999, -99999, -32767, -32768
# Beside a value this many times their size, the others lose every digit of a float32 patch.
_MARKER_RATIO = 1e7
# A value this large is a marker even on a flat background.
_SURE_MARKER = 1e18


def find_gaps(tile: Array, no_data: float | None) -> Array:
    """(H, W). One channel makes a gap; in unsigned pictures, where 0 is a colour too, only all."""
    marked = np.isnan(tile)
    if no_data is not None:
        with np.errstate(over="ignore"):
            marked |= tile == no_data
    return np.asarray(marked.all(axis=2) if tile.dtype.kind == "u" else marked.any(axis=2))


def filled(tile: Array, gaps: Array) -> Array:
    """The tile with the nearest measured pixel in each gap."""
    if gaps.all():
        return np.zeros_like(tile)
    if not gaps.any():
        return tile
    rows, columns = distance_transform_edt(gaps, return_distances=False, return_indices=True)
    return np.asarray(tile[rows, columns])


def corners_of(gaps: Array, side: int) -> Array:
    """(n, 2): the first row and column of every patch with few gaps, in reading order."""
    usable = np.ones(np.subtract(gaps.shape, side - 1), bool)
    if gaps.any():
        sums = np.pad(gaps, (1, 0)).cumsum(axis=0).cumsum(axis=1)
        bands = sums[side:] - sums[:-side]
        usable = bands[:, side:] - bands[:, :-side] <= _MOST_MISSING * side**2
    return np.column_stack(np.nonzero(usable))


def refuse_markers(tile: Array, gaps: Array, top: int, left: int) -> None:
    """An undeclared marker is a least or greatest value that lies far from all the others."""
    low, high = tile.min(), tile.max()
    peak = max(-float(low), float(high))
    bound = np.float64(peak / _MARKER_RATIO)
    is_apart = (tile > bound) | (tile < -bound)
    if float(low) in _USUAL_MARKERS:
        is_apart = tile < (float(low) + float(high)) / 2
    if (is_apart & (tile != low) & (tile != high)).any():
        return
    others = tile[~is_apart]
    if 0 < others.size < tile.size and (others.min() < others.max() or peak > _SURE_MARKER):
        row, column, channel = np.argwhere(is_apart & ~gaps[:, :, None])[0]
        value = tile[row, column, channel]
        raise InputError(
            f"the image has {value:g} at row {top + row}, column {left + column}, which looks "
            f"like a no-data marker: if it is one, set no_data={value}"
        )
