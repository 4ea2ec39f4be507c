"""Write results as one Parquet file, a part at a time."""

from collections.abc import Iterable, Mapping
from itertools import chain

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from sparsedist.arrays import Matrix
from sparsedist.errors import InputError
from sparsedist.storage import places
from sparsedist.storage.encoding import is_text
from sparsedist.storage.writing import in_order


def write_parquet(tables: Iterable[pa.Table], url: places.Url) -> int:
    """Write one or more tables of one schema to a new file, and return the rows written."""
    tables = iter(tables)
    first, n_rows = next(tables), 0
    fs, path = places.locate(url)
    # Trying a dictionary on measurements takes most of the time, and never pays.
    repeating = [each.name for each in first.schema if _may_repeat(each.type)]
    with (
        fs.open(path, "wb") as file,
        pq.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)
            n_rows += table.num_rows
    return n_rows


def write_columns(columns: Mapping[str, Matrix], url: places.Url) -> int:
    """Write Dask arrays of one length side by side. Each row of a 2-D array becomes a list."""
    if any(scipy.sparse.issparse(array._meta) for array in columns.values()):
        raise InputError("a sparse result cannot go to Parquet: give the output a .zarr name")
    row_chunks = list(columns.values())[-1].chunks[0]
    parts = [
        array.rechunk((row_chunks, *array.shape[1:])).to_delayed(optimize_graph=False).ravel()
        for array in columns.values()
    ]
    tables = [
        dask.delayed(to_table)(dict(zip(columns, band, strict=True)))
        for band in zip(*parts, strict=True)
    ]
    return write_parquet(in_order(tables), url)


def to_table(columns: Mapping[str, Matrix]) -> pa.Table:
    """NumPy columns as a table. Each row of a 2-D array becomes a list."""
    return pa.table({name: _to_arrow(np.asarray(values)) for name, values in columns.items()})


def _may_repeat(kind: pa.DataType) -> bool:
    return not (pa.types.is_floating(kind) or pa.types.is_nested(kind))


def _to_arrow(values: Matrix) -> pa.Array:
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(_to_arrow(values.ravel()), values.shape[1])
    return pa.array(values.astype(object), pa.string()) if is_text(values) else pa.array(values)
