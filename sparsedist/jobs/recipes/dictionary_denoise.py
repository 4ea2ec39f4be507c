"""The `denoise` action, on picture files or on one Zarr image."""

from pathlib import PurePosixPath
from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.dictionary.denoising import remove_noise
from sparsedist.engine import Graph, Workers
from sparsedist.errors import InputError
from sparsedist.ingest.pictures import (
    find_images,
    read_image,
    read_no_data,
    without_alpha,
    write_image,
)
from sparsedist.jobs.actions import Action, Source
from sparsedist.jobs.trained import Trained
from sparsedist.parameters import Natural, NonNegative
from sparsedist.storage import places
from sparsedist.storage.files import SourceFile
from sparsedist.storage.versions import VersionedStore
from sparsedist.storage.writing import write_array

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")


class Denoise(Action):
    """With the model's dictionary, or without a model with one learnt from each image."""

    sigma: NonNegative | None = None  # in the pixels' units; by default estimated for each image
    no_data: float | None = None  # by default what a TIFF declares
    random_state: Natural = 0

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        if trained is not None and len(trained.models) > 1:
            raise InputError("denoise needs a dictionary of patches, not a chain of models")
        atoms = trained.model.components_ if trained else None
        settings = self.sigma, atoms, self.random_state, self.no_data
        if VersionedStore.kind_at(source.url):
            raise InputError(
                f"{places.redact(source.url)} is an ingested data set, not an image: "
                "set apply.input to the pictures, or to a Zarr image"
            )
        names_a_picture = PurePosixPath(url).suffix.lower() in _PICTURE_SUFFIXES
        files = [] if source.is_zarr else find_images(source.url)
        if names_a_picture and len(files) != 1:
            raise InputError("apply.output names one picture, but apply.input is not one picture")
        if source.is_zarr:
            clean, sigma = remove_noise(source.dataset.X, *settings)
            write_array(clean, url)
            return {"images": 1, "noise level": sigma}
        if url.lower().endswith(".zarr"):
            raise InputError("pictures are denoised to pictures: apply.output cannot be .zarr")
        targets = [url] if names_a_picture else [f"{url}/{file.name}" for file in files]
        if len(files) == 1:
            return {"images": 1, "noise level": _denoise_file(files[0], targets[0], settings)}
        graph = Graph(Workers())
        shared = graph.value(settings)
        tasks = [
            graph.call(_denoise_file, *pair, shared) for pair in zip(files, targets, strict=True)
        ]
        return {"images": len(files), "noise level": float(np.median(graph.run(fetch=tasks)[0]))}


def _denoise_file(
    file: SourceFile, url: str, settings: tuple[float | None, Array | None, int, float | None]
) -> float:
    sigma, atoms, seed, no_data = settings
    pixels, no_data = read_image(file), read_no_data(file) if no_data is None else no_data
    colours = without_alpha(pixels)
    try:
        colours[:], sigma = remove_noise(colours, sigma, atoms, seed, no_data)
    except InputError as error:
        raise InputError(f"cannot denoise {places.redact(file.url)}: {error}") from None
    write_image(pixels, url, like=file)
    return sigma
