"""Pictures to a sample of their square patches, one a row."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeInt, PositiveInt

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import BadRowOptions, logger
from sparsedist.ingest.parallel import in_threads
from sparsedist.ingest.pictures import find_images, read_image, read_outline, without_alpha
from sparsedist.ingest.reader import Reader
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import RowWriter

T = TypeVar("T")

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_VALUES_AT_A_TIME = 2**20


class ImagesReader(Reader, BadRowOptions):
    """Every position in every picture is as likely to be drawn, and none is drawn twice.

    A row is a (patch_size, patch_size, channels) patch, flattened, with values from 0 to 1.
    """

    patch_size: Annotated[int, Field(ge=1, le=256)] = 8
    n_patches: PositiveInt = 200_000  # in all; fewer if the pictures have fewer
    channels: Literal[1, 3] | None = None  # by default 3 if any picture is in colour
    remove_mean: bool = False  # of each patch, channel by channel
    random_state: NonNegativeInt = 0

    def files(self) -> list[SourceFile]:
        return find_images(self.source)

    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        size = self.patch_size
        outlines = list(in_threads(lambda file: self._unless_bad(read_outline, file), files))
        heights, widths, in_colour = np.array([each or (0, 0, 0) for each in outlines]).T
        positions = np.maximum(heights - size + 1, 0) * np.maximum(widths - size + 1, 0)
        channels = self.channels or (3 if in_colour.any() else 1)
        seeds = np.random.SeedSequence(self.random_state).spawn(len(files) + 1)
        shares = _shares(positions, self.n_patches, np.random.default_rng(seeds[-1]))
        drawn = np.flatnonzero(shares)
        writer, n_bad = (
            RowWriter(f"{url}/X", np.float32, (size**2 * channels,)),
            outlines.count(None),
        )
        pictures = in_threads(lambda at: self._unless_bad(read_image, files[at]), drawn)
        for at, pixels in zip(drawn, pictures, strict=True):
            if pixels is None:
                n_bad += 1
                continue
            picks = np.random.default_rng(seeds[at]).choice(
                positions[at], shares[at], replace=False
            )
            for part in np.array_split(picks, len(picks) * size**2 // _VALUES_AT_A_TIME + 1):
                writer.append(self._patches(np.atleast_3d(without_alpha(pixels)), part, channels))
        if writer.n_rows == 0:
            raise InputError(
                f"none of the {len(files)} files is a picture of {size}×{size} or more"
            )
        writer.close()
        summary = {
            "patches": writer.n_rows,
            "files": len(files),
            "skipped_files": n_bad,
            "smaller_than_a_patch": int((positions == 0).sum()) - outlines.count(None),
        }
        return {
            "patch_size": size,
            "channels": channels,
            "remove_mean": self.remove_mean,
            "summary": summary,
        }

    def _unless_bad(self, read: Callable[[SourceFile], T], file: SourceFile) -> T | None:
        try:
            return read(file)
        except InputError as error:
            if self.on_bad_rows == "error":
                raise InputError(f"{error}. To leave it out, set `on_bad_rows: skip`") from None
            logger.warning("skipped a file: %s", error)
            return None

    def _patches(self, pixels: Array, picks: Array, channels: int) -> Array:
        size = self.patch_size
        windows = sliding_window_view(pixels, (size, size, pixels.shape[2]))[:, :, 0]
        patches = windows[np.divmod(picks, windows.shape[1])].astype(np.float32)
        patches /= np.iinfo(pixels.dtype).max
        if patches.shape[3] != channels:
            patches = (patches @ _LUMA)[..., None] if channels == 1 else patches.repeat(3, axis=3)
        if self.remove_mean:
            patches -= patches.mean(axis=(1, 2), keepdims=True)
        return np.asarray(patches).reshape(len(picks), -1)


def _shares(positions: Array, n_patches: int, random: np.random.Generator) -> Array:
    """How many patches each picture gives: its proportion, rounded up or down at random."""
    if positions.sum() <= n_patches:
        return positions
    ends = np.floor(np.cumsum(positions) / positions.sum() * n_patches + random.random())
    return np.asarray(np.minimum(np.diff(ends, prepend=0), positions), np.int64)
