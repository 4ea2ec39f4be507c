"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from sparsedist import __version__
from sparsedist.errors import InputError, SparsedistError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

JobFile = Annotated[str, typer.Argument(metavar="JOB", help="A job file: a path or a URL.")]
Store = Annotated[str, typer.Argument(metavar="STORE", help="A model or data-set store.")]
Number = Annotated[int, typer.Argument(metavar="VERSION", help="As `inspect` lists it.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="A.B=VALUE", help="Change one setting of the job."),
]
Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="What {date} stands for. Default: today.")
]


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the release.")] = False,
) -> None:
    """Dictionary learning, matrix completion, mixtures, NPE and L1-RDA, on Dask and Zarr."""
    if version:
        print(__version__)


@app.command()
def run(
    job: JobFile,
    settings: Settings = None,
    date: Date = None,
    prefect: Annotated[
        bool, typer.Option("--prefect", help="Run as a flow; implied by PREFECT_API_URL.")
    ] = False,
) -> None:
    """Run a job."""
    with _importing():
        from sparsedist.jobs.loading import load_job
        from sparsedist.jobs.running import run_job
        from sparsedist.terminal import print_result, showing_progress

    overrides = _overrides(settings)
    loaded = load_job(job, overrides, date)
    if prefect or os.environ.get("PREFECT_API_URL") or loaded.secrets:
        with _importing():
            from sparsedist.flows import pipeline

        day: Any = date
        for result in pipeline(job, overrides, day):
            print_result(result)
    else:
        with showing_progress():
            run_job(loaded, print_result)


@app.command()
def check(job: JobFile, settings: Settings = None, date: Date = None) -> None:
    """Check a job, its input, its outputs and its cluster."""
    with _importing():
        from sparsedist.jobs.loading import load_job
        from sparsedist.jobs.running import Run

    loaded = load_job(job, _overrides(settings), date)
    with ExitStack() as stack:
        if loaded.secrets:
            from sparsedist.flows.definitions import secrets_in_environment

            stack.enter_context(secrets_in_environment(loaded.secrets))
        checked = stack.enter_context(Run(loaded))
        print(*checked.check(), f"Ready to {', '.join(checked.steps)}.", sep="\n")


@app.command()
def inspect(
    store: Store,
    as_json: Annotated[bool, typer.Option("--json", help="All versions in full.")] = False,
) -> None:
    """Show a store's versions, parameters and metrics."""
    with _importing():
        from sparsedist.jobs.inspecting import describe_store
        from sparsedist.terminal import print_store

    description = describe_store(store)
    if as_json:
        print(json.dumps(description, indent=2))
    else:
        print_store(description)


@app.command()
def report(
    store: Store,
    version: Annotated[int | None, typer.Option(help="Default: the current one.")] = None,
) -> None:
    """Open the current version's HTML report, or print its place."""
    from sparsedist.storage import places
    from sparsedist.storage.versions import VersionedStore

    models = VersionedStore(store, "model")
    chosen = models.get(version)
    url = models.report_url(chosen.url)
    if (page := places.read_bytes(url)) is None:
        raise InputError(f"version {chosen.number} has no report: it was not trained by a job")
    print(places.redact(url))
    if sys.stdout.isatty():
        if not places.is_local(url):
            # The browser reads the copy after we have gone.
            url = os.path.join(tempfile.mkdtemp(prefix="sparsedist-"), "report.html")
            places.write_bytes(url, page)
        typer.launch(url)


@app.command()
def rollback(
    store: Store,
    to: Annotated[int | None, typer.Option(help="Default: the one before the current.")] = None,
) -> None:
    """Make an earlier version current."""
    from sparsedist.storage.versions import VersionedStore

    print(f"Version {VersionedStore(store).rollback(to).number} is now current.")


@app.command()
def promote(store: Store, version: Number) -> None:
    """Make a version current although the quality gate rejected it."""
    from sparsedist.storage.versions import VersionedStore

    print(
        f"Version {VersionedStore(store, 'model').mark('promote', version).number} is now current."
    )


@app.command()
def readmit(store: Store, version: Number) -> None:
    """Let the next run try the input of a rejected version again."""
    from sparsedist.storage.versions import VersionedStore

    VersionedStore(store, "model").mark("readmit", version)
    print(f"The next run will try the input of version {version} again.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of job files, for an editor."""
    with _importing():
        from sparsedist.jobs.schema import job_schema

    print(json.dumps(job_schema(), indent=1))


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")] = Path("demo"),
) -> None:
    """Run the flows on a local cluster, on bundled real data."""
    with _importing():
        from sparsedist.demo import run_demo

    run_demo(folder, print)


@app.command("compile")
def compile_command() -> None:
    """Compile the kernels now, rather than on first use."""
    from sparsedist.precompile import compile_kernels

    compile_kernels(print)


def main() -> None:
    # On its way out, Python would search all that was imported for garbage, several times.
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        from sparsedist.jobs.retrying import is_transient
        from sparsedist.storage.places import redact

        # Anything else is a fault of ours, and its traceback is needed.
        from_storage = type(error).__module__.startswith("botocore")
        if not (
            isinstance(error, SparsedistError | OSError) or from_storage or is_transient(error)
        ):
            raise
        sys.exit(f"Error: {redact(str(error) or repr(error))}")


@contextmanager
def _importing() -> Iterator[None]:
    """Modules are never garbage, and searching them for it takes a quarter of the start-up."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _overrides(settings: list[str] | None) -> dict[str, Any]:
    from sparsedist.jobs.loading import parse_yaml

    overrides = {}
    for setting in settings or []:
        path, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set {path} lacks a value: write --set {path}=VALUE")
        # To YAML, a path that starts with {date} is a broken mapping.
        overrides[path] = text if "{date}" in text else parse_yaml(text, f"--set {path}")
    return overrides
