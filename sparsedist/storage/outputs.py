"""Put a result at exactly the path given: stage it, and replace only what is ours.

A hidden manifest beside the result lists the files that we wrote, so the result itself stays plain
Zarr, Parquet or images.
"""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.versions import VersionedStore

# Staging folders older than this belong to runs that were killed.
_ABANDONED_SECONDS = 3 * 24 * 3600
_ROOT_METADATA = "zarr.json"


@contextmanager
def staged(url: places.Url, fingerprint: str | None = None) -> Iterator[str]:
    """Yield a new URL to write a file or a folder to, and move that to `url` if all goes well."""
    url = places.absolute(url)
    check_replaceable(url)
    _remove_abandoned(url)
    folder = _beside(url, f"staging-{int(time.time())}-{uuid.uuid4().hex[:8]}")
    staging = f"{folder}/{url.rpartition('/')[2]}"
    if places.is_local(url):
        Path(folder).mkdir(parents=True)
    try:
        yield staging
        old, new = check_replaceable(url), _inventory(staging)
    except BaseException:
        places.discard(folder)
        raise
    # Should the move be interrupted, the next run must know both sets of files as ours.
    _write_manifest(url, old + new, None)
    (_swap_local if places.is_local(url) else _copy_remote)(staging, url)
    _write_manifest(url, new, fingerprint)
    places.remove(folder)


def check_replaceable(url: places.Url) -> list[list[Any]]:
    """Refuse a path that holds anything we did not write; return its [name, size] pairs."""
    VersionedStore.refuse_inside(url)
    ours = {tuple(entry) for entry in _read_manifest(url)["files"]}
    present = _inventory(url)
    if foreign := [name for name, size in present if (name, size) not in ours]:
        what = f"holds {foreign[0]}, which" if foreign[0] else "is a file that"
        raise StoreError(
            f"{places.redact(url)} {what} sparsedist did not write: choose another path"
        )
    return present


def is_up_to_date(url: places.Url, fingerprint: str) -> bool:
    """Whether `url` holds, whole, the result that was staged with `fingerprint`."""
    manifest = _read_manifest(url)
    return bool(manifest["fingerprint"] == fingerprint and manifest["files"] == _inventory(url))


def _beside(url: places.Url, suffix: str) -> str:
    parent, _, name = places.absolute(url).rpartition("/")
    if not name or parent.endswith(":/"):
        parent, name = f"{parent}/", name or "root"
    return f"{parent}/.{name}.{suffix}".replace(":///", "://")


def _inventory(url: places.Url) -> list[list[Any]]:
    return [[name, details["size"]] for name, details in places.list_files(url).items()]


def _read_manifest(url: places.Url) -> Any:
    content = places.read_bytes(manifest := _beside(url, "sparsedist.json"))
    try:
        return json.loads(content) if content else {"files": [], "fingerprint": None}
    except ValueError:
        name = places.redact(manifest)
        raise StoreError(f"{name} is damaged: delete it and the result beside it") from None


def _write_manifest(url: str, files: list[list[Any]], fingerprint: str | None) -> None:
    content = json.dumps({"files": files, "fingerprint": fingerprint})
    places.write_bytes(_beside(url, "sparsedist.json"), content.encode())


def _swap_local(staging: str, url: str) -> None:
    # A file replaces a file in one step; a folder has to be moved aside first.
    if os.path.isdir(url) or (os.path.exists(url) and os.path.isdir(staging)):
        os.rename(url, f"{staging}.previous")
    try:
        os.replace(staging, url)
    except OSError:
        with suppress(OSError):
            os.rename(f"{staging}.previous", url)
        raise


def _copy_remote(staging: str, url: str) -> None:
    """Object stores cannot rename. A Zarr result opens only once its root metadata is back."""
    (fs, source), (_, target) = places.locate(staging), places.locate(url)
    names = list(places.list_files(staging))
    stale = [name for name in places.list_files(url) if name == _ROOT_METADATA or name not in names]
    for name in sorted(stale, key=lambda name: name != _ROOT_METADATA):
        fs.rm_file(f"{target}/{name}".rstrip("/"))
    for name in sorted(names, key=lambda name: name == _ROOT_METADATA):
        fs.cp_file(f"{source}/{name}".rstrip("/"), f"{target}/{name}".rstrip("/"))


def _remove_abandoned(url: str) -> None:
    fs, prefix = places.locate(_beside(url, "staging-"))
    with suppress(FileNotFoundError):
        for path in fs.ls(prefix.rpartition("/")[0], detail=False):
            began = path.removeprefix(prefix).partition("-")[0]
            if began.isdigit() and time.time() - int(began) > _ABANDONED_SECONDS:
                places.remove(fs.unstrip_protocol(path))
