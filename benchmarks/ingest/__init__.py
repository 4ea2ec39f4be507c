"""From files to finished Zarr arrays, beside a library that only parses the files into memory."""

import cProfile
import multiprocessing
import pstats
import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple
from unittest import mock

from benchmarks.harness import Timing, best_of, show
from benchmarks.ingest import files, libraries
from sparsedist import read_zarr
from sparsedist.ingest import READERS
from sparsedist.storage.writing import write_array


class Input(NamedTuple):
    name: str  # of the file
    save: Callable[[Path], None]
    job: dict  # the ingest section
    library: Callable[[Path], int]
    copies: int = 1

    def write(self, folder: Path, times: int = 1) -> None:
        folder.mkdir(parents=True)
        self.save(first := folder / self.name)
        for copy in range(1, self.copies * times):
            (folder / f"{copy}-{self.name}").hardlink_to(first)


def ingest(job: dict, folder: Path) -> int:
    """The rows, samples or pictures that were read."""
    output = str(folder.with_name("output"))
    reader = resolve_name(READERS[job["kind"]])(**job, source=str(folder), output=output)
    summary = reader.write(reader.files(), output, None)["summary"]
    count = next(summary[key] for key in ("rows", "ratings", "samples", "files") if key in summary)
    return count + summary.get("repeated_pairs", 0)


def compare(title: str) -> None:
    each = INPUTS[title]
    with tempfile.TemporaryDirectory() as scratch:
        each.write(folder := Path(scratch, "input"))
        paths, output = list(folder.iterdir()), Path(scratch, "output")

        def best(write: Callable, repeats: int) -> tuple:
            runs = []
            for _ in range(repeats):
                shutil.rmtree(output, ignore_errors=True)
                runs.append(best_of(1, write))
            return min(runs)

        ours, count = best(partial(ingest, each.job, folder), 3)
        X = read_zarr(output / "X").compute()
        storing, _ = best(lambda: write_array(X, output) or 0, 2)
        theirs, found = best_of(3, partial(libraries.on_every_core, each.library, paths))
        timings = [
            Timing("sparsedist", ours, f"{count:,} read"),
            Timing("the library, parsing only", theirs, f"{found:,} read"),
            Timing("storing only, X from memory", storing, f"shape {X.shape}"),
        ]
        show(f"{title}: {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB", timings)


def profile() -> None:
    """Where the time goes, with all but the storing of chunks on one thread."""

    def at_once(function, *arguments):
        (done := Future()).set_result(function(*arguments))
        return done

    with mock.patch("sparsedist.parallel.ThreadPoolExecutor") as pool:
        pool.return_value.__enter__.return_value.submit = at_once
        for title in ("clicks", "ratings", "words"):
            with tempfile.TemporaryDirectory() as scratch:
                INPUTS[title].write(folder := Path(scratch, "input"))
                for _ in range(2):
                    with cProfile.Profile() as profiler:
                        ingest(INPUTS[title].job, folder)
                    shutil.rmtree(folder.with_name("output"))
            print(f"\n{title}")
            pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(10)


def tenfold() -> None:
    """Each size in a process of its own, which first reads the usual size to load the kernels."""
    print("\n| Input | Rows | Seconds | Peak memory, MB |\n|---|---|---|---|")
    for title in ("numbers", "clicks", "ratings"):
        with tempfile.TemporaryDirectory() as scratch:
            INPUTS[title].write(Path(scratch, "input"), 10)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(_grow, title, Path(scratch, "input")).result()


def _grow(title: str, folder: Path) -> None:
    each = INPUTS[title]
    for is_shown, source in ((0, folder / each.name), (1, folder / each.name), (1, folder)):
        seconds, count = best_of(1, partial(ingest, each.job, source))
        shutil.rmtree(source.with_name("output"))
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        if is_shown:
            print(f"| {title} | {count:,} | {seconds:.2f} | {peak * 1024 / 1e6:.0f} |", flush=True)


def _table(table: Callable, job: dict, form: str = "csv", copies: int = 1) -> Input:
    save = {"csv": files.as_csv, "csv.gz": files.as_gzip, "parquet": files.as_parquet}[form]
    roles = job.get("columns", {})
    texts = ["user", "item", *roles.get("categorical", ()), *roles.get("text", ())]
    library = (
        libraries.arrow_parquet if form == "parquet" else partial(libraries.arrow_csv, texts=texts)
    )
    return Input(f"table.{form}", lambda path: save(table(), path), job, library, copies)


def _numbers(n_rows: int, width: int, *form) -> Input:
    return _table(partial(files.numbers, n_rows, width), {"kind": "table"}, *form)


def _clicks(n_rows: int, width: int, *form) -> Input:
    columns = {"label": "y", "categorical": [f"c{at}" for at in range(width)]}
    job = {"kind": "table", "columns": columns}
    return _table(partial(files.clicks, n_rows, width), job, *form)


def _ratings(n_rows: int, *form) -> Input:
    return _table(partial(files.ratings, n_rows), {"kind": "ratings"}, *form)


_WORDS = {"kind": "table", "columns": {"label": "y", "text": ["text"]}}
_IMAGES, _SIGNAL = {"kind": "images"}, {"kind": "signal"}
_sound = partial(files.as_sound, 4_000_000)

INPUTS = {
    "numbers": _numbers(600_000, 32),
    "numbers-narrow": _numbers(8_000_000, 2),
    "numbers-wide": _numbers(16_000, 1024),
    "numbers-gzip": _numbers(20_000, 32, "csv.gz", 20),
    "numbers-small-files": _numbers(1000, 32, "csv", 500),
    "numbers-parquet": _numbers(600_000, 32, "parquet"),
    "numbers-parquet-wide": _numbers(16_000, 1024, "parquet"),
    "clicks": _clicks(2_000_000, 20),
    "clicks-wide": _clicks(40_000, 1024),
    "clicks-parquet": _clicks(2_000_000, 20, "parquet"),
    "words": _table(partial(files.messages, 800_000), _WORDS),
    "ratings": _ratings(10_000_000),
    "ratings-parquet": _ratings(10_000_000, "parquet"),
    "libsvm": Input(
        "rows.svm", partial(files.as_libsvm, 300_000), {"kind": "libsvm"}, libraries.scikit_learn
    ),
    "jpeg": Input("photo.jpg", files.as_photograph, _IMAGES, libraries.pillow, 100),
    "png": Input("photo.png", files.as_photograph, _IMAGES, libraries.pillow, 20),
    "wav": Input("sound.wav", _sound, _SIGNAL, libraries.libsndfile, 10),
    "flac": Input("sound.flac", _sound, _SIGNAL, libraries.libsndfile, 10),
}
CASES = {title: partial(compare, title) for title in INPUTS} | {
    "tenfold": tenfold,
    "profile": profile,
}
