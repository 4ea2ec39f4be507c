"""An image as tiles, and a random sample of the patches in them."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from sparsedist.arrays import Array, Matrix
from sparsedist.dictionary.gaps import corners_of, filled, find_gaps, refuse_markers
from sparsedist.dictionary.patches import cut_patches
from sparsedist.engine import is_lazy
from sparsedist.errors import InputError

_TILE_SIDE = 256
_MOST_TILES = 4096
_SAMPLE_ENTRIES = 2**23


class Channels(NamedTuple):
    """Which channels hold noise of their own: a constant one has none, and a copy has another's."""

    varies: Array  # (C,)
    equal: Array  # (C, C)

    @classmethod
    def of(cls, tile: Array) -> "Channels":
        planes = np.moveaxis(tile, 2, 0).copy()
        equal = [[np.array_equal(one, other) for other in planes] for one in planes]
        return cls(planes.min(axis=(1, 2)) < planes.max(axis=(1, 2)), np.array(equal))

    @classmethod
    def independent(cls, count: int) -> "Channels":
        return cls(np.ones(count, bool), np.eye(count, dtype=bool))

    @classmethod
    def joined(cls, parts: Iterable["Channels"]) -> "Channels":
        varies, equal = zip(*parts, strict=True)
        return cls(np.any(varies, axis=0), np.all(equal, axis=0))

    @property
    def own(self) -> Array:
        """The channels that vary, without those that repeat an earlier one."""
        return np.unique(self.equal.argmax(axis=1)[self.varies])

    def restore(self, tile: Array, own_planes: Array) -> Array:
        """A copy of `tile` with new values for its `own` channels, and for their copies."""
        restored = tile.copy()
        restored[:, :, self.varies] = own_planes[
            :, :, self.equal[self.varies][:, self.own].argmax(1)
        ]
        return restored


class Sample(NamedTuple):
    patches: Array  # float32, without their means
    unit: float  # in which they are given
    is_clipped: Array  # whether each holds the least or the greatest value of its tile
    channels: Channels  # judged by every pixel


def tiled(image: Matrix, side: int, no_data: float | None) -> Matrix:
    """Checked tiles that depend on the image's shape alone, so its chunks change nothing."""
    size = max(_TILE_SIDE, 2 * side, math.isqrt(math.prod(image.shape[:2]) // _MOST_TILES))
    edges = (np.linspace(0, n, -(-n // size) + 1).astype(int) for n in image.shape[:2])
    chunks = (*(tuple(np.diff(each).tolist()) for each in edges), -1)
    tiles = image.rechunk(chunks) if is_lazy(image) else da.from_array(image, chunks, name=False)
    return tiles.map_blocks(_checked, no_data, meta=np.empty((0, 0, 0), image.dtype))


def _checked(tile: Array, no_data: float | None, block_info: Any = None) -> Array:
    corner = [start for start, _ in block_info[0]["array-location"]]
    if (bad := np.ma.filled(np.isinf(tile), True)).any():
        row, column, _ = np.argwhere(bad)[0] + corner
        raise InputError(
            f"the image is infinite or masked at row {row}, column {column}: "
            "mark gaps with NaN or no_data"
        )
    tile = np.asarray(tile)
    gaps = find_gaps(tile, no_data)
    refuse_markers(filled(tile, gaps), gaps, *corner[:2])
    return tile


def find_channels(tiles: Matrix, no_data: float | None, compute: Callable[..., Any]) -> Channels:
    """As every pixel shows them. If the middle tile tells them all apart, no other is read."""
    parts, judge = tiles.to_delayed(), dask.delayed(partial(_channels_of, no_data=no_data))
    channels: Channels = compute(judge(parts[tuple(n // 2 for n in parts.shape)]))[0]
    if len(channels.own) < tiles.shape[2] and parts.size > 1:
        return Channels.joined(compute(*map(judge, parts.flat)))
    return channels


def _channels_of(tile: Array, no_data: float | None) -> Channels:
    return Channels.of(filled(tile, find_gaps(tile, no_data)))


def sample_patches(
    tiles: Matrix, no_data: float | None, side: int, seed: int, compute: Callable[..., Any]
) -> Sample:
    """Patches of the channels that hold noise of their own."""
    count = -(-_SAMPLE_ENTRIES // (side * side * tiles.shape[2] * tiles.npartitions))
    draw = dask.delayed(_sample_tile)
    parts = compute(
        *(
            draw(tile, no_data, side, count, (seed, i))
            for i, tile in enumerate(tiles.to_delayed().flat)
        )
    )
    unit = max(part.unit for part in parts) or 1.0
    patches = np.concatenate([part.patches * np.float32(part.unit / unit) for part in parts])
    channels = Channels.joined(part.channels for part in parts)
    patches = patches.reshape(-1, side**2, tiles.shape[2]).take(channels.own, axis=2)
    is_clipped = np.concatenate([part.is_clipped for part in parts])
    return Sample(
        patches.reshape(len(patches), side**2 * len(channels.own)), unit, is_clipped, channels
    )


def _sample_tile(
    tile: Array, no_data: float | None, side: int, count: int, seed: tuple[int, int]
) -> Sample:
    gaps = find_gaps(tile, no_data)
    corners, values = corners_of(gaps, side), filled(tile, gaps).astype(np.float64, order="C")
    corners = corners[np.sort(np.random.default_rng(seed).permutation(len(corners))[:count])]
    unit, channels = float(np.ptp(values)), Channels.of(values)
    live = values.compress(channels.varies, axis=2) if channels.varies.any() else values
    is_extreme = (live == live.min()) | (live == live.max())
    patches, _ = cut_patches(values / (unit or np.inf), side, corners)
    _, extreme_shares = cut_patches(is_extreme.astype(np.float64), side, corners)
    return Sample(patches, unit, np.asarray(extreme_shares.any(axis=1)), channels)
