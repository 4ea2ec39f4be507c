"""Pictures to a sample of their square patches, one a row."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.ndimage import minimum_filter

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import BadRowOptions, logger
from sparsedist.ingest.pictures import find_images, read_image, read_outline, without_alpha
from sparsedist.ingest.reader import Reader
from sparsedist.parallel import in_threads
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile
from sparsedist.storage.writing import RowWriter

T = TypeVar("T")

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_VALUES_AT_A_TIME = 2**20


class _Survey(NamedTuple):
    n_positions: int
    is_colour: bool
    no_data: float | None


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
        surveys = list(in_threads(lambda file: self._unless_bad(self._survey, file), files))
        positions = np.array([each.n_positions if each else 0 for each in surveys])
        channels = self.channels or (3 if any(each and each.is_colour for each in surveys) else 1)
        seeds = np.random.SeedSequence(self.random_state).spawn(len(files) + 1)
        shares = _shares(positions, self.n_patches, np.random.default_rng(seeds[-1]))

        def draw(at: int) -> tuple[Array, Array] | None:
            survey, pixels = surveys[at], self._unless_bad(read_image, files[at])
            if survey is None or pixels is None:
                return None
            pixels, random = np.atleast_3d(without_alpha(pixels)), np.random.default_rng(seeds[at])
            picks = random.choice(positions[at], shares[at], replace=False)
            if survey.no_data is not None:
                picks = np.flatnonzero(self._is_whole(pixels, survey.no_data))[picks]
            return pixels, picks

        n_bad = surveys.count(None)
        with RowWriter(f"{url}/X", np.float32, (size**2 * channels,)) as writer:
            for drawn in in_threads(draw, np.flatnonzero(shares).tolist()):
                if drawn is None:
                    n_bad += 1
                    continue
                pixels, picks = drawn
                for part in np.array_split(picks, len(picks) * size**2 // _VALUES_AT_A_TIME + 1):
                    writer.append(self._patches(pixels, part, channels))
            if writer.n_rows == 0:
                raise InputError(
                    f"none of the {len(files)} files is a picture with {size}×{size} pixels of data"
                )
            writer.close()
        summary = {
            "patches": writer.n_rows,
            "files": len(files),
            "skipped_files": n_bad,
            "smaller_than_a_patch": int((positions == 0).sum()) - surveys.count(None),
        }
        return {
            "patch_size": size,
            "channels": channels,
            "remove_mean": self.remove_mean,
            "summary": summary,
        }

    def _survey(self, file: SourceFile) -> _Survey:
        height, width, is_colour, no_data = read_outline(file)
        count = max(height - self.patch_size + 1, 0) * max(width - self.patch_size + 1, 0)
        if count and no_data is not None:
            pixels = np.atleast_3d(without_alpha(read_image(file)))
            count = int(np.count_nonzero(self._is_whole(pixels, no_data)))
        return _Survey(count, is_colour, no_data)

    def _is_whole(self, pixels: Array, no_data: float) -> Array:
        """For each position, whether its patch is clear of pixels that are `no_data` throughout."""
        size, has_data = self.patch_size, (pixels != no_data).any(axis=2)
        whole = minimum_filter(has_data, size, origin=-(size // 2))
        return np.asarray(whole[: len(whole) - size + 1, : whole.shape[1] - size + 1])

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
