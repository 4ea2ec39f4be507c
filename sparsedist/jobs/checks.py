"""What a job checks before any long work."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from sparsedist.errors import InputError, StoreError
from sparsedist.jobs.actions import Action
from sparsedist.jobs.applying import find_action, last_type
from sparsedist.jobs.source import Source, fixed_width
from sparsedist.jobs.spec import Apply, Job
from sparsedist.jobs.trained import Trained
from sparsedist.jobs.worker_checks import check_memory, check_packages, check_reach
from sparsedist.storage import places
from sparsedist.storage.files import SourceFile
from sparsedist.storage.outputs import check_replaceable
from sparsedist.storage.versions import Version, VersionedStore


class Checks:
    """Refuses a job whose remaining `steps` cannot succeed. Each input is opened once."""

    def __init__(self, job: Job, steps: Sequence[str]) -> None:
        self._job, self._source = job, cache(Source)
        self._ingest = job.ingest if "ingest" in steps else None
        self._train = job.train if "train" in steps else None
        self._apply = job.apply if "apply" in steps else None
        self._outputs = [each.output for each in (self._ingest, self._train, self._apply) if each]
        self._inputs = sorted({str(each.input) for each in (self._train, self._apply) if each})

    def places(self, files: Sequence[SourceFile]) -> None:
        """Missing input, an impossible action, and outputs that are unsafe or not writable."""
        if ingest := self._ingest:
            places.refuse_overlap(ingest.output, [file.url for file in files])
            for output in self._outputs:
                _refuse_inside_source(output, ingest.source)
            VersionedStore(ingest.output, "dataset").check_writable()
        if (train := self._train) and train.input:
            places.refuse_overlap(train.output, [train.input, *([ingest.output] if ingest else [])])
            VersionedStore(train.output, "model").check_writable()
            if not self._is_pending(train.input):
                self._source(train.input).require_zarr("train.input")
        if self._apply:
            self._apply_places(self._apply, files)
        for output in self._outputs:
            with _sentinel(output):
                pass

    def workers(self, client: Any) -> None:
        """Workers with other packages, or for which the job's paths mean something else."""
        check_packages(client)
        with ExitStack() as stack:
            probes = [stack.enter_context(_sentinel(output)) for output in self._outputs]
            check_reach(client, probes + [places.absolute(url) for url in self._inputs])

    def inputs(self, client: Any) -> list[str]:
        """Input that does not fit the workers or the model. Returns a line about each."""
        if self._apply and self._apply.model:
            self._apply_columns(self._apply)
        return [
            check_memory(client, source.dataset.X, source.url)
            if source.is_zarr
            else f"Files to read: {len(source.files):,}"
            for source in (self._source(url) for url in self._inputs if not self._is_pending(url))
        ]

    def _apply_places(self, spec: Apply, files: Sequence[SourceFile]) -> None:
        action, ingest, train = self._action(spec), self._job.ingest, self._job.train
        stores = [ingest and ingest.output, train and train.input, train and train.output]
        protected = [url for url in (*stores, spec.model) if isinstance(url, str)]
        protected += [file.url for file in files]
        for url in (str(spec.input), *action.also_reads()):
            protected += [url] if self._is_pending(url) else [url, *self._source(url).places()]
        if action.feeds_model and not (action.takes_files or self._is_pending(spec.input)):
            self._source(spec.input).require_zarr("apply.input")
        places.refuse_overlap(spec.output, protected)
        check_replaceable(spec.output)

    def _apply_columns(self, spec: Apply) -> None:
        source, train = self._source(spec.input), self._train
        if self._is_pending(source.url) or not (self._action(spec).feeds_model and source.is_zarr):
            return
        if not self._is_pending(spec.model):
            trained = Trained.read(_stored_version(spec))
            source.require_columns(trained.models[0].n_features_in_, trained.feature_names)
        elif train and spec.version is None and not self._is_pending(train.input):
            learnt = self._source(train.input).dataset
            if width := fixed_width(learnt):
                source.require_columns(width, learnt.feature_names)

    def _action(self, spec: Apply) -> Action:
        if spec.model is None:
            return find_action(spec, None)
        if self._train and self._is_pending(spec.model):
            return find_action(spec, self._train.model[-1].type)
        return find_action(spec, last_type(_stored_version(spec)))

    def _is_pending(self, url: str | None) -> bool:
        """Whether `url` is a store that an earlier step has yet to write."""
        made = [places.absolute(each.output) for each in (self._ingest, self._train) if each]
        return url is not None and places.absolute(url) in made


def _stored_version(spec: Apply) -> Version:
    return VersionedStore(str(spec.model), "model").get(spec.version)


def _refuse_inside_source(output: str, source: str | list[str]) -> None:
    """The next run would take the job's own output for input."""
    for pattern in [source] if isinstance(source, str) else source:
        fs, path = places.locate(pattern)
        if fs.isdir(path):
            places.refuse_overlap(output, [pattern])


@contextmanager
def _sentinel(output: str) -> Iterator[str]:
    """A small file as near `output` as can be without creating it."""
    url = places.absolute(output)
    parent = url if VersionedStore.kind_at(url) else url.rpartition("/")[0]
    if parent.endswith(":/"):
        raise InputError(f"{places.redact(output)} is a whole bucket: add a name within it")
    probe = f"{parent}/.sparsedist-probe-{uuid.uuid4().hex}"
    try:
        places.write_bytes(probe, b"probe")
    except (PermissionError, FileNotFoundError, FileExistsError, NotADirectoryError) as error:
        raise StoreError(f"cannot write {places.redact(output)}: {error}") from None
    try:
        yield probe
    finally:
        places.discard(probe)
