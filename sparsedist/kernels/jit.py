"""The one set of Numba options that every kernel is compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL: Dask supplies the threads.

    Give tasks a plain function that calls the kernel. A kernel sent to a worker by itself is
    compiled there again, past the cache.
    """
    return cast(F, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a step of a kernel into its callers, so that vectors stay in registers.

    A step cannot allocate or return arrays: it is built without reference counting, whose atomic
    operations would otherwise run on every call.
    """
    return cast(F, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))
