"""The input of a job: a version of an ingested data set, or any Zarr array."""

from dataclasses import dataclass, field
from typing import Any

from sparsedist.arrays import Matrix
from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.encoding import digest
from sparsedist.storage.nodes import MARK, create_group, open_node
from sparsedist.storage.reading import read_zarr
from sparsedist.storage.versions import Version, VersionedStore


@dataclass(frozen=True)
class Dataset:
    """X and the arrays stored beside it, all lazy.

    By convention `y`, `weight` and `row_ids` have an entry a row, and `column_ids` one a column.
    """

    X: Matrix
    fingerprint: str
    arrays: dict[str, Matrix] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # what the ingest recorded


def open_dataset(url: places.Url) -> Dataset:
    """The current version of the data set at `url`, or the plain Zarr array there."""
    if VersionedStore.kind_at(url) is not None:
        return open_version(VersionedStore(url, "dataset").get())
    X = read_zarr(url)
    # Zarr rewritten in place keeps its metadata, so look at every chunk's stamp.
    stamps = {name: places.stamp(details) for name, details in places.list_files(url).items()}
    return Dataset(X, digest(stamps))


def open_version(version: Version) -> Dataset:
    if (group := open_node(version.url)) is None:
        raise StoreError(f"the data set at {places.redact(version.url)} is missing")
    ours = group.attrs[MARK]
    arrays = {name: read_zarr(f"{version.url}/{name}") for name in ours["members"]}
    return Dataset(arrays.pop("X"), digest(version.prefix), arrays, ours["dataset"])


def finish_dataset(url: str, attributes: dict[str, Any]) -> None:
    """Close a draft whose members, X among them, have been written."""
    fs, path = places.locate(url)
    members = sorted(name.rpartition("/")[2] for name in fs.ls(path, detail=False))
    create_group(url, {"members": members, "dataset": attributes})
