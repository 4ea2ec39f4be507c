"""Run a job's steps in order, on its cluster, trying again after passing faults."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

from sparsedist.errors import InputError
from sparsedist.jobs.applying import apply
from sparsedist.jobs.checks import Checks
from sparsedist.jobs.ingesting import ingest, input_files
from sparsedist.jobs.results import Result
from sparsedist.jobs.retrying import after_transient_faults
from sparsedist.jobs.spec import Job
from sparsedist.jobs.training import train
from sparsedist.storage import places
from sparsedist.storage.files import SourceFile

logger = logging.getLogger(__name__)

STEPS = ("ingest", "train", "apply")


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
        """Refuse a job that cannot succeed, freeze its list of files, and describe its input."""
        checks, ingests = Checks(self.job, self.steps), "ingest" in self.steps
        files = input_files(self.job) if ingests else []
        checks.places(files)
        self._connect()
        notes = [f"Files to ingest: {len(files):,}"] * ingests + checks.inputs(self._client)
        self._files = files
        return notes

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
            if self.steps[:2] == ["ingest", name]:
                # Only now is there a data set to look at.
                Checks(self.job, self.steps[1:]).inputs(self._client)
            version = self._ingested.get(places.absolute(section.input))
            return train(section, version) if name == "train" else apply(section, version)
        except BaseException:
            self._disconnect()
            raise

    def _connect(self) -> None:
        if self.job.cluster is None or self._client is not None:
            return
        from sparsedist.jobs.connecting import connected

        self._client = self._cluster.enter_context(connected(self.job.cluster))
        Checks(self.job, self.steps).workers(self._client)

    def _disconnect(self) -> None:
        self._client = None
        self._cluster.close()


def run_job(job: Job, report: Callable[[Result], None] = logger.info) -> Sequence[Result]:
    """Run every step without Prefect, passing each result to `report` as it comes."""
    retrying, results = after_transient_faults(), []
    with Run(job) as run:
        for step in run.steps:
            results.append(retrying(run.step, step))
            report(results[-1])
    return results
