"""The Parquet files that every contender reads, kept from one run to the next.

Each set has training rows in several files, a few of them for warming up, and a test file whose
first column is the truth, if there is one.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.completion.data import power_law
from benchmarks.linear import data
from benchmarks.linear.files import FIELD_NAMES, token_columns
from sparsedist.demo.mixture import photograph_patches

FOLDER = Path(tempfile.gettempdir()) / "sparsedist-benchmark-frameworks"
HASH_BITS = 18  # Spark's default; its solver slows with every column
_FILES, _WARM_UP_SHARE = 8, 25


class Files(NamedTuple):
    train: str
    warm_up: str
    test: str


def kept(make):
    """The files of the training and test tables that `make()` returns."""
    folder = FOLDER / make.__name__
    files = Files(*(str(folder / name) for name in ("train", "warm-up", "test.parquet")))
    if not Path(files.test).exists():
        train, test = make()
        for place, table in zip(files, (train, train[: len(train) // _WARM_UP_SHARE])):  # noqa: B905
            Path(place).mkdir(parents=True, exist_ok=True)
            size = -(-len(table) // _FILES)
            for part in range(_FILES):
                pq.write_table(table.slice(part * size, size), f"{place}/{part}.parquet")
        pq.write_table(test, files.test)
    return files


def patches():
    """6 × 6 patches of photographs, with a little noise.

    They lie in [0, 1], as Spark adds 2e-16 to every density and so learns nothing in grey levels.
    """
    rng, clean = np.random.default_rng(0), photograph_patches(6)
    X = rng.permutation(clean)[:420_000].astype(np.float32)
    table = pa.table({"features": _lists(X + rng.standard_normal(X.shape, np.float32) / 128)})
    return table[20_000:], table[:20_000]


def ratings():
    """A planted matrix of rank 20, with noise of 0.5, in no order."""

    def table(entries):
        order = np.random.default_rng(0).permutation(entries.nnz)
        return pa.table(
            {"rating": entries.data[order], "user": entries.row[order], "item": entries.col[order]}
        )

    train, test = power_law((100_000, 10_000), 10_000_000, rank=20, noise=0.5)
    return table(train.tocoo()), table(test)


def clicks():
    def table(columns, y):
        return pa.table([y, *columns], names=["label", *FIELD_NAMES])

    return table(*token_columns(500_000, seed=0)), table(*token_columns(50_000, seed=1))


def numbers():
    def table(X, y):
        return pa.table({"label": y, "features": _lists(X)})

    return table(*data.dense_rows(4_000_000)), table(*data.dense_rows(50_000, seed=1))


def features_of(table):
    return table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)


def _lists(X):
    return pa.ListArray.from_arrays(np.arange(0, X.size + 1, X.shape[1]), X.ravel())
