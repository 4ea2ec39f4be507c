"""Keep each task on one thread: Dask supplies the parallelism."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from sparsedist.arrays import read_only
from sparsedist.engine.memory import watch_this_worker

inside_task = ContextVar("inside_task", default=False)

_lock = threading.Lock()
_users = 0
_limit: Any = None


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread. Users are counted, so overlapping ones restore the right value."""
    global _users, _limit
    with _lock:
        if _users == 0:
            _limit = _blas().limit(limits=1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.restore_original_limits()


def run_task(function: Callable[..., Any], *args: Any) -> Any:
    """Run `function` serially. Its inputs are read-only, as a retry must find them unchanged."""
    watch_this_worker()
    token = inside_task.set(True)
    try:
        with serial_blas():
            return function(*read_only(args))
    finally:
        inside_task.reset(token)
