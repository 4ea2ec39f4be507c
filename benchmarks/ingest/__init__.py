"""From a file to finished Zarr arrays, beside a library that only parses the file into memory."""

import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pyarrow as pa
from pyarrow import csv
from sklearn.datasets import load_svmlight_file

from benchmarks.harness import Timing, best_of, show
from benchmarks.ingest import files
from sparsedist.ingest import READERS

FIELDS = [f"c{at}" for at in range(20)]


def arrow_rows(path: Path, texts: list[str]) -> int:
    options = csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string()))
    return len(csv.read_csv(path, convert_options=options))


def scikit_learn_rows(path: Path) -> int:
    return len(load_svmlight_file(path)[1])


def ingested_rows(path: Path, kind: str, options: dict[str, Any]) -> int:
    output = str(path.with_name(uuid.uuid4().hex))
    reader = resolve_name(READERS[kind])(kind=kind, source=str(path), output=output, **options)
    summary = reader.write(reader.files(), output, None)["summary"]
    return summary.get("rows") or summary["ratings"] + summary["repeated_pairs"]


def compare(
    make: Callable[[Path, int], None],
    n_rows: int,
    kind: str,
    peer: tuple[str, Callable[[Path], int]],
    **options: Any,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        make(path := Path(folder, "input"), n_rows)
        contenders = {"sparsedist": partial(ingested_rows, kind=kind, options=options)}
        timings = []
        for name, read in (contenders | dict([peer])).items():
            seconds, found = best_of(2, partial(read, path))
            timings.append(Timing(name, seconds, f"{found:,} rows"))
        show(f"{make.__name__}: {n_rows:,} rows, {path.stat().st_size / 1e6:.0f} MB", timings)


def arrow(*texts: str) -> tuple[str, Callable[[Path], int]]:
    return "Arrow, parsing only", partial(arrow_rows, texts=list(texts))


CASES = {
    "ratings": partial(compare, files.ratings, 10_000_000, "ratings", arrow("user", "item")),
    "numbers": partial(compare, files.numbers, 600_000, "table", arrow()),
    "clicks": partial(
        compare,
        files.clicks,
        2_000_000,
        "table",
        arrow(*FIELDS),
        columns={"label": "y", "categorical": FIELDS},
    ),
    "libsvm": partial(
        compare, files.libsvm, 600_000, "libsvm", ("scikit-learn, parsing only", scikit_learn_rows)
    ),
}
