"""Memory access that Numba lacks: rows found by address, and table rows that are pairs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsedist.kernels.simd import intrinsic
from sparsedist.kernels.vector_type import call_llvm, vector_of

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(ir.DoubleType(), 2)


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """The values of `dtype` that start at `address`, to be indexed like an array."""
    result = types.CPointer(dtype.dtype)
    return result(address, dtype), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(result)
    )


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    """Start fetching the cache line at `address`, which need not be valid."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        operands = [builder.inttoptr(args[0], cgutils.voidptr_t), _INT32(0), _INT32(3), _INT32(1)]
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.void(address), generate


@intrinsic
def gather_pairs(_: Any, table: Any, rows: Any, start: Any) -> Any:
    """Both columns of `table[rows[start : start + lanes]]`, as two vectors.

    One 16-byte load a row and a few shuffles beat the processor's own gather instructions.
    """
    vector = vector_of(types.float64, 1)
    result = types.UniTuple(vector, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, numbers = (_data(context, builder, signature, args, i) for i in (0, 1))
        parts = []
        for lane in range(vector.lanes):
            row = builder.load(builder.gep(numbers, [builder.add(args[2], _INT64(lane))]))
            parts.append(builder.load(_pair_at(builder, pairs, row), align=8, typ=_PAIR))
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [_pick(builder, *parts[i : i + 2], both) for i in range(0, len(parts), 2)]
        columns = [_pick(builder, *parts * 2, range(i, 2 * vector.lanes, 2)) for i in (0, 1)]
        return context.make_tuple(builder, result, columns)

    return result(table, rows, types.int64), generate


@intrinsic
def add_pair(_: Any, table: Any, row: Any, first: Any, second: Any) -> Any:
    """`table[row] += first, second` as one store, which the next load can then read at once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pair_at(builder, _data(context, builder, signature, args, 0), args[1])
        change = builder.insert_element(_PAIR(None), args[2], _INT32(0))
        change = builder.insert_element(change, args[3], _INT32(1))
        pair = builder.load(address, align=8, typ=_PAIR)
        builder.store(builder.fadd(pair, change), address, align=8)

    return types.void(table, types.uint32, types.float64, types.float64), generate


def _data(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, args[position]).data


def _pair_at(builder: Any, data: Any, row: Any) -> Any:
    offset = builder.shl(builder.zext(row, _INT64), _INT64(1))
    return builder.bitcast(builder.gep(data, [offset]), _PAIR.as_pointer())


def _pick(builder: Any, left: Any, right: Any, lanes: range) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(lanes))(list(lanes)))
