"""Describe a versioned store."""

from typing import Any

from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.datasets import open_version
from sparsedist.storage.models import read_summary
from sparsedist.storage.versions import Version, VersionedStore


def describe_store(url: str) -> dict[str, Any]:
    """The store's versions with their parameters and metrics, as JSON."""
    store = VersionedStore(url)
    if not (versions := store.versions()):
        raise StoreError(f"there is no committed store at {places.redact(url)}")
    current = store.current()
    statuses = {"reject": "rejected", "readmit": "readmitted"}
    return {
        "kind": store.kind,
        "current": current and current.number,
        "url": current and places.redact(current.url),
        "versions": [
            {
                "version": number,
                "status": "current" if version == current else statuses.get(action, "stored"),
                "created": version.created.isoformat(timespec="seconds"),
                "parent": version.parent,
                "rejection": version.rejection,
                "url": places.redact(version.url),
                **_content(store, version),
            }
            for number, (version, action) in versions.items()
        ],
    }


def _content(store: VersionedStore, version: Version) -> dict[str, Any]:
    # A damaged version must not hide the sound ones that one could roll back to.
    try:
        if store.kind == "model":
            return read_summary(version.url)
        data = open_version(version)
    except StoreError as error:
        return {"metrics": {"damaged": str(error)}}
    return {"metrics": {"shape": str(data.X.shape), **data.attributes.get("summary", {})}}
