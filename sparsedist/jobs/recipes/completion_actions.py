"""What a job can do with a completion model: recommend, score pairs, and fill gaps."""

from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.completion.base import ListLength
from sparsedist.completion.scoring import Recommender, best_items, recommender
from sparsedist.engine import as_matrix
from sparsedist.engine.threads import run_task
from sparsedist.errors import InputError
from sparsedist.ingest.ratings import PairOptions, RatingColumns, read_ids, read_pairs
from sparsedist.jobs.actions import Action, Source, Transform
from sparsedist.jobs.recipes.completion_ids import (
    Positions,
    data_ids,
    entries_of,
    in_model_columns,
    model_columns,
    model_ids,
)
from sparsedist.jobs.trained import Trained
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import find_files
from sparsedist.storage.tables import write_parquet
from sparsedist.storage.writing import in_order

# Items, scores, and whether the user has no ratings to go by.
_Lists = tuple[Array, Array, Array]


class _ReadsIds(Action, PairOptions):
    """Takes the options for reading a file of ids. Its columns are named as the ratings' were."""

    def check_output(self, url: str) -> None:
        if not url.lower().endswith(".parquet"):
            raise InputError("this action writes a table: give apply.output a .parquet name")

    def _checked(self, trained: Trained | None) -> tuple[Trained, PairOptions]:
        assert trained is not None
        if len(trained.models) > 1:
            raise InputError("after a chain of models, a completion model can only transform")
        if "columns" in self.model_fields_set or "columns" not in trained.extras:
            return trained, self
        columns = RatingColumns.model_validate(trained.extras["columns"])
        return trained, self.model_copy(update={"columns": columns})


class Recommend(_ReadsIds):
    """Each user's n best items among those that they have not rated in `apply.input`."""

    feeds_model = True
    n: ListLength = 10
    users: str | None = None  # a file of user ids; by default, every user

    def also_reads(self) -> list[str]:
        return [self.users] if self.users else []

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        trained, options = self._checked(trained)
        data, items = source.dataset, model_ids(trained, 1)
        users, strangers = data_ids(data, 0), pa.array([], pa.string())
        rows = np.arange(len(users))
        if self.users:
            pages = [page["row"] for page in read_ids(find_files(self.users), options)]
            wanted = pa.chunked_array(pages, pa.string()).unique()
            positions = Positions(users).of(wanted)
            rows, strangers = np.sort(positions[positions >= 0]), wanted.filter(positions < 0)
        # An id outlives its ratings, and an item that has left the files must leave the lists.
        unrated = trained.model.column_counts_ == 0
        model = recommender(trained.model.scorer(), min(self.n, len(items)), unrated)
        figures = {"users": len(rows) + len(strangers), "fallback users": 0}

        def tables() -> Iterator[Any]:
            known = _lists_of_known(data, rows, model_columns(data, trained), model)
            named = ((users.take(some), lists) for some, lists in known)
            for ids, lists in chain(named, [(strangers, _lists_of_unknown(len(strangers), model))]):
                figures["fallback users"] += int(lists[2].sum())
                yield _as_table(ids, items, *lists)

        return {"rows": write_parquet(tables(), url)} | figures


class PredictPairs(_ReadsIds):
    """A prediction for each (user, item) line of the files at `apply.input`."""

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        trained, options = self._checked(trained)
        if source.is_zarr:
            raise InputError("predict scores pairs: set apply.input to a file of users and items")
        users, items = (Positions(model_ids(trained, axis)) for axis in (0, 1))
        model, figures = trained.model, {"fallback rows": 0}
        # The flag at the end is for position −1. A user without ratings has nothing but zeros.
        bare_users = np.append((model.row_bias_ == 0) & ~model.row_factors_.any(axis=1), True)
        bare_items = np.append(model.column_counts_ == 0, True)

        def score(page: Any) -> Any:
            rows, columns = users.of(page["row"]), items.of(page["column"])
            fallback = bare_users[rows] | bare_items[columns]
            figures["fallback rows"] += int(fallback.sum())
            values = page["row"], page["column"], model.predict_entries(rows, columns)
            return pa.table([*values, fallback], ["user", "item", "prediction", "fallback"])

        # The empty page gives a file of no pairs its schema.
        empty = pa.table([pa.array([], pa.string())] * 2, ["row", "column"])
        pages = chain(read_pairs(source.files, options), [empty])
        return {"rows": write_parquet(map(score, pages), url)} | figures


class FillGaps(Transform):
    column = "filled"

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        if trained is not None and len(trained.models) == 1:
            columns = model_columns(source.dataset, trained)
            if not np.array_equal(columns, np.arange(trained.model.n_features_in_)):
                raise InputError("transform needs the columns that the model has, in their order")
        return super().write(trained, source, url)


def _lists_of_known(
    data: Dataset, rows: Array, columns: Array, model: Recommender
) -> Iterator[tuple[Array, _Lists]]:
    """The ascending `rows`, a chunk at a time, with their lists."""
    X, shared = as_matrix(data.X), dask.delayed((model, columns), traverse=False)
    edges = [0, *accumulate(X.chunks[0])]
    groups = [rows[a:b] for a, b in pairwise(np.searchsorted(rows, edges))]
    parts = [
        dask.delayed(run_task)(_lists_of_chunk, chunk, start, group - start, shared)
        for chunk, start, group in zip(X.to_delayed().ravel(), edges, groups, strict=False)
        if len(group)
    ]
    return zip(filter(len, groups), in_order(parts), strict=True)


def _lists_of_chunk(
    chunk: Matrix, start: int, rows: Array, shared: tuple[Recommender, Array]
) -> _Lists:
    (model, columns), X = shared, entries_of(chunk, start)
    X = X if len(rows) == X.shape[0] else Csr.of(X.to_scipy()[rows])
    X = in_model_columns(X, columns, len(model.scorer.right))
    return *best_items(X, model), np.diff(X.indptr) == 0


def _lists_of_unknown(count: int, model: Recommender) -> _Lists:
    nothing = np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(2, np.int32)
    items, scores = best_items(Csr(*nothing, len(model.scorer.right)), model)
    return items.repeat(count, axis=0), scores.repeat(count, axis=0), np.ones(count, bool)


def _as_table(users: Any, item_ids: Any, items: Array, scores: Array, fallback: Array) -> Any:
    rows, places = np.nonzero(items >= 0)
    return pa.table(
        {
            "user": users.take(rows),
            "item": item_ids.take(items[rows, places]),
            "rank": places.astype(np.int32) + 1,
            "score": scores[rows, places],
            "fallback": fallback[rows],
        }
    )
