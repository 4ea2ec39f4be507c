"""Run each contender in a fresh process: on a few rows to start it up, and then on all."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pkgutil import resolve_name

import pyarrow.parquet as pq

from benchmarks.harness import Timing, best_of, show


def race(title, files, quality, contenders):
    """`contenders` maps a name to an adapter, as `module:function`, and its settings.

    An adapter trains on a folder of files, saves the model, and returns a function that predicts
    a test file. `quality(predictions, test table)` describes the result.
    """
    timings, spawn = [], multiprocessing.get_context("spawn")
    for name, (adapter, settings) in contenders.items():
        began = time.perf_counter()
        with ProcessPoolExecutor(1, spawn) as process:
            brief = {key: min(n, 3) if key == "maxIter" else n for key, n in settings.items()}
            process.submit(_train, adapter, brief, files.warm_up).result()
            start_up = time.perf_counter() - began
            seconds, predictions = process.submit(
                _train, adapter, settings, files.train, files.test
            ).result()
        described = quality(predictions, pq.read_table(files.test))
        timings.append(Timing(name, seconds, f"{described}; start-up {start_up:.1f} s"))
    show(title, timings)


def _train(adapter, settings, source, test=None):
    train = resolve_name(f"{__package__}.{adapter}")
    with tempfile.TemporaryDirectory() as folder:
        seconds, predict = best_of(1, lambda: train(source, folder, **settings))
        return seconds, test and predict(test)
