"""Find users' input files."""

import glob
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sparsedist.errors import InputError
from sparsedist.storage import places

_NOT_DATA = re.compile(
    r"|\..*|~\$.*|_SUCCESS|_(common_)?metadata|_temporary|_(started|committed)_\d+"
    r"|__MACOSX|Thumbs\.db|desktop\.ini|_spark_metadata|.*(~|\._COPYING_|\.crdownload)"
)


class SourceFile(NamedTuple):
    url: str  # absolute
    name: str  # relative to the folder or the pattern that found it
    size: int
    stamp: str  # changes when the file is rewritten


class NoFilesError(InputError):
    """A source matches nothing."""


def find_files(source: str | Sequence[str]) -> list[SourceFile]:
    """The files that paths, folders or glob patterns name: in their order, and then by name.

    Folders and patterns pass over hidden files and markers such as `_SUCCESS`.
    """
    patterns = [source] if isinstance(source, str) else source
    found = {file.url: file for pattern in patterns for file in _matches(pattern)}
    return list(found.values())


def _matches(pattern: str) -> list[SourceFile]:
    fs, path = places.locate(pattern)
    if fs.isfile(path):
        return [_describe(fs, pattern, path, path.rpartition("/")[2], fs.info(path))]
    if fs.isdir(path) or not glob.has_magic(path):
        root, found = path, fs.find(path, detail=True)
    else:
        parts = path.split("/")
        root = "/".join(parts[: [glob.has_magic(part) for part in parts].index(True)])
        found = fs.glob(path, detail=True)
        for folder in [name for name, details in found.items() if details["type"] == "directory"]:
            found |= fs.find(folder, detail=True)
    files = [
        _describe(fs, pattern, each, name, fs.info(each) if details.get("islink") else details)
        for each, details in sorted(found.items(), key=lambda item: _by_name(item[0]))
        if is_data(name := each.removeprefix(root).lstrip("/")) and details["type"] != "directory"
    ]
    if not files:
        raise NoFilesError(f"no files match {places.redact(pattern)}")
    return files


def _by_name(path: str) -> tuple[str, str]:
    """Numbers count by value, so that day10 is later than day9."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path), path


def is_data(name: str) -> bool:
    """Whether a relative path is other than a folder, a hidden file or a tool's leftover."""
    return not any(_NOT_DATA.fullmatch(part) for part in name.split("/"))


def _describe(fs: Any, pattern: str, path: str, name: str, details: dict[str, Any]) -> SourceFile:
    url = path if places.is_local(pattern) else fs.unstrip_protocol(path)
    return SourceFile(url, name, details["size"], places.stamp(details))
