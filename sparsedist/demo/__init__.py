"""The flows on a two-worker cluster, on the photographs and digits that scikit-learn ships."""

import logging
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from sparsedist.jobs.results import Result
from sparsedist.storage.outputs import staged

# Modules of this package. Each has `run(folder, run_job) -> str`: it makes its input under
# `folder`, runs its jobs, and returns a line about the outcome. It can be run again.
PIECES = ("mixture", "completion", "dictionary", "embedding", "linear")

# Takes a name and a job's sections; saves them as a job file, and runs the pipeline flow on it.
RunJob = Callable[[str, dict[str, Any]], list[Result]]


def run_demo(folder: Path, say: Callable[[str], None], pieces: tuple[str, ...] = PIECES) -> None:
    from sparsedist.engine.cluster import local_cluster
    from sparsedist.flows import pipeline

    folder = folder.resolve()
    reports: list[str] = []

    def run_job(name: str, job: dict[str, Any]) -> list[Result]:
        path = folder / "jobs" / f"{name}.yaml"
        with staged(path) as staging:
            YAML().dump(job, Path(staging))
        results = pipeline(str(path), {"cluster.address": cluster.scheduler_address})
        reports.extend(each.figures["report"] for each in results if "report" in each.figures)
        return results

    with local_cluster(n_workers=2, threads_per_worker=1) as cluster:
        outcomes = [
            import_module(f"{__name__}.{name}").run(folder / name, run_job) for name in pieces
        ]
    # Or the last word would be Prefect's, about stopping its temporary server.
    logging.getLogger("prefect").setLevel(logging.WARNING)
    say("\n".join(["", *outcomes, "", f"The job files are in {folder / 'jobs'}. Reports:"]))
    say("\n".join(f"  {report}" for report in dict.fromkeys(reports)))
