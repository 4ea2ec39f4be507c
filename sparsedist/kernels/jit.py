"""The one set of Numba options that every kernel is compiled with, and how kernels are cached."""

import logging
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
logger = logging.getLogger(__name__)

# Sums may be reordered and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL: Dask supplies the threads.

    Give tasks a plain function that calls the kernel. A kernel sent to a worker by itself is
    compiled there again, past the cache.
    """
    # Numba's cache goes by this name and watches only the kernel's own file. After an upgrade it
    # would otherwise serve code with the old steps of other files inlined.
    function.__qualname__ += f"_{_checksum_of_imports(function.__module__):08x}"
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _say_once("Kernels will compile on every run: set NUMBA_CACHE_DIR to a writable folder")
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a step of a kernel into its callers, so that vectors stay in registers.

    A step cannot allocate or return arrays: it is built without reference counting, whose atomic
    operations would otherwise run on every call. Python cannot call it, which saves compiling.
    """
    return cast(F, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


@cache
def _checksum_of_imports(module: str) -> int:
    """Of the files that `module` draws on, in its own package and in this one."""
    near = ".".join(module.split(".")[:2]), str(__package__)
    found, pending = set(), [module]
    while pending:
        for value in list(vars(sys.modules[pending.pop()]).values()):
            source = getattr(value, "__module__", None) or ""
            if source not in found and source.startswith(near):
                found.add(source)
                pending.append(source)
    files = (Path(str(sys.modules[name].__file__)) for name in sorted(found - {module}))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once for each algorithm whose kernels are not in the cache."""

    def on_start(self, compiling: Any) -> None:
        package = compiling.data["dispatcher"].py_func.__module__.split(".")
        if package[0] == "sparsedist" and package[1] not in ("kernels", "jobs"):
            _say_once(f"Compiling the {package[1]} kernels for this CPU; later runs reuse them")

    def on_end(self, compiling: Any) -> None:
        pass


@cache
def _say_once(message: str) -> None:
    logger.warning(message)


event.register("numba:compile", _CompileNotice())
