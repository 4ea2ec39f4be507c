"""Delete old versions, if asked to, and what killed runs left behind."""

import time
from contextlib import suppress

from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.versions import VersionedStore

# A run that is alive writes to its draft or its checkpoint far more often than this.
_ABANDONED_SECONDS = 7 * 24 * 3600


def tidy(store: VersionedStore, keep: int | None) -> None:
    """Keep the current version and the `keep` newest; with None, keep every version."""
    if keep is not None:
        current = store.current()
        for version, action in list(store.versions().values())[:-keep]:
            # A rejected version that names files is the record that they are to be skipped.
            if version != current and not (action == "reject" and version.sources):
                # The log is told first, and refuses if a rollback has just made it current
                # or another run has removed it.
                with suppress(StoreError):
                    store.mark("remove", version.number)
                    store.delete_files(version.url)
        stored = {version.url for version, _ in store.versions().values()}
        _remove_abandoned(f"{store.url}/versions", stored)
    _remove_abandoned(f"{store.url}/checkpoints", set())


def _remove_abandoned(parent: str, wanted: set[str]) -> None:
    fs, path = places.locate(parent)
    with suppress(FileNotFoundError):
        for folder in fs.ls(path, detail=False):
            url = f"{parent}/{folder.rpartition('/')[2]}"
            if url not in wanted:
                times = [fs.modified(name).timestamp() for name in fs.find(folder)]
                if times and time.time() - max(times) > _ABANDONED_SECONDS:
                    places.remove(url)
