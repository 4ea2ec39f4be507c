"""Arrow strings as kernels see them."""

from typing import Any

import numpy as np
from numba import types

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import intrinsic

_u64 = np.uint64


def string_parts(text: Any) -> tuple[Array, Array]:
    """The offsets (n + 1,) and the bytes of an Arrow string array, as read-only views."""
    _, offsets, data = text.buffers()
    views = (
        np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset),
        np.frombuffer(data or b"", np.uint8),
    )
    for view in views:
        view.flags.writeable = False
    return views


def is_empty(text: Any) -> Array:
    offsets = string_parts(text)[0]
    return np.asarray(offsets[1:] == offsets[:-1])


@intrinsic
def _load_word(_: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(types.uint64)
        address = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(address, kind.as_pointer()), align=1, typ=kind)

    return types.uint64(data, types.uint64), generate


@inline
def word_at(data: Array, at: Any) -> Any:
    """The eight bytes from `at` on as a little-endian uint64, with zeros past the end of `data`."""
    if at + _u64(8) <= _u64(len(data)):
        return _load_word(data, at)
    word, end = _u64(0), _u64(len(data))
    while end > at:
        end -= _u64(1)
        word = word << _u64(8) | _u64(data[end])
    return word


@inline
def first_bytes(word: Any, count: Any) -> Any:
    """The word with all but its first `count` < 8 bytes cleared."""
    return word & ((_u64(1) << _u64(8) * count) - _u64(1))
