"""An image as tiles, and a random sample of the patches in them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from sparsedist.arrays import Array, Matrix
from sparsedist.dictionary.patches import cut_patches
from sparsedist.engine import is_lazy
from sparsedist.errors import InputError

_TILE_SIDE = 256
_MOST_TILES = 4096
_SAMPLE_ENTRIES = 2**23


class Sample(NamedTuple):
    patches: Array  # float32, without their means
    unit: float  # in which they are given
    is_clipped: Array  # whether each holds the least or the greatest value of its tile


def tiled(image: Matrix, side: int) -> Matrix:
    """Checked tiles that depend on the image's shape alone, so its chunks change nothing."""
    size = max(_TILE_SIDE, 2 * side, math.isqrt(math.prod(image.shape[:2]) // _MOST_TILES))
    edges = (np.linspace(0, n, -(-n // size) + 1).astype(int) for n in image.shape[:2])
    chunks = (*(tuple(np.diff(each).tolist()) for each in edges), -1)
    tiles = image.rechunk(chunks) if is_lazy(image) else da.from_array(image, chunks, name=False)
    return tiles.map_blocks(_checked, meta=np.empty((0, 0, 0), image.dtype))


def _checked(tile: Array, block_info: Any = None) -> Array:
    if (bad := np.ma.filled(~np.isfinite(tile), True)).any():
        corner = [start for start, _ in block_info[0]["array-location"]]
        row, column, _ = np.argwhere(bad)[0] + corner
        raise InputError(f"the image has NaN, infinity or a gap at row {row}, column {column}")
    return np.asarray(tile)


def sample_patches(tiles: Matrix, side: int, seed: int, compute: Callable[..., Any]) -> Sample:
    count = -(-_SAMPLE_ENTRIES // (side * side * tiles.shape[2] * tiles.npartitions))
    draw = dask.delayed(_sample_tile)
    parts = compute(
        *(draw(tile, side, count, (seed, i)) for i, tile in enumerate(tiles.to_delayed().flat))
    )
    unit = max(part.unit for part in parts) or 1.0
    patches = np.concatenate([part.patches * np.float32(part.unit / unit) for part in parts])
    return Sample(patches, unit, np.concatenate([part.is_clipped for part in parts]))


def _sample_tile(tile: Array, side: int, count: int, seed: tuple[int, int]) -> Sample:
    corners, values = corners_of(tile, side), tile.astype(np.float64, order="C")
    corners = corners[np.sort(np.random.default_rng(seed).permutation(len(corners))[:count])]
    unit, is_extreme = float(np.ptp(values)), (values == values.min()) | (values == values.max())
    patches, _ = cut_patches(values / (unit or 1), side, corners)
    _, extreme_shares = cut_patches(is_extreme.astype(np.float64), side, corners)
    return Sample(patches, unit, np.asarray(extreme_shares.any(axis=1)))


def corners_of(tile: Array, side: int) -> Array:
    """(n, 2): the first row and column of every patch, in reading order."""
    grid = np.indices((tile.shape[0] - side + 1, tile.shape[1] - side + 1))
    return grid.reshape(2, -1).T.copy()
