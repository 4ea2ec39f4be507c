"""The ingest step: users' files to the next version of a data set."""

from sparsedist.jobs.results import Result
from sparsedist.jobs.retention import tidy
from sparsedist.jobs.retrying import redo_on_conflict
from sparsedist.jobs.spec import Job
from sparsedist.storage import places
from sparsedist.storage.datasets import finish_dataset, open_version
from sparsedist.storage.encoding import digest
from sparsedist.storage.files import NoFilesError, SourceFile
from sparsedist.storage.versions import VersionedStore


def input_files(job: Job) -> list[SourceFile]:
    """The files to ingest. Only a running daily job may find none."""
    assert job.ingest is not None
    try:
        return job.ingest.files()
    except NoFilesError:
        daily = job.train is not None and job.train.recipe.incremental
        if daily and VersionedStore(job.ingest.output, "dataset").current():
            return []
        raise


@redo_on_conflict
def ingest(job: Job, files: list[SourceFile]) -> Result:
    assert job.ingest is not None
    reader, store = job.ingest, VersionedStore(job.ingest.output, "dataset")
    if not files:
        return Result("ingest", False, "nothing to do: no files have arrived", {})
    options = reader.model_dump(mode="json", exclude={"source", "output", "keep"})
    fingerprint = digest([options, list(map(list, files))])
    draft = store.draft()
    if draft.base is not None and draft.base.fingerprint == fingerprint:
        message = f"nothing to do: version {draft.base.number} of {reader.output} has these files"
        return Result("ingest", False, message, {"version": draft.base.number})
    if draft.base is not None and (head := store.head()) and head.action == "rollback":
        # A rerun must not undo a rollback.
        newest = store.get(head.newest)
        if newest.fingerprint == fingerprint:
            message = f"nothing to do: version {newest.number} had these files, and was rolled back"
            return Result("ingest", False, message, {"version": draft.base.number})
    try:
        previous = open_version(draft.base) if draft.base else None
        attributes = reader.write(files, draft.url, previous)
        finish_dataset(draft.url, attributes)
    except BaseException:
        places.discard(draft.url)
        raise
    version = store.commit(draft, fingerprint, builds_on_base=True)
    tidy(store, reader.keep)
    shape = " × ".join(f"{size:,}" for size in open_version(version).X.shape)
    figures = {"version": version.number, "files": len(files), **attributes.get("summary", {})}
    return Result(
        "ingest", True, f"{shape} as version {version.number} of {reader.output}", figures
    )
