"""The array types that every layer passes around."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

T = TypeVar("T")

Array: TypeAlias = NDArray[Any]
# A NumPy, SciPy sparse or Dask array; from users, also pandas, Zarr or nested lists.
Matrix: TypeAlias = Any


class Csr(NamedTuple):
    """Sparse rows in a form that Numba accepts and that slices without copying."""

    data: Array
    indices: Array
    indptr: Array
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @classmethod
    def of(cls, matrix: Matrix) -> "Csr":
        """A view of any SciPy sparse matrix, converted first if it is not CSR."""
        matrix = matrix.tocsr()
        return cls(matrix.data, matrix.indices, matrix.indptr, int(matrix.shape[1]))

    def rows(self, start: int, stop: int) -> "Csr":
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        return Csr(self.data[first:last], self.indices[first:last], indptr, self.n_columns)

    def to_scipy(self) -> Any:
        # Given to the constructor, views of larger arrays would be copied.
        matrix = scipy.sparse.csr_array(self.shape, dtype=self.dtype)
        stored, index_type = self.indptr[-1], np.result_type(self.indices, self.indptr)
        matrix.data = self.data[:stored]
        matrix.indices = self.indices[:stored].astype(index_type, copy=False)
        matrix.indptr = self.indptr.astype(index_type, copy=False)
        return matrix


def slice_rows(rows: Matrix, start: int, stop: int) -> Matrix:
    """Rows `start:stop` of dense or sparse rows, as a view."""
    if scipy.sparse.issparse(rows):
        rows = Csr.of(rows)
    return rows.rows(start, stop) if isinstance(rows, Csr) else rows[start:stop]


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Dense or sparse rows, one part under another; a single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Csr):
        return Csr.of(stack_rows([part.to_scipy() for part in parts]))
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


def map_leaves(function: Callable[[Any], Any], tree: Any, leaf_type: Any = ()) -> Any:
    """Rebuild nested tuples, named tuples, lists and dicts with `function` applied to the rest."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, value, leaf_type) for key, value in tree.items()}
    if isinstance(tree, tuple | list) and not isinstance(tree, leaf_type):
        return like(tree, [map_leaves(function, item, leaf_type) for item in tree])
    return function(tree)


def like(template: Any, items: list[Any]) -> Any:
    """`items` in the same kind of tuple, named tuple or list as `template`."""
    return template._make(items) if hasattr(template, "_make") else type(template)(items)


def read_only(tree: T) -> T:
    """`tree` with read-only views in place of its arrays.

    Numba compiles a kernel again for each mix of writable and read-only arguments, and arrays
    that cross the network may be either.
    """
    frozen: T = map_leaves(_read_only_view, tree)
    return frozen


def _read_only_view(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray) and leaf.flags.writeable:
        leaf = leaf.view()
        leaf.flags.writeable = False
    return leaf
