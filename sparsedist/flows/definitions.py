"""The flows: one task for each step of a job."""

import datetime as dt
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

from prefect import flow, get_run_logger, task
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from sparsedist.errors import InputError
from sparsedist.flows.artifacts import publish_summary, showing_progress
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.results import Result
from sparsedist.jobs.retrying import RETRY_DELAYS, is_transient
from sparsedist.jobs.running import Run
from sparsedist.storage.places import forget_credentials

Job = str | Path | dict[str, Any]
Overrides = dict[str, Any] | None
Date = dt.date | None


@flow(name="sparsedist-pipeline")
def pipeline(job: Job, overrides: Overrides = None, date: Date = None) -> list[Result]:
    """Run every section of the job file at the URL `job`.

    `overrides` change single settings, as in `{"train.model.n_components": 8}`. `date` fills
    `{date}` in the job, and defaults to the day that the run was scheduled for.
    """
    return _run(job, overrides, date, None)


@flow(name="sparsedist-ingest")
def ingest(job: Job, overrides: Overrides = None, date: Date = None) -> Result:
    """Run the job's ingest section. The parameters are those of `pipeline`."""
    return _run(job, overrides, date, "ingest")[0]


@flow(name="sparsedist-train")
def train(job: Job, overrides: Overrides = None, date: Date = None) -> Result:
    """Run the job's train section. The parameters are those of `pipeline`."""
    return _run(job, overrides, date, "train")[0]


@flow(name="sparsedist-apply")
def apply(job: Job, overrides: Overrides = None, date: Date = None) -> Result:
    """Run the job's apply section. The parameters are those of `pipeline`."""
    return _run(job, overrides, date, "apply")[0]


def _run(source: Job, overrides: Overrides, date: Date, only: str | None) -> list[Result]:
    job = load_job(source, overrides, date or flow_run.scheduled_start_time)
    results: list[Result] = []
    with secrets_in_environment(job.secrets), Run(job, only) as run:
        try:
            for step in run.steps:
                results.append(_step_task(run, step)())
        except Exception as error:
            publish_summary(job, results, error)
            raise
    publish_summary(job, results)
    return results


def _step_task(run: Run, step: str) -> Any:
    # The same URL can hold new data, so nothing is cached; a step knows when it has nothing to do.
    @task(
        name=step,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=lambda _task, _run, state: is_transient(cast(BaseException, state.data)),
    )
    def run_step() -> Result:
        with showing_progress():
            result = run.step(step)
        get_run_logger().info("%s", result)
        return result

    return run_step


@contextmanager
def secrets_in_environment(blocks: Mapping[str, str]) -> Iterator[None]:
    """Put Prefect secrets in the environment, which local workers inherit, for this run."""
    values = {}
    for variable, block in blocks.items():
        try:
            secret: Any = Secret.load(block)
        except ValueError:
            raise InputError(f"secrets.{variable}: Prefect has no Secret block {block!r}") from None
        values[variable] = str(secret.get())
    with patch.dict(os.environ, values):
        forget_credentials()
        try:
            yield
        finally:
            forget_credentials()
