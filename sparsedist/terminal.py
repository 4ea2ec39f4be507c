"""What the command line shows: progress, results and stores."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from sparsedist.jobs.results import Result, scalars, show
from sparsedist.storage.places import redact

logger = logging.getLogger("sparsedist")
_LOG_SECONDS = 10


@contextmanager
def showing_progress() -> Iterator[None]:
    """A progress bar on a terminal, and log lines elsewhere."""
    # Here, so that commands which only print a store do not load the engine.
    from sparsedist.engine import progress

    console = Console(stderr=True)
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Working", total=None)

        def move(event: progress.Progress) -> None:
            bar.update(
                task, completed=event.iteration, total=event.max_iter + 1, description=str(event)
            )

        # Made inside the bar's block, so that lines are printed above it.
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            log = progress.throttled(logger.info, _LOG_SECONDS)
            with progress.listening(move if console.is_terminal else log):
                yield
        finally:
            logger.removeHandler(handler)


def print_result(result: Result) -> None:
    print(redact(str(result)))
    _print_pairs(result.figures)


def print_store(store: dict[str, Any]) -> None:
    for version in store["versions"]:
        print(f"Version {version['version']}, {version['created']}: {version['status']}")
        if version["status"] == "rejected":
            print(f"  {version['rejection']}")
    for version in store["versions"]:
        if version["version"] == store["current"]:
            print(f"\nThe current version is the Zarr group {version['url']}")
            for step in version.get("steps", []):
                print(f"\nParameters of {step['type']}")
                _print_pairs(step["parameters"])
            print("\nMetrics")
            _print_pairs(scalars(version["metrics"]))


def _print_pairs(pairs: dict[str, Any]) -> None:
    width = max(map(len, pairs), default=0)
    for name, value in pairs.items():
        print(f"  {name:<{width}}  {redact(show(value)):.200}", flush=True)
