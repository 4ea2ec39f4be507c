"""Memory access that Numba lacks: rows found by address, and table rows that are pairs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from sparsedist.kernels.simd import intrinsic
from sparsedist.kernels.vector_type import call_llvm, vector_of

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(ir.DoubleType(), 2)


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """`numba.carray` for an integer address, which also works without reference counting."""
    result = types.Array(dtype.dtype, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array, itemsize = context.make_array(result)(context, builder), dtype.dtype.bitwidth // 8
        data = builder.inttoptr(args[0], array.data.type)
        populate_array(array, data, [args[1]], [_INT64(itemsize)], itemsize, None)
        return array._getvalue()

    return result(types.int64, types.int64, dtype), generate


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
        addresses = _pair_addresses(context, builder, signature, args, vector.lanes)
        parts = [builder.load(address, align=8, typ=_PAIR) for address in addresses]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [_pick(builder, parts[i : i + 2], both) for i in range(0, len(parts), 2)]
        columns = [_pick(builder, parts * 2, range(i, 2 * vector.lanes, 2)) for i in (0, 1)]
        return context.make_tuple(builder, result, columns)

    return result(table, rows, types.int64), generate


@intrinsic
def add_pair(_: Any, table: Any, row: Any, first: Any, second: Any) -> Any:
    """`table[row] += first, second` as one store, which the next load can then read at once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pair_at(builder, _data(context, builder, signature, args, 0), args[1])
        change = builder.insert_element(_PAIR(None), args[2], _INT32(0))
        change = builder.insert_element(change, args[3], _INT32(1))
        _add_at(builder, address, change)

    return types.void(table, types.uint32, types.float64, types.float64), generate


@intrinsic
def add_pairs(_: Any, table: Any, rows: Any, start: Any, first: Any, second: Any) -> Any:
    """`add_pair` for each lane in turn, at `rows[start : start + lanes]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count = first.lanes
        for lane, address in enumerate(_pair_addresses(context, builder, signature, args, count)):
            _add_at(builder, address, _pick(builder, args[3:], range(lane, 2 * count, count)))

    return types.void(table, rows, types.int64, first, second), generate


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, args: builder.extract_element(
        args[0], _INT32(0)
    )


def _pair_addresses(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Any]:
    pairs, rows = (_data(context, builder, signature, args, position) for position in (0, 1))
    first = builder.gep(rows, [args[2]])
    numbers = [builder.load(builder.gep(first, [_INT64(lane)])) for lane in range(count)]
    return [_pair_at(builder, pairs, number) for number in numbers]


def _add_at(builder: Any, address: Any, change: Any) -> None:
    pair = builder.load(address, align=8, typ=_PAIR)
    builder.store(builder.fadd(pair, change), address, align=8)


def _data(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, args[position]).data


def _pair_at(builder: Any, data: Any, row: Any) -> Any:
    offset = builder.shl(builder.zext(row, _INT64), _INT64(1))
    return builder.bitcast(builder.gep(data, [offset]), _PAIR.as_pointer())


def _pick(builder: Any, both: Any, lanes: range) -> Any:
    return builder.shuffle_vector(*both, ir.VectorType(_INT32, len(lanes))(list(lanes)))
