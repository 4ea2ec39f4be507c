"""Local paths and fsspec URLs, and the few file operations that must be atomic."""

import os
import re
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.utils import get_protocol

from sparsedist.errors import StoreError

Url = str | os.PathLike[str]

# Those whose "create if absent" is one request, rather than a check and then a write.
_ATOMIC_PROTOCOLS = {"s3", "s3a", "gs", "gcs", "memory"}
_memory_lock = threading.Lock()


def is_local(url: Url) -> bool:
    return get_protocol(os.fspath(url)) in ("file", "local")


def absolute(url: Url) -> str:
    """`url` in a form that means the same in any working directory, with links resolved."""
    return os.path.realpath(locate(url)[1]) if is_local(url) else os.fspath(url).rstrip("/")


def redact(text: Url) -> str:
    """`text` without the user names, passwords and queries of any URLs in it."""
    text = re.sub(r"(?<=://)[^\s/@:]*(:[^\s@]*)?@", "***@", os.fspath(text))
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1?***", text)


def storage_options(url: Url) -> dict[str, Any]:
    if get_protocol(os.fspath(url)) not in ("s3", "s3a", "gs", "gcs"):
        return {}
    # A cached listing hides other writers' files, even from `exists`.
    options: dict[str, Any] = {"use_listings_cache": False}
    # With more, s3fs asks for each object's size before it reads it.
    return options | ({"max_concurrency": 1} if os.fspath(url).startswith("s3") else {})


def locate(url: Url) -> tuple[Any, str]:
    """The file system of `url`, and the path within it."""
    try:
        fs, path = fsspec.url_to_fs(os.fspath(url), **storage_options(url))
    except (ImportError, ValueError) as error:
        raise StoreError(f"cannot open {redact(url)}: {error}") from error
    return fs, path


def forget_credentials() -> None:
    """fsspec reuses each file system, with the credentials that it found when first used."""
    for file_system in fsspec.registry.values():
        file_system.clear_instance_cache()


def read_bytes(url: Url) -> bytes | None:
    """The file's content, or None if there is no such file."""
    fs, path = locate(url)
    try:
        return bytes(fs.cat_file(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_bytes(url: Url, content: bytes, *, exclusive: bool = False) -> None:
    """Write a file whole or not at all. If `exclusive`, raise `FileExistsError` if it exists."""
    fs, path = locate(url)
    if is_local(url):
        _write_local(Path(path), content, exclusive)
    elif not exclusive:
        fs.pipe_file(path, content)
    else:
        require_atomic(url)
        with _memory_lock:
            fs.pipe_file(path, content, mode="create")


def require_atomic(url: Url) -> None:
    if not is_local(url) and get_protocol(os.fspath(url)) not in _ATOMIC_PROTOCOLS:
        raise StoreError(f"{redact(url)} cannot commit atomically: use a local, S3 or GCS store")


def remove(url: Url) -> None:
    """Delete a file or a folder, if it is there."""
    fs, path = locate(url)
    with suppress(FileNotFoundError):
        # `fs.rm` would read brackets and stars in a remote name as a pattern.
        if is_local(url):
            fs.rm(path, recursive=True)
        else:
            for name in fs.find(path):
                fs.rm_file(name)


def discard(url: Url) -> None:
    """As `remove`, for scratch files: failing to clean up must not hide another error."""
    with suppress(Exception):
        remove(url)


def list_files(url: Url) -> dict[str, dict[str, Any]]:
    """The details of each file under `url`, by relative name. A lone file is named ''."""
    fs, path = locate(url)
    found = {path: fs.info(path)} if fs.isfile(path) else fs.find(path, detail=True)
    return {name.removeprefix(path).lstrip("/"): found[name] for name in sorted(found)}


def stamp(details: dict[str, Any]) -> str:
    """A file's ETag or time, with its size: whatever changes when it is rewritten."""
    marks = ("ETag", "etag", "mtime", "LastModified", "updated", "created")
    return f"{details['size']}-{next((details[key] for key in marks if key in details), '')}"


def refuse_overlap(output: Url, protected: Iterable[Url]) -> None:
    """Refuse an output that equals, holds or lies inside any of `protected`."""
    mine = _comparable(output)
    for url in protected:
        other = _comparable(url)
        if mine.startswith(other) or other.startswith(mine):
            relation = "is" if mine == other else "holds" if len(mine) < len(other) else "lies in"
            raise StoreError(
                f"the output {redact(output)} {relation} {redact(url)}, which is in use as an "
                "input or a store: choose another path"
            )


def _comparable(url: Url) -> str:
    fs, path = locate(absolute(url))
    return f"{fs.unstrip_protocol(path).rstrip('/')}/"


def _write_local(path: Path, content: bytes, exclusive: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.link if exclusive else os.replace)(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
