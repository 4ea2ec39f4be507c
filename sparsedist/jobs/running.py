"""Run a job's steps in order, on its cluster, trying again after passing faults."""

import errno
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from typing import Any, Self

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_chain,
    wait_fixed,
)

from sparsedist.errors import InputError
from sparsedist.jobs.actions import Source
from sparsedist.jobs.applying import apply
from sparsedist.jobs.checks import check_memory, check_places, check_workers
from sparsedist.jobs.ingesting import ingest, input_files
from sparsedist.jobs.results import Result
from sparsedist.jobs.spec import Job
from sparsedist.jobs.training import train
from sparsedist.storage import places
from sparsedist.storage.files import SourceFile

logger = logging.getLogger(__name__)

STEPS = ("ingest", "train", "apply")
RETRY_DELAYS = [2.0, 15.0, 60.0]
# By name, as their packages may not be installed.
_TRANSIENT_NAMES = {
    "ClosedClientError",
    "CommClosedError",
    "ConnectionError",
    "FutureCancelledError",
    "FuturesCancelledError",
    "HTTPClientError",
    "KilledWorker",
    "TimeoutError",
    CancelledError.__name__,
}
# s3fs reports throttling as EBUSY, and a server's own fault as EREMOTEIO.
_TRANSIENT_ERRNOS = {
    errno.EBUSY,
    errno.EAGAIN,
    errno.ESTALE,
    getattr(errno, "EREMOTEIO", errno.EIO),
}


def is_transient(error: BaseException) -> bool:
    """Whether trying again may help. The next attempt resumes from the checkpoint."""
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & _TRANSIENT_NAMES) or getattr(error, "errno", None) in _TRANSIENT_ERRNOS


class Run:
    """One run of a job. It holds the cluster between steps, and joins it afresh after a fault."""

    def __init__(self, job: Job, only: str | None = None) -> None:
        self.job = job
        self.steps = [step for step in STEPS if getattr(job, step) and only in (None, step)]
        if not self.steps:
            raise InputError(f"the job has no {only} section")
        self._files: list[SourceFile] | None = None
        # Later steps read the version that this run ingested: another run may replace it.
        self._ingested: dict[str, int | None] = {}
        self._cluster = ExitStack()
        self._client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._disconnect()

    def check(self) -> list[str]:
        """Refuse a job that cannot succeed, freeze its list of files, and describe its needs."""
        if self._files is None:
            files = input_files(self.job) if "ingest" in self.steps else []
            check_places(self.job, self.steps, files)
            self._files = files
        self._connect()
        made = self.job.ingest.output if self.job.ingest and "ingest" in self.steps else None
        inputs = {getattr(self.job, step).input for step in self.steps if step != "ingest"}
        notes = [f"{len(self._files):,} files to ingest"] if made else []
        return notes + [self._check_memory(url) for url in sorted(inputs - {made})]

    def step(self, name: str) -> Result:
        try:
            if self._files is None:
                self.check()
            self._connect()
            section = getattr(self.job, name)
            if name == "ingest":
                result = ingest(self.job, self._files or [])
                self._ingested[places.absolute(section.output)] = result.figures.get("version")
                return result
            if self._client is not None:
                self._check_memory(section.input)
            version = self._ingested.get(places.absolute(section.input))
            return train(section, version) if name == "train" else apply(section, version)
        except BaseException:
            self._disconnect()
            raise

    def _check_memory(self, url: str) -> str:
        source = Source(url)
        if source.is_zarr:
            return check_memory(url, self._client)
        return f"{len(source.files):,} files to read"

    def _connect(self) -> None:
        if self.job.cluster is None or self._client is not None:
            return
        from sparsedist.jobs.connecting import connected

        self._client = self._cluster.enter_context(connected(self.job.cluster))
        check_workers(self.job, self.steps, self._client)

    def _disconnect(self) -> None:
        self._client = None
        self._cluster.close()


def run_job(job: Job, report: Callable[[Result], None] = logger.info) -> Sequence[Result]:
    """Run every step without Prefect, passing each result to `report` as it comes."""
    retrying = Retrying(
        retry=retry_if_exception(is_transient),
        stop=stop_after_attempt(len(RETRY_DELAYS) + 1),
        wait=wait_chain(*map(wait_fixed, RETRY_DELAYS)),
        before_sleep=_log_retry,
        reraise=True,
    )
    results = []
    with Run(job) as run:
        for step in run.steps:
            results.append(retrying(run.step, step))
            report(results[-1])
    return results


def _log_retry(state: RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    logger.warning(
        "Trying again in %g s after: %s", state.upcoming_sleep, places.redact(repr(error))
    )
