"""Versioned stores, for models and ingested data sets.

A version is written under a fresh prefix and never changed. It is committed by creating the next
record of a log, only if that is absent, so readers see the old version or the new one.
"""

import json
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from sparsedist.errors import ConflictError, StoreError
from sparsedist.storage import places
from sparsedist.storage.nodes import FORMAT, check_format

Kind = Literal["model", "dataset"]
Action = Literal["commit", "reject", "rollback", "promote", "readmit", "remove"]

_MARKER = "sparsedist-store.json"
_READS_AT_ONCE = 16
_NOUNS = {"model": "a model store", "dataset": "an ingested data set"}


class Version(BaseModel):
    """One immutable version. `url` is its Zarr group."""

    number: int
    prefix: str = Field(pattern=r"^versions/[\w-]+$")
    parent: int | None  # the version that was current when the run began
    fingerprint: str | None  # of the run's input and parameters
    created: datetime
    rejection: str | None = None  # why the quality gate kept it from becoming current
    sources: list[str] = []  # the input files to skip for as long as it stands rejected
    url: str = Field(default="", exclude=True)


class Record(BaseModel):
    """An entry of the log: what was done to which version, and where that left the store."""

    action: Action
    version: Version
    current: Version | None
    newest: int
    time: datetime


class Draft(NamedTuple):
    """A place to write the next version, and the state of the store when it was opened."""

    url: str
    base: Version | None
    log_length: int


