"""The input of a job: a version of an ingested data set, or any Zarr array."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import scipy.sparse

from sparsedist.arrays import Array, Matrix
from sparsedist.errors import InputError, StoreError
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

    @cached_property
    def feature_names(self) -> Array | None:
        """The names of the columns, if X is a dense table."""
        named = "column_ids" in self.arrays and not scipy.sparse.issparse(self.X._meta)
        return self.arrays["column_ids"].compute() if named else None

    def with_features(self, names: Array | None) -> "Dataset":
        """Only these columns, in this order. Where either side has no names, all as they are."""
        if names is None or self.feature_names is None or list(names) == list(self.feature_names):
            return self
        positions = {name: index for index, name in enumerate(self.feature_names)}
        if absent := [name for name in names if name not in positions]:
            raise InputError(f"the input has no column {absent[0]!r}, which the model needs")
        order = [positions[name] for name in names]
        arrays = self.arrays | {"column_ids": self.arrays["column_ids"][order]}
        return replace(self, X=self.X[:, order], arrays=arrays)


def open_dataset(url: places.Url, version: int | None = None) -> Dataset:
    """A version of the data set at `url`, by default the current, or the plain Zarr array there."""
    if VersionedStore.kind_at(url) is not None:
        return open_version(VersionedStore(url, "dataset").get(version))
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
