"""Synthetic input files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def _skewed(random: np.random.Generator, limit: int, n_rows: int) -> np.ndarray:
    return (limit * random.random(n_rows) ** 3).astype(np.int64)


def ratings(path: Path, n_rows: int) -> None:
    random = np.random.default_rng(0)
    users, items = _skewed(random, 300_000, n_rows), _skewed(random, 20_000, n_rows)
    values = random.integers(1, 11, n_rows) / 2
    csv.write_csv(pa.table({"user": users, "item": items, "rating": values}), path)


def numbers(path: Path, n_rows: int) -> None:
    values = np.random.default_rng(0).normal(size=(32, n_rows)).round(6)
    csv.write_csv(pa.table({f"x{at}": column for at, column in enumerate(values)}), path)


def clicks(path: Path, n_rows: int) -> None:
    """A label and 20 categorical fields."""
    random = np.random.default_rng(0)
    fields = {f"c{at}": _skewed(random, 10 ** (1 + at % 4), n_rows) for at in range(20)}
    csv.write_csv(pa.table({"y": random.integers(2, size=n_rows), **fields}), path)


def libsvm(path: Path, n_rows: int) -> None:
    """A label and 20 indicators."""
    random = np.random.default_rng(0)
    indices = [pa.array(1 + 50_000 * at + _skewed(random, 50_000, n_rows)) for at in range(20)]
    pairs = [pc.binary_join_element_wise(each.cast(pa.string()), "1", ":") for each in indices]
    table = pa.table([random.integers(2, size=n_rows), *pairs], list(map(str, range(21))))
    options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    csv.write_csv(table, path, options)
