"""What `apply` can do. An action's fields are the job's `apply.options`."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from sparsedist.arrays import Array, Matrix
from sparsedist.engine import is_sparse
from sparsedist.errors import InputError
from sparsedist.jobs.trained import Trained
from sparsedist.storage import places
from sparsedist.storage.datasets import Dataset, open_dataset
from sparsedist.storage.encoding import digest
from sparsedist.storage.files import SourceFile, find_files
from sparsedist.storage.nodes import open_node
from sparsedist.storage.tables import write_columns
from sparsedist.storage.versions import VersionedStore
from sparsedist.storage.writing import write_array

_OTHER_FORMATS = (".csv", ".tsv", ".gz", ".json", ".jsonl", ".xlsx", ".npy", ".npz", ".pq")


class Source:
    """The input of `apply`: a data set or Zarr array, or else raw files. Each is listed once."""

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


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    # Whether the rows of `apply.input` go to the model, and so must have its columns.
    feeds_model: ClassVar[bool] = False

    def also_reads(self) -> list[str]:
        """Paths or patterns among the options, whose files are input too."""
        return []

    def check_output(self, url: str) -> None:
        """Refuse a name that promises a format which the action does not write."""

    @abstractmethod
    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        """Write a file or folder to `url`, and return a few figures to report.

        `url` is a new staging place with the output's own name, so its extension tells the format.
        `trained` is None only for the actions in `WITHOUT_MODEL`, when the job names no model.
        """


class RowAction(Action):
    """A method of the chain's last model, on every row: to Zarr, or to Parquet with the ids."""

    feeds_model = True
    method: ClassVar[str]
    column: ClassVar[str]

    def check_output(self, url: str) -> None:
        if url.lower().endswith(_OTHER_FORMATS):
            raise InputError(f"apply.output is {url}: give it a .parquet or a .zarr name")

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        assert trained is not None
        data = source.dataset
        X = trained.prepare(data.X)
        if url.lower().endswith(".parquet"):
            ids = {"id": data.arrays["row_ids"]} if "row_ids" in data.arrays else {}
            prepared = {"embedding": X} if len(trained.models) > 1 else {}
            write_columns(ids | prepared | self.columns(trained.model, X), url)
        else:
            write_array(self.values(trained.model, X), url)
        return {"rows": data.X.shape[0]}

    def values(self, model: Any, X: Matrix) -> Matrix:
        return getattr(model, self.method)(X)

    def columns(self, model: Any, X: Matrix) -> dict[str, Matrix]:
        return {self.column: self.values(model, X)}


class Predict(RowAction):
    method, column = "predict", "prediction"


class PredictProba(RowAction):
    method, column = "predict_proba", "probabilities"


class Score(RowAction):
    method, column = "score_samples", "score"


class Transform(RowAction):
    method, column = "transform", "embedding"
