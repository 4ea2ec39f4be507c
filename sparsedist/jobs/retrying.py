"""Which faults pass, and how often work is tried again after them."""

import errno
import logging

from tenacity import (
    RetryCallState,
    Retrying,
    retry,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_attempt,
    wait_chain,
    wait_fixed,
)

from sparsedist.errors import ConflictError
from sparsedist.storage.places import redact

logger = logging.getLogger(__name__)

RETRY_DELAYS = [2.0, 15.0, 60.0]
# By name, as their packages may not be installed.
_TRANSIENT_NAMES = {
    "CancelledError",
    "ClosedClientError",
    "CommClosedError",
    "ConnectionError",
    "FutureCancelledError",
    "FuturesCancelledError",
    "HTTPClientError",
    "KilledWorker",
    "TimeoutError",
}
# s3fs reports throttling as EBUSY, and a server's own fault as EREMOTEIO.
_TRANSIENT_ERRNOS = {
    errno.EBUSY,
    errno.EAGAIN,
    errno.ESTALE,
    getattr(errno, "EREMOTEIO", errno.EIO),
}

# A run that built on a version and lost the race to commit does its work again on the winner's.
redo_on_conflict = retry(
    retry=retry_if_exception_type(ConflictError), stop=stop_after_attempt(5), reraise=True
)


def is_transient(error: BaseException) -> bool:
    """Whether trying again may help. The next attempt resumes from the checkpoint."""
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & _TRANSIENT_NAMES) or getattr(error, "errno", None) in _TRANSIENT_ERRNOS


def after_transient_faults() -> Retrying:
    """Calls a function, and again after each of the delays while its faults are transient."""
    return Retrying(
        retry=retry_if_exception(is_transient),
        stop=stop_after_attempt(len(RETRY_DELAYS) + 1),
        wait=wait_chain(*map(wait_fixed, RETRY_DELAYS)),
        before_sleep=_log_retry,
        reraise=True,
    )


def _log_retry(state: RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    logger.warning("Trying again in %g s after: %s", state.upcoming_sleep, redact(repr(error)))
