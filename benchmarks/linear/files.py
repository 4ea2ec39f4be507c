"""The click log as files, kept in the temporary folder from one run to the next."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse

from benchmarks.linear import data

FOLDER = Path(tempfile.gettempdir()) / "sparsedist-benchmark-linear"
ROWS, TEST_ROWS = 2_000_000, 200_000
FIELD_NAMES = [f"f{field}" for field in range(data.FIELDS)]


def kept(name, write):
    """The path of a file that `write(path)` makes, unless an earlier run did."""
    path, partial = FOLDER / name, FOLDER / f"partial-{name}"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        write(partial)
        partial.rename(path)
    return path


def click_log(n_rows=ROWS, seed=0):
    def write(path):
        X, y = data.click_log(n_rows, seed)
        np.savez(path, data=X.data, indices=X.indices, indptr=X.indptr, y=y)

    with np.load(kept(f"clicks-{n_rows}-{seed}.npz", write)) as saved:
        parts = saved["data"], saved["indices"], saved["indptr"]
        return scipy.sparse.csr_array(parts, shape=(n_rows, 2**20)), saved["y"]


def test_log():
    return click_log(TEST_ROWS, seed=1)


def libsvm():
    return kept("clicks.svm", lambda path: data.write_rows(*click_log(), path))


def token_columns(n_rows, seed):
    """The unhashed log: a text column for each field, and the clicks."""
    tokens, y = data.click_tokens(n_rows, seed)
    return [pa.array(column).cast(pa.string()) for column in tokens.T], y


def table(n_rows=ROWS, seed=0):
    def write(path):
        columns, y = token_columns(n_rows, seed)
        values = [pc.binary_join_element_wise("v", column, "") for column in columns]
        content = pa.table([y, *values], names=["clicked", *FIELD_NAMES])
        pyarrow.csv.write_csv(content, path, pyarrow.csv.WriteOptions(quoting_style="none"))

    return kept(f"clicks-{n_rows}-{seed}.csv", write)
