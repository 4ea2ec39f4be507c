"""Synthetic tables, and the forms in which they are saved."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import soundfile
from PIL import Image
from pyarrow import csv
from sklearn.datasets import load_sample_image


def _skewed(random, limit, n_rows):
    return (limit * random.random(n_rows) ** 3).astype(np.int64)


def ratings(n_rows):
    random = np.random.default_rng(0)
    users, items = _skewed(random, 300_000, n_rows), _skewed(random, 20_000, n_rows)
    return pa.table({"user": users, "item": items, "rating": random.integers(1, 11, n_rows) / 2})


def numbers(n_rows, width):
    values = np.random.default_rng(0).normal(size=(width, n_rows)).round(6)
    return pa.table({f"x{at}": column for at, column in enumerate(values)})


def clicks(n_rows, width):
    """A label, and categorical fields of 10 to 10,000 values."""
    random = np.random.default_rng(0)
    fields = {
        f"c{at}": pa.array(_skewed(random, 10 ** (1 + at % 4), n_rows)).cast(pa.string())
        for at in range(width)
    }
    return pa.table({"y": random.integers(2, size=n_rows), **fields})


def messages(n_rows):
    """A label, and 5 to 35 words out of 50,000."""
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("z") + 1, (50_000, 9), np.uint8)
    words = pa.array([bytes(each[: 2 + at % 8]).decode() for at, each in enumerate(letters)])
    ends = np.r_[0, np.cumsum(random.integers(5, 36, n_rows))]
    lists = pa.ListArray.from_arrays(ends, words.take(_skewed(random, len(words), ends[-1])))
    return pa.table({"y": random.integers(2, size=n_rows), "text": pc.binary_join(lists, " ")})


def as_csv(table, path: Path):
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def as_gzip(table, path: Path):
    with pa.CompressedOutputStream(path, "gzip") as stream:
        as_csv(table, stream)


def as_parquet(table, path: Path):
    pq.write_table(table, path)


def as_libsvm(n_rows, path: Path):
    """A label and 20 indicators."""
    random = np.random.default_rng(0)
    indices = [pa.array(1 + 50_000 * at + _skewed(random, 50_000, n_rows)) for at in range(20)]
    pairs = [pc.binary_join_element_wise(each.cast(pa.string()), "1", ":") for each in indices]
    table = pa.table([random.integers(2, size=n_rows), *pairs], list(map(str, range(21))))
    options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    csv.write_csv(table, path, options)


def as_photograph(path: Path):
    """scikit-learn's china.jpg at 1920 × 1281, in the format of the path's extension."""
    Image.fromarray(load_sample_image("china.jpg")).resize((1920, 1281)).save(path)


def as_sound(n_samples, path: Path):
    """A tone in noise, at 16 bits, in the format of the path's extension."""
    noise = np.random.default_rng(0).normal(0, 0.01, n_samples)
    soundfile.write(path, 0.5 * np.sin(np.arange(n_samples) / 20) + noise, 44_100, "PCM_16")
