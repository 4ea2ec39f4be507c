"""Explicit SIMD for kernels, on any CPU.

A plain vector fills one register; a *wide* one fills several, so that four of them keep the
multiply-add units busy. Vectors take `+ - * /` and comparisons, with each other or with scalars.
An `index` is a tuple with one entry an axis, or an offset into the flattened array. Arrays must be
C-contiguous and nothing checks bounds: pad them with `padded`, or use `load_first`/`store_first`.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _untyped_intrinsic

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.vector_type import (
    REGISTER_BYTES,
    WIDE_REGISTERS,
    VectorType,
    broadcast,
    call_llvm,
    compare,
    first_vector,
    lanewise,
    llvm_suffix,
    vector_of,
)

Vector: TypeAlias = Any
intrinsic: Callable[[Callable[..., Any]], Any] = _untyped_intrinsic
_INT32 = ir.IntType(32)


def lane_count(dtype: Any, *, wide: bool = False) -> int:
    """The lanes of a vector of `dtype`, for use outside kernels."""
    return REGISTER_BYTES * (WIDE_REGISTERS if wide else 1) // int(np.dtype(dtype).itemsize)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line: a vector that straddles two lines loads at half speed."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    zeros: Array = raw[start : start + n_bytes].view(dtype)
    return zeros.reshape(shape)


def padded(array: Array, multiples: tuple[int, ...], dtype: Any, fill: float = 0) -> Array:
    """An aligned copy of `array`, each axis extended with `fill` to the given multiple."""
    out = aligned_zeros(tuple(map(round_up, array.shape, multiples)), dtype)
    if fill:
        out.fill(fill)
    out[tuple(map(slice, array.shape))] = array
    return out


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `args[0][args[1]]`."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.Integer):
        return builder.gep(array.data, [context.cast(builder, args[1], index_type, types.intp)])
    entries = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    index = [context.cast(builder, value, given, types.intp) for value, given in entries]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _sized(registers: int) -> tuple[Any, Any, Any]:
    """`lanes`, `load` and `splat` for vectors of so many registers."""

    def lanes(_: Any, array: Any) -> Any:
        count = vector_of(array.dtype, registers).lanes
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)

    def load(_: Any, array: Any, index: Any) -> Any:
        vector = vector_of(array.dtype, registers)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = context.get_value_type(vector)
            address = _address(context, builder, signature, args)
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=1, typ=kind)

        return (vector(array, index), generate) if array.layout == "C" else None

    def splat(_: Any, array: Any, value: Any) -> Any:
        vector = vector_of(array.dtype, registers)
        return vector(array, value), lambda context, builder, signature, args: broadcast(
            context, builder, args[1], signature.args[1], vector
        )

    return intrinsic(lanes), intrinsic(load), intrinsic(splat)


# lanes(array), load(array, index) and splat(array, scalar): `array` gives the element type.
lanes, load, splat = _sized(1)
wide_lanes, load_wide, splat_wide = _sized(WIDE_REGISTERS)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write every lane of `vector`, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    fits = array.mutable and array.layout == "C" and array.dtype == vector.dtype
    return (types.void(array, index, vector), generate) if fits else None


def _first_lanes(context: Any, builder: Any, count: Any, given: Any, lanes: int) -> Any:
    counts = broadcast(context, builder, count, given, VectorType(types.int32, lanes))
    return builder.icmp_signed("<", ir.Constant(counts.type, list(range(lanes))), counts)


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load`, but touch at most `count` elements; the other lanes are zero."""
    vector = vector_of(array.dtype, 1)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        mask = _first_lanes(context, builder, args[2], signature.args[2], vector.lanes)
        operands = [_address(context, builder, signature, args), _INT32(1), mask, kind(None)]
        return call_llvm(builder, f"llvm.masked.load.{llvm_suffix(vector)}.p0", kind, operands)

    return (vector(array, index, count), generate) if array.layout == "C" else None


