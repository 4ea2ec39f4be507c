"""Vectors of 32-bit words that each hold two 16-bit integers.

A CPU multiplies twice as many of these a cycle as it does float32.
"""

from typing import Any

from llvmlite import ir
from numba import types

from sparsedist.kernels.simd import intrinsic
from sparsedist.kernels.vector_type import VectorType, broadcast, call_llvm, llvm_suffix

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)


@intrinsic
def pack(_: Any, low: Any, high: Any) -> Any:
    """Round two float vectors, whose values must fit 16 bits, into the halves of words."""
    words = ir.VectorType(_INT32, low.lanes)

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        rint = f"llvm.rint.{llvm_suffix(low)}"
        a, b = (builder.fptosi(call_llvm(builder, rint, x.type, [x]), words) for x in args)
        return builder.or_(
            builder.and_(a, words([0xFFFF] * low.lanes)), builder.shl(b, words([16] * low.lanes))
        )

    return VectorType(types.int32, low.lanes)(low, high), generate


@intrinsic
def pair_products(_: Any, words: Any, word: Any) -> Any:
    """low × low + high × high, of each of `words` with one `word`."""
    count = 2 * words.lanes

    # LLVM knows this pattern, and makes it one instruction on x86.
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = args[0], broadcast(context, builder, args[1], signature.args[1], words)
        a, b = (
            builder.sext(
                builder.bitcast(each, ir.VectorType(_INT16, count)), ir.VectorType(_INT32, count)
            )
            for each in operands
        )
        products = builder.mul(a, b)
        low, high = (
            builder.shuffle_vector(products, products, args[0].type(list(range(half, count, 2))))
            for half in (0, 1)
        )
        return builder.add(low, high)

    return words(words, word), generate


@intrinsic
def as_floats(_: Any, integers: Any) -> Any:
    """An int32 vector as float32."""
    floats = VectorType(types.float32, integers.lanes)
    return floats(integers), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(floats)
    )
