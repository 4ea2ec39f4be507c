"""What `apply` does with a linear model: score a data set or raw files, or export the weights."""

import csv
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
from sklearn.base import ClassifierMixin

from sparsedist.arrays import Matrix
from sparsedist.errors import InputError
from sparsedist.ingest.features import Batch, read_features
from sparsedist.jobs.actions import Action, Predict, PredictProba, RowAction, Source
from sparsedist.jobs.recipes.linear_features import feature_space, same_space, weight_table
from sparsedist.jobs.trained import Trained
from sparsedist.storage import places
from sparsedist.storage.tables import to_table, write_parquet
from sparsedist.storage.writing import RowWriter

# A spreadsheet would run a cell that begins with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class _OnAnyInput(RowAction):
    """Reads raw files as the model's own input was read, and refuses a data set that was not."""

    takes_files = True

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        assert trained is not None
        learnt = trained.extras.get("features", {"recipe": None})
        if source.is_zarr:
            given = feature_space(source.dataset)
            if learnt["recipe"] and given["recipe"] and not same_space(learnt, given):
                raise InputError(
                    f"{places.redact(source.url)} was ingested with other columns or settings "
                    "than the model's input: give apply.input the raw files instead"
                )
            if learnt["recipe"] and given["recipe"] and given["width"] > learnt["width"]:
                trained.models[0].widen(given["width"])
            return super().write(trained, source, url)
        if not learnt["recipe"]:
            raise InputError("the model was not trained on ingested files, so it needs Zarr input")
        batches = read_features(learnt["recipe"], source.files)
        if (first := next(batches, None)) is None:
            raise InputError(f"{places.redact(source.url)} has no rows")
        batches = chain([first], batches)
        if url.lower().endswith(".parquet"):
            return {"rows": write_parquet(self._tables(trained, batches), url)}
        return {"rows": self._write_zarr(trained, batches, url)}

    def _tables(self, trained: Trained, batches: Iterator[Batch]) -> Iterator[pa.Table]:
        for batch in batches:
            ids = {} if batch.row_ids is None else {"id": batch.row_ids}
            yield to_table(ids | self.columns(trained.model, trained.prepare(batch.X)))

    def _write_zarr(self, trained: Trained, batches: Iterator[Batch], url: str) -> int:
        results = (self.values(trained.model, trained.prepare(batch.X)) for batch in batches)
        first = next(results)
        with RowWriter(url, first.dtype, first.shape[1:]) as writer:
            for result in chain([first], results):
                writer.append(result)
            writer.close()
        return writer.n_rows


class Labels(_OnAnyInput, Predict):
    pass


class Probabilities(_OnAnyInput, PredictProba):
    def values(self, model: Any, X: Matrix) -> Matrix:
        if not hasattr(model, self.method):
            raise InputError("predict_proba needs loss: log_loss; with the hinge loss, use score")
        return model.predict_proba(X)

    def columns(self, model: Any, X: Matrix) -> dict[str, Matrix]:
        """For two classes, the second's also has a plain column, which is what most want."""
        values = self.values(model, X)
        return {self.column: values} | (
            {"probability": values[:, 1]} if values.shape[1] == 2 else {}
        )


class Scores(_OnAnyInput):
    method, column = "decision_function", "score"


class Export(Action):
    """The intercepts and the non-zero weights, with their features' names, as Parquet or CSV."""

    def check_output(self, url: str) -> None:
        if not url.lower().endswith((".parquet", ".csv")):
            raise InputError("export writes a table: give apply.output a .parquet or .csv name")

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        assert trained is not None
        table = weight_table(trained.model, trained.extras)
        if url.lower().endswith(".parquet"):
            write_parquet([pa.table(table)], url)
        else:
            fs, path = places.locate(url)
            with fs.open(path, "w", encoding="utf-8", newline="") as file:
                rows = (map(_inert, row) for row in zip(*table.values(), strict=True))
                csv.writer(file).writerows([table, *rows])
        return {"weights": sum(column is not None for column in table["column"])}


def actions_for(model_class: type) -> dict[str, type[Action]]:
    if issubclass(model_class, ClassifierMixin):
        return {
            "predict": Labels,
            "predict_proba": Probabilities,
            "score": Scores,
            "export": Export,
        }
    return {"predict": Labels, "export": Export}


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