@intrinsic
def store_first(_: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """As `store`, but write at most `count` lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        mask = _first_lanes(context, builder, args[3], signature.args[3], vector.lanes)
        operands = [args[2], _address(context, builder, signature, args), _INT32(1), mask]
        call_llvm(builder, f"llvm.masked.store.{llvm_suffix(vector)}.p0", ir.VoidType(), operands)

    fits = array.mutable and array.layout == "C" and array.dtype == vector.dtype
    return (types.void(array, index, vector, count), generate) if fits else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        read, keep, data = _INT32(0), _INT32(3), _INT32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, read, keep, data])

    return types.void(array, index), generate


@intrinsic
def convert(_: Any, vector: Any, array: Any) -> Any:
    """A float vector in the precision of `array`, with as many lanes as before."""
    result = VectorType(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        resize = builder.fpext if array.dtype.bitwidth > vector.dtype.bitwidth else builder.fptrunc
        return args[0] if result == vector else resize(args[0], context.get_value_type(result))

    return result(vector, array), generate


@intrinsic
def add_to(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add a float vector to `array` from `index` on. The array may have the higher precision."""
    widened = VectorType(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = context.get_value_type(widened)
        address = builder.bitcast(_address(context, builder, signature, args), kind.as_pointer())
        term = args[2] if widened == vector else builder.fpext(args[2], kind)
        builder.store(
            builder.fadd(builder.load(address, align=1, typ=kind), term), address, align=1
        )

    return (types.void(array, index, vector), generate) if array.layout == "C" else None


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where the comparison `mask` holds. One of the two may be a scalar."""
    vector = first_vector(chosen, otherwise)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (broadcast(context, builder, args[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(args[0], a, b)

    return vector(mask, chosen, otherwise), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an int64. Visit them with `lowest_bit`, `m &= m - 1`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit."""
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


def _pick(symbol: str) -> Any:
    return lanewise(
        lambda builder, a, b, is_float: builder.select(
            compare(builder, symbol, a, b, is_float), a, b
        )
    )


def _each_lane(name: str) -> Any:
    def define(_: Any, vector: Any) -> Any:
        return vector(vector), lambda _, builder, __, args: call_llvm(
            builder, f"llvm.{name}.{llvm_suffix(vector)}", args[0].type, list(args)
        )

    return intrinsic(define)


def _across_lanes(name: str) -> Any:
    def define(_: Any, vector: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
            element = args[0].type.element
            operands = [element(-0.0), args[0]] if name == "fadd" else [args[0]]
            function = f"llvm.vector.reduce.{name}.{llvm_suffix(vector)}"
            flags = ("reassoc",) if name == "fadd" else ("nnan",)
            return call_llvm(builder, function, element, operands, fastmath=flags)

        return vector.dtype(vector), generate

    return intrinsic(define)


maximum, minimum = _pick(">"), _pick("<")
sqrt, absolute, _nearest_integer = _each_lane("sqrt"), _each_lane("fabs"), _each_lane("rint")
# A float vector to one number. `largest` and `smallest` must not be given NaN.
total, largest, smallest = _across_lanes("fadd"), _across_lanes("fmax"), _across_lanes("fmin")


@intrinsic
def _power_of_two(_: Any, exponent: Any) -> Any:
    """2 ** exponent for whole exponents, by writing them into the floats' exponent bits."""
    width = exponent.dtype.bitwidth
    bias, mantissa_bits = (127, 23) if width == 32 else (1023, 52)

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(width), exponent.lanes)
        whole = builder.fptosi(args[0], ir.VectorType(_INT32, exponent.lanes))
        whole = whole if width == 32 else builder.sext(whole, integers)
        biased = builder.add(whole, integers([bias] * exponent.lanes))
        shifted = builder.shl(biased, integers([mantissa_bits] * exponent.lanes))
        return builder.bitcast(shifted, args[0].type)

    return exponent(exponent), generate


@intrinsic
def _taylor_exp(_: Any, x: Any) -> Any:
    """exp(x) for |x| ≤ ln(2)/2, with as many terms as the precision can hold."""
    degree = 7 if x.dtype.bitwidth == 32 else 13

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        terms = [args[0].type([1 / math.factorial(n)] * x.lanes) for n in range(degree + 1)]
        value = terms.pop()
        for term in reversed(terms):
            product = builder.fmul(value, args[0], flags=("contract",))
            value = builder.fadd(product, term, flags=("contract",))
        return value

    return x(x), generate


@inline
def exp(x: Vector) -> Vector:
    """exp(x) to rounding, for |x| ≤ 80."""
    exponent = _nearest_integer(x * 1.4426950408889634)
    # ln 2 in two parts; the first is short enough for its product to be exact.
    remainder = x - exponent * 0.693359375 + exponent * 2.1219444005469057e-4
    return _taylor_exp(remainder) * _power_of_two(exponent)