class VersionedStore:
    def __init__(self, url: places.Url, kind: Kind | None = None) -> None:
        self.url, self._name = places.absolute(url), places.redact(url)
        found = self.kind_at(self.url)
        if kind and found and kind != found:
            raise StoreError(f"{self._name} is {_NOUNS[found]}, not {_NOUNS[kind]}")
        self.kind = kind or found
        self._records: dict[int, Record] = {}  # a record never changes

    @staticmethod
    def kind_at(url: places.Url) -> Kind | None:
        """What the store at `url` holds, or None if it is no store."""
        if (content := places.read_bytes(f"{places.absolute(url)}/{_MARKER}")) is None:
            return None
        try:
            marker = json.loads(content)
            check_format(marker["format"], url)
            kind: Kind = marker["kind"]
        except (ValueError, KeyError):
            raise StoreError(f"{_MARKER} of {places.redact(url)} is damaged") from None
        return kind

    @classmethod
    def refuse_inside(cls, url: places.Url) -> None:
        """Refuse to write within a versioned store or a Zarr array."""
        parent = places.absolute(url)
        while (parent := parent.rpartition("/")[0]) and not parent.endswith(":/"):
            # Permission to look may end above the output.
            with suppress(PermissionError):
                metadata = places.read_bytes(f"{parent}/zarr.json") or b""
                in_array = b'"chunk_grid"' in metadata and b'"group"' not in metadata
                if in_array or places.read_bytes(f"{parent}/.zarray") or cls.kind_at(parent):
                    inner, outer = places.redact(url), places.redact(parent)
                    raise StoreError(f"{inner} lies in the store {outer}: choose another path")

    def log(self, start: int = 0) -> list[Record]:
        """The records from the `start`-th on, oldest first."""
        # Years of nightly runs leave thousands, and on S3 each is a request.
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            return list(pool.map(self._read, range(start + 1, self._log_length() + 1)))

    def head(self) -> Record | None:
        return self._read(length) if (length := self._log_length()) else None

    def current(self) -> Version | None:
        return head.current if (head := self.head()) else None

    def versions(self) -> dict[int, tuple[Version, Action]]:
        """Each version that is still stored, with the last thing done to it."""
        latest = {each.version.number: (each.version, each.action) for each in self.log()}
        return {number: each for number, each in sorted(latest.items()) if each[1] != "remove"}

    def get(self, number: int | None = None) -> Version:
        """The current version, or the one with this `number`."""
        if (head := self.head()) is None:
            raise StoreError(f"there is no committed {self.kind or 'store'} at {self._name}")
        if number is None and head.current:
            return head.current
        if number not in (versions := self.versions()):
            wanted = "current version" if number is None else f"version {number}"
            stored = ", ".join(map(str, versions))
            raise StoreError(f"{self._name} has no {wanted}; its versions are {stored}")
        return versions[number][0]

    def report_url(self, version_url: str) -> str:
        """Outside the version's group, which holds nothing but Zarr."""
        return f"{self.url}/reports/{version_url.rpartition('/')[2]}.html"

    def check_writable(self) -> None:
        """Refuse a place that holds other files, or on which commits are not atomic."""
        places.require_atomic(self.url)
        if self.kind_at(self.url) is None:
            self.refuse_inside(self.url)
            others = [name for name in places.list_files(self.url) if _MARKER not in name]
            # Another run may have made the store in the meantime.
            if others and self.kind_at(self.url) is None:
                raise StoreError(f"{self._name} holds files but is no store: choose another path")

    def create(self) -> None:
        self.check_writable()
        if self.kind_at(self.url) is None:
            marker = json.dumps({"format": FORMAT, "kind": self.kind}).encode()
            with suppress(FileExistsError):
                places.write_bytes(f"{self.url}/{_MARKER}", marker, exclusive=True)

    def draft(self) -> Draft:
        self.create()
        length = self._log_length()
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}"
        base = self._read(length).current if length else None
        return Draft(f"{self.url}/versions/{name}", base, length)

    def commit(
        self,
        draft: Draft,
        fingerprint: str | None = None,
        *,
        builds_on_base: bool = False,
        rejection: str | None = None,
        sources: Sequence[str] = (),
    ) -> Version:
        """Add the draft as a version, and make it current unless there is a `rejection`.

        If a run with the same `fingerprint` got there first, its version is returned instead. If
        the draft `builds_on_base` and that is no longer current, `ConflictError` is raised.
        """
        prefix = draft.url.removeprefix(f"{self.url}/")

        def next_record(head: Record | None) -> Record | Version:
            for record in self.log(draft.log_length):
                same_run = fingerprint is not None and record.version.fingerprint == fingerprint
                added = record.action in ("commit", "reject")
                if record.version.prefix == prefix or (same_run and added):
                    return record.version
            current = head.current if head else None
            if builds_on_base and current != draft.base:
                raise ConflictError(f"another run changed {self._name} while this one built on it")
            version = Version(
                number=head.newest + 1 if head else 1,
                prefix=prefix,
                parent=draft.base.number if draft.base else None,
                fingerprint=fingerprint,
                created=datetime.now(UTC),
                rejection=rejection,
                sources=list(sources),
                url=draft.url,
            )
            return Record(
                action="reject" if rejection else "commit",
                version=version,
                current=current if rejection else version,
                newest=version.number,
                time=version.created,
            )

        try:
            version = self._append(next_record)
        except ConflictError:
            self.delete_files(draft.url)
            raise
        if version.prefix != prefix:
            self.delete_files(draft.url)
        return version

    def delete_files(self, version_url: str) -> None:
        """Delete a draft, or a version that the log has as removed, with its report."""
        places.remove(version_url)
        places.remove(self.report_url(version_url))

    def rollback(self, number: int | None = None) -> Version:
        """Make a version current again: by default, the last accepted one before the current."""
        if number is None:
            current = self.get().number
            accepted = {each.current.number for each in self.log() if each.current}
            if not (earlier := [n for n in self.versions() if n < current and n in accepted]):
                raise StoreError(f"{self._name} has no version before {current} to roll back to")
            number = earlier[-1]
        return self.mark("rollback", number)

    def mark(self, action: Action, number: int) -> Version:
        """Record an action on a stored version. A rollback or a promotion makes it current."""

        def next_record(head: Record | None) -> Record:
            version = self.get(number)
            assert head is not None
            if action == "remove" and version == head.current:
                raise ConflictError(f"version {number} of {self._name} is current")
            if action == "readmit" and self.versions()[number][1] != "reject":
                raise StoreError(f"version {number} of {self._name} does not stand rejected")
            current = version if action in ("rollback", "promote") else head.current
            now = datetime.now(UTC)
            return Record(
                action=action, version=version, current=current, newest=head.newest, time=now
            )

        return self._append(next_record)

    def _append(self, next_record: Callable[[Record | None], Record | Version]) -> Version:
        while True:
            length = self._log_length()
            record = next_record(self._read(length) if length else None)
            if isinstance(record, Version):
                return record
            with suppress(FileExistsError):
                content = record.model_dump_json(indent=2).encode()
                places.write_bytes(self._record_url(length + 1), content, exclusive=True)
                return record.version

    def _record_url(self, number: int) -> str:
        return f"{self.url}/log/{number:08d}.json"

    def _log_length(self) -> int:
        fs, path = places.locate(f"{self.url}/log")
        try:
            names = [name.rpartition("/")[2] for name in fs.ls(path, detail=False)]
        except (FileNotFoundError, NotADirectoryError):
            return 0
        stems = (name.removesuffix(".json") for name in names)
        return max((int(stem) for stem in stems if stem.isdigit()), default=0)

    def _read(self, number: int) -> Record:
        if number in self._records:
            return self._records[number]
        try:
            record = Record.model_validate_json(places.read_bytes(self._record_url(number)) or b"")
        except ValidationError:
            raise StoreError(f"record {number} of {self._name}/log is damaged or missing") from None
        for version in filter(None, (record.version, record.current)):
            version.url = f"{self.url}/{version.prefix}"
        self._records[number] = record
        return record
