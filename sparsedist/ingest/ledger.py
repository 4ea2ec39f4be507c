"""What a version records about its files, so that the next one need not parse them again."""

from typing import Any

from sparsedist.ingest.reader import Reader
from sparsedist.ingest.streams import shown
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.encoding import digest
from sparsedist.storage.files import SourceFile

# Raise this whenever the same file and options would give other rows than before.
_READING = 4


def entry(file: SourceFile) -> dict[str, Any]:
    return {"name": file.name, "url": shown(file), "stamp": file.stamp}


def identity(entry: dict[str, Any]) -> tuple[str, str]:
    return entry["url"], entry["stamp"]


def settings(reader: Reader, *more: Any) -> str:
    """A digest of all, but the files themselves, that decides which rows a file gives."""
    return digest(
        [_READING, reader.model_dump(mode="json", exclude={"source", "output", "keep"}), *more]
    )


def held(previous: Dataset | None, settings: str) -> list[dict[str, Any]]:
    """The entries of the files that `previous` holds, if it read them with these settings."""
    if previous is None or previous.attributes.get("settings") != settings:
        return []
    return list(previous.attributes["files"])
