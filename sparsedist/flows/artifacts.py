"""A run's progress and summary, as Prefect artifacts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from sparsedist.engine.progress import Progress, listening, throttled
from sparsedist.jobs.results import Result, show
from sparsedist.jobs.spec import Job
from sparsedist.storage import places

_UPDATE_SECONDS = 3


@contextmanager
def showing_progress() -> Iterator[None]:
    logger = get_run_logger()
    artifact: Any = create_progress_artifact(0.0, description="Starting")

    def update(percent: float, description: str) -> None:
        try:
            update_progress_artifact(artifact, percent, description)
        except Exception as error:
            # A fit must outlive a restart of the Prefect server.
            logger.warning("Could not report progress: %r", error)

    def on_step(event: Progress) -> None:
        logger.info("%s", event)
        update(100 * event.iteration / event.max_iter, _as_text(event))

    with listening(throttled(on_step, _UPDATE_SECONDS)):
        yield
    update(100.0, "Done")


def publish_summary(job: Job, results: Sequence[Result], error: Exception | None = None) -> None:
    lines = []
    for result in results:
        lines += [f"## {result.step}", "", _as_text(result.message), ""]
        rows = [f"| {_as_text(k)} | {_as_text(show(v))} |" for k, v in result.figures.items()]
        lines += ["| Figure | Value |", "|---|---|", *rows, ""] if rows else []
    if error is not None:
        lines += ["## Failed", "", _as_text(error)]
    # One key for each job, so that Prefect lists its runs together. Keys take no underscores.
    output = next(section.output for section in (job.train, job.apply, job.ingest) if section)
    slug = re.sub(r"[^a-z0-9]+", "-", output.rstrip("/").rpartition("/")[2].lower())
    create_markdown_artifact("\n".join(lines), key=f"sparsedist-{slug}".rstrip("-"))


def _as_text(value: object) -> str:
    """Users' names and paths, with nothing in them left to be read as Markdown or HTML."""
    text = " ".join(places.redact(str(value)).split())
    return re.sub(r"[\\`*_\[\]<>|#!&~]", lambda match: f"&#{ord(match[0])};", text)
