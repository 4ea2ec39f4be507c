"""Run a reader as a job would, and hand back what it stored."""

from itertools import count
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest

from sparsedist.ingest import READERS, streams
from sparsedist.storage.datasets import finish_dataset, open_dataset
from sparsedist.storage.versions import VersionedStore


@pytest.fixture
def ingest(tmp_path):
    """`ingest(kind, source, **options)`: the members, computed, and the attributes of a version."""
    numbers = count()

    def run(kind, source, output=None, **options):
        output = str(output or tmp_path / f"store-{next(numbers)}")
        source = list(map(str, source)) if isinstance(source, list) else str(source)
        reader = resolve_name(READERS[kind])(kind=kind, source=source, output=output, **options)
        store = VersionedStore(output, "dataset")
        draft = store.draft()
        previous = open_dataset(output) if draft.base else None
        finish_dataset(draft.url, reader.write(reader.files(), draft.url, previous))
        store.commit(draft)
        dataset = open_dataset(output)
        members = {name: array.compute() for name, array in dataset.arrays.items()}
        return SimpleNamespace(X=dataset.X.compute(), **members, **dataset.attributes)

    return run


@pytest.fixture
def save(tmp_path):
    """`save(content, name)`: the path of a new file in the folder `in`."""

    def write(content, name="data.csv"):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few kilobytes take the paths that a large one takes."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    monkeypatch.setattr("sparsedist.ingest.entries.BAND_ENTRIES", 64)
    monkeypatch.setattr("sparsedist.ingest.entries.RUN_ENTRIES", 128)
    monkeypatch.setattr("sparsedist.ingest.tabular.binary._PAGE_VALUES", 200)
