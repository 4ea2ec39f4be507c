"""An input of a job: a data set, a Zarr array, or raw files."""

from functools import cached_property

from sparsedist.arrays import Array
from sparsedist.engine import is_sparse
from sparsedist.errors import InputError
from sparsedist.storage import places
from sparsedist.storage.datasets import Dataset, open_dataset
from sparsedist.storage.encoding import digest
from sparsedist.storage.files import SourceFile, find_files
from sparsedist.storage.nodes import open_node
from sparsedist.storage.versions import VersionedStore


class Source:
    """What is at a URL, opened or listed once."""

    def __init__(self, url: str, version: int | None = None) -> None:
        self.url, self._version = url, version

    @cached_property
    def is_zarr(self) -> bool:
        if VersionedStore.kind_at(self.url) or self.url.rstrip("/").endswith(".zarr"):
            return True
        return open_node(self.url) is not None

    @cached_property
    def dataset(self) -> Dataset:
        return open_dataset(self.url, self._version)

    @cached_property
    def files(self) -> list[SourceFile]:
        return find_files(self.url)

    def places(self) -> list[str]:
        """The store or the files that will be read. Raises if there is nothing to read."""
        return [self.url] if self.is_zarr and self.dataset else [file.url for file in self.files]

    def require_zarr(self, key: str) -> None:
        """Refuse anything but a data set or a Zarr array, as the job's setting `key`."""
        fs, path = places.locate(self.url)
        if not self.is_zarr and (fs.exists(path) or fs.glob(path)):
            raise InputError(
                f"{key} {places.redact(self.url)} is not Zarr: "
                "read the files with an ingest section first, and name its output here"
            )
        self.dataset  # noqa: B018  (raises if nothing is there)

    def require_columns(self, width: int, names: Array | None) -> None:
        """Refuse a data set that lacks the columns that a model learnt."""
        if (found := fixed_width(self.dataset.with_features(names))) not in (None, width):
            raise InputError(
                f"apply.input {places.redact(self.url)} has {found:,} columns, "
                f"but the model takes {width:,}"
            )

    @property
    def fingerprint(self) -> str:
        return self.dataset.fingerprint if self.is_zarr else digest(list(map(list, self.files)))


def fixed_width(data: Dataset) -> int | None:
    """None for a signal, and for ingested sparse data, whose columns go by ids and can grow."""
    if data.X.ndim != 2 or (data.attributes and is_sparse(data.X)):
        return None
    return int(data.X.shape[1])
