"""Find, read and write picture files without losing bits."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.picture_encoding import NO_DATA, Notes, encode
from sparsedist.ingest.streams import open_stored, shown
from sparsedist.storage import places
from sparsedist.storage.files import NoFilesError, SourceFile, find_files

# Pillow refuses larger ones. Zarr is the format for those.
MAX_PIXELS = 178_956_970
_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".bmp": "BMP",
    ".webp": "WEBP",
}
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16L", "I;16B", "F")
# By EXIF orientation: whether to swap the axes, and then the steps down and across.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Outline(NamedTuple):
    """What is known of a picture without decoding it. The sides may yet be swapped."""

    height: int
    width: int
    is_colour: bool
    no_data: float | None


def find_images(source: str | list[str]) -> list[SourceFile]:
    """The pictures at `source`. Notes and label files that lie among them are passed over."""
    files = find_files(source)
    found = [file for file in files if _suffix(file.url) in _FORMATS]
    if not found and len(files) > 1:
        kinds = ", ".join(_FORMATS)
        raise NoFilesError(f"none of the {len(files)} files, such as {shown(files[0])}, is {kinds}")
    return found or files


def read_image(file: SourceFile) -> Array:
    """The picture, upright, as uint8 or uint16 of shape (H, W) or (H, W, C).

    C is 3 for colour. Alpha comes last, making C 2 or 4, unless the picture is opaque throughout.
    """
    with _opened(file) as (image, stream):
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a photo and its preview
            raise ValueError(f"it has {image.n_frames} pages: save each as a file of its own")
        if image.format == "TIFF" and np.max(image.tag_v2.get(ExifTags.Base.BitsPerSample, 1)) > 8:
            pixels = _deep_tiff(stream)
        elif image.format == "PNG" and ";16" in str(image.tile[0][3]):
            stream.seek(0)
            pixels = imagecodecs.png_decode(stream.read())  # Pillow keeps 8 bits of 16-bit colour
        else:
            mode = ("L" if _is_grey(image) else "RGB") + "A" * image.has_transparency_data
            pixels = np.asarray(image if image.mode == mode else image.convert(mode))
        # Asked last: Pillow turns a TIFF as it loads it, and then drops the tag.
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    swap, down, across = _UPRIGHT.get(orientation, (False, 1, 1))
    pixels = (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
    if _has_alpha(pixels) and pixels[..., -1].min() == np.iinfo(pixels.dtype).max:
        pixels = without_alpha(pixels)
    return np.array(pixels, order="C")


def read_outline(file: SourceFile) -> Outline:
    with _opened(file) as (image, _):
        declared = image.tag_v2.get(NO_DATA) if image.format == "TIFF" else None
        no_data = None if declared is None else float(declared)
        return Outline(image.height, image.width, not _is_grey(image), no_data)


def read_no_data(file: SourceFile) -> float | None:
    """The value that a TIFF declares to mark pixels without a measurement, as GDAL writes it."""
    return read_outline(file).no_data


def without_alpha(pixels: Array) -> Array:
    """A view of the grey (H, W) or colour (H, W, 3) part of a picture."""
    if not _has_alpha(pixels):
        return pixels
    return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3]


def write_image(pixels: Array, url: places.Url, like: SourceFile | None = None) -> None:
    """Write a uint8 or uint16 picture in the format of its extension. Only JPEG loses detail.

    It gets the colour profile, resolution and tags of `like`, as far as the format holds them.
    """
    name, kind = places.redact(url), _FORMATS.get(_suffix(str(url)))
    if kind is None:
        raise InputError(f"cannot write {name}: its extension must be one of {', '.join(_FORMATS)}")
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    depths = (np.uint8, np.uint16) if kind in ("PNG", "TIFF") else (np.uint8,)
    shapes = [(), (3,)] if kind in ("JPEG", "BMP") else [(), (2,), (3,), (4,)]
    if pixels.dtype not in depths or pixels.ndim < 2 or pixels.shape[2:] not in shapes:
        raise InputError(f"{name}: {kind} cannot hold {pixels.dtype} of shape {pixels.shape}")
    notes, is_colour = Notes(), without_alpha(pixels).ndim == 3
    if like is not None:
        with _opened(like) as (image, _):
            notes = Notes.of(image, is_colour)
    places.write_bytes(url, encode(pixels, kind, notes))


@contextmanager
def _opened(file: SourceFile) -> Iterator[tuple[Any, Any]]:
    with open_stored(file) as stream:
        try:
            # Naming the formats keeps Pillow from its other decoders, some of which run programs.
            with Image.open(stream, formats=sorted(set(_FORMATS.values()))) as image:
                yield image, stream
        except Image.DecompressionBombError:
            raise InputError(
                f"{shown(file)} has more than {MAX_PIXELS:,} pixels: store it as a Zarr array"
            ) from None
        except UnidentifiedImageError:
            kinds = "PNG, JPEG, TIFF, BMP or WebP"
            raise InputError(f"{shown(file)} is damaged, or is not a {kinds} picture") from None
        except (ValueError, RuntimeError, SyntaxError, TypeError, struct.error) as error:
            raise InputError(f"cannot read the picture {shown(file)}: {error}") from None


def _deep_tiff(stream: Any) -> Array:
    stream.seek(0)
    with tifffile.TiffFile(stream, name="picture") as tiff:
        page = tiff.pages.first
        if page.dtype != np.uint16 or page.photometric > tifffile.PHOTOMETRIC.RGB:
            raise ValueError(
                f"it holds {page.dtype}, not 8- or 16-bit grey or RGB: use Zarr for it"
            )
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
        return ~pixels if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE else pixels


def _is_grey(image: Any) -> bool:
    if image.mode in ("P", "PA"):
        return bool(np.ptp(np.reshape(image.getpalette(), (-1, 3)), axis=1).max() == 0)
    return image.mode in _GREY_MODES or (image.format == "PNG" and "LA;" in str(image.tile))


def _has_alpha(pixels: Array) -> bool:
    return pixels.shape[2:] in ((2,), (4,))


def _suffix(url: str) -> str:
    return PurePosixPath(url).suffix.lower()
