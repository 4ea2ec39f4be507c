"""What `apply` can do. An action's fields are the job's `apply.options`."""

from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from sparsedist.arrays import Matrix
from sparsedist.errors import InputError
from sparsedist.jobs.source import Source as Source  # every action takes one
from sparsedist.jobs.trained import Trained
from sparsedist.storage.tables import write_columns
from sparsedist.storage.writing import write_array

_OTHER_FORMATS = (".csv", ".tsv", ".gz", ".json", ".jsonl", ".xlsx", ".npy", ".npz", ".pq")


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    # Whether the rows of `apply.input` go to the model, and so must have its columns.
    feeds_model: ClassVar[bool] = False
    # Whether those rows may come from raw files, and not only from Zarr.
    takes_files: ClassVar[bool] = False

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
