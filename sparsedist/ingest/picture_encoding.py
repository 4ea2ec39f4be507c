"""Pixels, and the notes that came with them, as the bytes of a picture file."""

import io
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from sparsedist.arrays import Array

# GDAL's TIFF tag for the value of pixels without a measurement.
NO_DATA = 42113
# GeoTIFF's tags for where on Earth the pixels lie, with their types.
_GEO_TAGS = {33550: "d", 33922: "d", 34264: "d", 34735: "H", 34736: "d"}
_PNG_HEADER_BYTES = 33


class Notes(NamedTuple):
    """What a file says about its pixels and that stays true when their values change."""

    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None
    tiff_tags: tuple[tuple[Any, ...], ...] = ()

    @classmethod
    def of(cls, image: Any, is_colour: bool) -> "Notes":
        """The notes of a Pillow image, for a copy that is upright, and RGB or grey."""
        given, exif = image.getexif(), Image.Exif()
        # The other tags describe how the old file was laid out.
        texts = {tag: value for tag, value in given.items() if isinstance(value, str)}
        if image.format == "TIFF":
            texts.pop(ExifTags.Base.ImageDescription, None)  # where programs keep the old shape
        exif.update(texts)
        for folder in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
            if folder in given:
                exif[folder] = given.get_ifd(folder)
        tags: list[tuple[Any, ...]] = [
            (tag, "s", 0, value.encode(), True) for tag, value in texts.items()
        ]
        tags += [
            (tag, kind, np.size(given[tag]), given[tag], True)
            for tag, kind in _GEO_TAGS.items()
            if tag in given
        ]
        profile, dpi = image.info.get("icc_profile") or b"", image.info.get("dpi", (0, 0))
        is_turned = given.get(ExifTags.Base.Orientation, 1) > 4
        return cls(
            profile if profile[16:20] == (b"RGB " if is_colour else b"GRAY") else None,
            (float(dpi[is_turned]), float(dpi[not is_turned])) if min(dpi) > 1 else None,
            exif.tobytes() if exif else None,
            tuple(tags),
        )


def encode(pixels: Array, kind: str, notes: Notes) -> bytes:
    """A file in the format that Pillow calls `kind`. Pillow itself lacks 16-bit colour."""
    content = io.BytesIO()
    options = {
        name: value for name in ("icc_profile", "dpi", "exif") if (value := getattr(notes, name))
    }
    if kind == "PNG":
        # Pillow writes the chunks of notes, into a picture of one pixel, and they are moved over.
        Image.new("L", (1, 1)).save(content, kind, **options)
        chunks = content.getvalue()[_PNG_HEADER_BYTES : content.getvalue().rindex(b"IDAT") - 4]
        bare = bytes(imagecodecs.png_encode(pixels))
        return bare[:_PNG_HEADER_BYTES] + chunks + bare[_PNG_HEADER_BYTES:]
    if kind == "TIFF":
        n_channels = pixels.shape[2] if pixels.ndim == 3 else 1
        tifffile.imwrite(
            content,
            pixels,
            photometric="rgb" if n_channels > 2 else "minisblack",
            extrasamples=None if n_channels % 2 else ["unassalpha"],
            compression="zlib",
            iccprofile=notes.icc_profile,
            resolution=notes.dpi,
            extratags=[each for each in notes.tiff_tags if each[0] != ExifTags.Base.Software],
        )
    else:
        Image.fromarray(pixels).save(
            content, kind, quality=95, subsampling=0, lossless=True, **options
        )
    return content.getvalue()
