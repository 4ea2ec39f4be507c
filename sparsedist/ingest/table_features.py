"""The recipe of a table: which columns become which features."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest import hashing
from sparsedist.ingest.batch import Batch, Features
from sparsedist.ingest.feature_names import new_names
from sparsedist.ingest.options import Column, TableOptions
from sparsedist.ingest.tabular import Page, Wanted, read_pages
from sparsedist.storage.files import SourceFile


class TableFeatures(Features):
    id: Column | None
    label: Column | None
    weight: Column | None
    label_type: Literal["number", "text"]
    numeric: list[Column]
    widths: list[int]  # the numbers a row has in each numeric column
    categorical: list[Column]
    text: list[Column]
    crosses: list[list[Column]]
    hash_bits: int | None  # None if the table is numeric, and so dense
    hash_function: Literal["murmur3"] = "murmur3"
    dtype: Literal["float32", "float64"]
    n_fields: int | None  # the columns of a file without a header
    reading: TableOptions

    def batches(
        self, file: SourceFile, *, training: bool, hasher: Any = None, named: Array | None = None
    ) -> Iterator[Callable[[], Batch]]:
        texts = [*self.categorical, *self.text, *(each for cross in self.crosses for each in cross)]
        label, features = _given(self.label), {*texts, *self.numeric}
        wanted = Wanted(
            texts=[*texts, *_given(self.id), *(label if self.label_type == "text" else ())],
            numbers=[*self.numeric, *label, *(_given(self.weight) if training else ())],
            optional=[] if training else list({*label, *_given(self.id)} - features),
            width=self.n_fields,
        )
        for load in read_pages(file, self.reading, wanted, hasher):
            yield partial(self._batch, load, training, named)

    def _batch(self, load: Callable[[], Page], training: bool, named: Array | None) -> Batch:
        page = load()
        batch = Batch(page.matrix(self.numeric, self.dtype, self.widths))
        gaps = np.isnan(batch.X)
        if self.id is not None and self.id in page.columns:
            batch.row_ids = page.ids(self.id).to_numpy(zero_copy_only=False)
        if self.label is not None and training:
            batch.y = self._labels(page, self.label)
        elif self.label is not None and self.label in page.columns:
            batch.y = self._labels_if_complete(page, self.label)
        if self.weight is not None and training:
            batch.weight = page.numbers(self.weight)
            page.reject(~(batch.weight >= 0), self.weight, "is not a weight of 0 or more")
        good = page.good_rows()
        if self.hash_bits:
            tokens = self._tokens(page, self.hash_bits)
            batch.X = hashing.sparse_rows(batch.X, tokens, self.hash_bits)
            if named is not None:
                batch.names = new_names(tokens, named, good)
        if good is not None:
            kept = (
                None if each is None else each[good]
                for each in (batch.y, batch.row_ids, batch.weight)
            )
            batch.X, gaps, (batch.y, batch.row_ids, batch.weight) = batch.X[good], gaps[good], kept
        batch.skipped, batch.gaps = page.skipped, int(np.count_nonzero(gaps))
        return batch

    def _tokens(self, page: Page, bits: int) -> list[hashing.Tokens]:
        return [
            *([hashing.categories(page, self.categorical, bits)] if self.categorical else []),
            *(hashing.cross(page, names, bits) for names in self.crosses),
            *(hashing.words(page, name, bits) for name in self.text),
        ]

    def _labels(self, page: Page, name: Column) -> Array:
        if self.label_type == "text":
            page.reject(page.is_marked(page.text(name), [""]), name, "is not a label")
            return np.asarray(page.categories(name).to_numpy(zero_copy_only=False))
        labels = page.numbers(name, advice="for labels that are text, set `label_type: text`")
        page.reject(np.isnan(labels), name, "is not a label")
        return labels

    def _labels_if_complete(self, page: Page, name: Column) -> Array | None:
        """Rows to be scored often have a label column that is not filled in yet."""
        strict = page.options.model_copy(update={"on_bad_rows": "error"})
        alone = Page(page.columns, strict, str)
        with suppress(InputError):
            labels = self._labels(alone, name)
            alone.good_rows()
            return labels
        return None


def _given(column: Column | None) -> list[Column]:
    return [] if column is None else [column]
