"""Vectors of 32-bit words that each hold two 16-bit integers, or four of 8 bits.

A CPU multiplies twice as many of the first a cycle as it does float32, and some four times as many
of the second.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features

from sparsedist.kernels.simd import intrinsic
from sparsedist.kernels.vector_type import VectorType, broadcast, call_llvm, lanewise, llvm_suffix

MULTIPLIES_BYTES = "+avx512vnni" in (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_INT32 = ir.IntType(32)


@intrinsic
def pack(_: Any, floats: Any) -> Any:
    """Round a tuple of two or four float vectors, whose values must fit, into one of words."""
    lanes, width = floats.dtype.lanes, 32 // len(floats)
    words = ir.VectorType(_INT32, lanes)

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        packed, rint = words(None), f"llvm.rint.{llvm_suffix(floats.dtype)}"
        for at in range(len(floats)):
            x = builder.extract_value(args[0], at)
            whole = builder.fptosi(call_llvm(builder, rint, x.type, [x]), words)
            low = builder.and_(whole, words([2**width - 1] * lanes))
            packed = builder.or_(packed, builder.shl(low, words([at * width] * lanes)))
        return packed

    return VectorType(types.int32, lanes)(floats), generate


# (words, mask): the words with the mask's bits inverted.
flip = lanewise(lambda builder, words, mask, _: builder.xor(words, mask))


def _multiply_and_add_halves(builder: Any, sums: Any, words: Any, others: Any) -> Any:
    """LLVM knows this pattern, and makes it one instruction on x86."""
    narrow, wide = (ir.VectorType(ir.IntType(n), 2 * sums.type.count) for n in (16, 32))
    products = builder.mul(
        *(builder.sext(builder.bitcast(x, narrow), wide) for x in (words, others))
    )
    places = (sums.type(list(range(first, wide.count, 2))) for first in (0, 1))
    terms = [builder.shuffle_vector(products, products, place) for place in places]
    return builder.add(sums, builder.add(*terms))


def _multiply_and_add_bytes(builder: Any, sums: Any, words: Any, others: Any) -> Any:
    """The same for bytes, a register at a time. It needs `MULTIPLIES_BYTES`."""

    def lanes(one: Any, other: Any, start: int, count: int) -> Any:
        mask = ir.VectorType(_INT32, count)(list(range(start, start + count)))
        return builder.shuffle_vector(one, other, mask)

    if sums.type.count == 16:
        return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, [sums, others, words])
    half = sums.type.count // 2
    low, high = (
        _multiply_and_add_bytes(builder, *(lanes(x, x, at, half) for x in (sums, words, others)))
        for at in (0, half)
    )
    return lanes(low, high, 0, 2 * half)


def _adder(multiply_and_add: Any) -> Any:
    def define(_: Any, sums: Any, words: Any, word: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            others = broadcast(context, builder, args[2], signature.args[2], words)
            return multiply_and_add(builder, args[0], args[1], others)

        return sums(sums, words, word), generate

    return intrinsic(define)


# (sums, words, word): add the dot product of each of `words` with one `word`, whose bytes count as
# unsigned.
add_half_products = _adder(_multiply_and_add_halves)
add_byte_products = _adder(_multiply_and_add_bytes)


@intrinsic
def as_floats(_: Any, integers: Any) -> Any:
    """An int32 vector as float32."""
    floats = VectorType(types.float32, integers.lanes)
    return floats(integers), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(floats)
    )
