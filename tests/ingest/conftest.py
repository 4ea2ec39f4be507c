"""Run a reader as a job would, and hand back what it stored."""

import json
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import sparsedist as sd
from sparsedist.cli import app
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
        return _stored(output)

    return run


@pytest.fixture
def run_command(tmp_path):
    """As `ingest`, but through `sparsedist run`, which also trains a `model` on the data."""

    def run(kind, source, model, **options):
        data, trained = (
            str(tmp_path / f"{Path(source).name}-{each}") for each in ("data", "model")
        )
        job = {
            "ingest": {"kind": kind, "source": str(source), "output": data, **options},
            "train": {"model": model, "output": trained},
        }
        (path := tmp_path / "job.yaml").write_text(json.dumps(job))
        result = CliRunner().invoke(app, ["run", str(path)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return _stored(data, model=sd.load(trained))

    return run


def _stored(url, **more):
    dataset = open_dataset(url)
    members = {name: array.compute() for name, array in dataset.arrays.items()}
    return SimpleNamespace(X=dataset.X.compute(), **members, **dataset.attributes, **more)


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
