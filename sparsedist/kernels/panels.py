"""A panel is a few rows, transposed: each feature is one wide vector, with a lane for each row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import intrinsic, lanes
from sparsedist.kernels.vector_type import vector_of


@inline
def fill_panel(X: Array, start: int, panel: Array) -> None:
    """Transpose the rows of X from `start` into `panel`; past the end, repeat the last row."""
    side, n_features = lanes(X), X.shape[1]
    tiled = n_features - n_features % side if start + panel.shape[1] <= len(X) else 0
    for lane in range(0, panel.shape[1], side):
        for j in range(0, tiled, side):
            _transpose_tile(X, start + lane, j, panel, lane)
    for lane in range(panel.shape[1] if tiled < n_features else 0):
        row = min(start + lane, len(X) - 1)
        for j in range(tiled, n_features):
            panel[j, lane] = X[row, j]


@intrinsic
def _transpose_tile(_: Any, X: Any, row: Any, column: Any, panel: Any, lane: Any) -> Any:
    """panel[column + j, lane + i] = X[row + i, column + j], for a square one register across."""
    vector = vector_of(X.dtype, 1)
    side, half = vector.lanes, vector.lanes // 2

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = context.get_value_type(vector)

        def address(array_type: Any, array: Any, first: Any, offset: int, second: Any) -> Any:
            index = [builder.add(first, first.type(offset)), second]
            array = context.make_array(array_type)(context, builder, array)
            element = cgutils.get_item_pointer(context, builder, array_type, array, index)
            return builder.bitcast(element, kind.as_pointer())

        starts = (address(X, args[0], args[1], i, args[2]) for i in range(side))
        rows = [builder.load(start, align=1, typ=kind) for start in starts]
        orders = ([at + i // 2 + side * (i % 2) for i in range(side)] for at in (0, half))
        zips = [ir.Constant(ir.VectorType(ir.IntType(32), side), order) for order in orders]
        # Interleaving the two halves log₂(side) times is a transposition.
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in zips]
        for j, values in enumerate(rows):
            builder.store(values, address(panel, args[3], args[2], j, args[4]), align=1)

    return types.void(X, types.intp, types.intp, panel, types.intp), generate
