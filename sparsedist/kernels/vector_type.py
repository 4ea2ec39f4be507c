"""Teach Numba a SIMD vector type, with arithmetic and comparisons that broadcast scalars."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# Four wide accumulators must fit the register file with their operands: 16 registers on x86
# before AVX-512, and 32 from then on and on Arm.
WIDE_REGISTERS = 4 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 2

# Lets a * b + c become one fused instruction, and nothing else.
_FUSE = ("contract",)


class VectorType(types.Type):  # type: ignore[misc]
    """`lanes` numbers of one type, which LLVM keeps in as many registers as they need."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_of(dtype: Any, registers: int) -> VectorType:
    return VectorType(dtype, registers * REGISTER_BYTES * 8 // dtype.bitwidth)


def first_vector(*operands: Any) -> VectorType | None:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    """`value` as a `vector`: a scalar is cast and copied to every lane."""
    if given == vector:
        return value
    blank = ir.Constant(context.get_value_type(vector), None)
    scalar = context.cast(builder, value, given, vector.dtype)
    first_lane = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    all_first = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
    return builder.shuffle_vector(first_lane, blank, all_first)


def call_llvm(builder: Any, name: str, returns: Any, args: list[Any], **options: Any) -> Any:
    """Call the LLVM intrinsic `name`."""
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **options)


def llvm_suffix(vector: VectorType) -> str:
    kind = "f" if isinstance(vector.dtype, types.Float) else "i"
    return f"v{vector.lanes}{kind}{vector.dtype.bitwidth}"


def lanewise(emit: Callable[[Any, Any, Any, bool], Any], *, compares: bool = False) -> Any:
    """An intrinsic of two operands, from `emit(builder, left, right, is_float)`."""

    def define(_: Any, left: Any, right: Any) -> Any:
        vector = first_vector(left, right)
        if vector is None:
            return None

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = (
                broadcast(context, builder, value, given, vector)
                for value, given in zip(args, signature.args, strict=True)
            )
            return emit(builder, a, b, isinstance(vector.dtype, types.Float))

        result = VectorType(types.boolean, vector.lanes) if compares else vector
        return result(left, right), generate

    return intrinsic(define)


def compare(builder: Any, symbol: str, a: Any, b: Any, is_float: bool) -> Any:
    if not is_float:
        return builder.icmp_signed(symbol, a, b)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)


def _overload(operation: Any, *operators: Any) -> None:
    def choose(left: Any, right: Any) -> Any:
        if first_vector(left, right) is None:
            return None

        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


def _arithmetic(for_floats: str, for_integers: str) -> Any:
    return lanewise(
        lambda builder, a, b, is_float: (
            getattr(builder, for_floats)(a, b, flags=_FUSE)
            if is_float
            else getattr(builder, for_integers)(a, b)
        )
    )


def _comparison(symbol: str) -> Any:
    return lanewise(
        lambda builder, a, b, is_float: compare(builder, symbol, a, b, is_float), compares=True
    )


_overload(_arithmetic("fadd", "add"), operator.add, operator.iadd)
_overload(_arithmetic("fsub", "sub"), operator.sub, operator.isub)
_overload(_arithmetic("fmul", "mul"), operator.mul, operator.imul)
_overload(_arithmetic("fdiv", "sdiv"), operator.truediv, operator.itruediv)
_overload(lanewise(lambda builder, a, b, _: builder.and_(a, b)), operator.and_)
_overload(lanewise(lambda builder, a, b, _: builder.or_(a, b)), operator.or_)
_overload(_comparison("<"), operator.lt)
_overload(_comparison("<="), operator.le)
_overload(_comparison(">"), operator.gt)
_overload(_comparison(">="), operator.ge)
_overload(_comparison("=="), operator.eq)
_overload(_comparison("!="), operator.ne)
