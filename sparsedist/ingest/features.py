"""Read raw files again under a stored recipe, so that a model sees the columns it learnt from."""

from collections.abc import Iterator, Mapping
from operator import call
from typing import Any

from sparsedist.ingest.ahead import chain_ahead
from sparsedist.ingest.batch import Batch, Features
from sparsedist.ingest.libsvm import LibsvmFeatures
from sparsedist.ingest.table_features import TableFeatures
from sparsedist.parallel import in_threads
from sparsedist.storage.files import SourceFile

__all__ = ["Batch", "read_features", "same_features"]

_KINDS: dict[str, type[Features]] = {"table": TableFeatures, "libsvm": LibsvmFeatures}


def read_features(recipe: Mapping[str, Any], files: list[SourceFile]) -> Iterator[Batch]:
    """The files' rows in order, with `recipe["width"]` columns.

    Labels and ids are optional here. LIBSVM indices beyond the width are left out, as a model has
    no weight for them. `recipe["reading"]` holds the separator, `on_bad_rows` and the like.
    """
    features = _KINDS[recipe["kind"]].model_validate(recipe)
    calls = chain_ahead(features.batches(file, training=False) for file in files)
    return (batch for batch in in_threads(call, calls) if batch.X.shape[0])


def same_features(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether each column that both recipes have means the same in both.

    A LIBSVM data set widens when a larger index turns up, so the widths may still differ.
    """
    meaning = ("kind", "index_base", "numeric", "widths", "categorical", "text", "crosses")
    return all(
        first.get(key) == second.get(key) for key in (*meaning, "hash_bits", "hash_function")
    )
