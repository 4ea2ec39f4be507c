"""Sparse linear models against `SGDClassifier` and Vowpal Wabbit, on a synthetic click log."""

import tempfile
from functools import partial

import numpy as np
import scipy.sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import sparsedist as sd
from benchmarks import scaling
from benchmarks.harness import Timing, best_of, show
from benchmarks.linear import data, files, scikit, shapes
from sparsedist.arrays import Csr
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.storage.writing import write_csr


def fit(X, y, **options):
    return sd.SparseLinearClassifier(max_iter=1, random_state=0, **options).fit(X, y)


def quality(model, X, y):
    loss = data.held_out_loss(model.decision_function(X), y)
    weights = (model[-1] if hasattr(model, "steps") else model).coef_
    return f"log-loss {loss:.4f}, {np.count_nonzero(weights):,} non-zeros"


def race(contenders, test, repeats=3):
    fit(test[0][:2000], test[1][:2000], parallel_tasks=2)  # loads the compiled kernels
    timed = {name: best_of(repeats, run) for name, run in contenders.items()}
    return [
        Timing(name, seconds, quality(model, *test)) for name, (seconds, model) in timed.items()
    ]


def vowpal_timing(name, path, test_path, test_y):
    from benchmarks.linear import vowpal

    seconds, model = best_of(2, partial(vowpal.train, path))
    loss = data.held_out_loss(vowpal.scores(model, test_path), test_y)
    return Timing(name, seconds, f"log-loss {loss:.4f}")


def prepare():
    """Write every file that the other cases read."""
    from benchmarks.linear import vowpal

    for make in (files.table, vowpal.hashed_text, vowpal.token_text):
        make(), make(files.TEST_ROWS, seed=1)
    files.libsvm(), vowpal.cache()


def one_pass():
    from benchmarks.linear import vowpal

    (X, y), test = files.click_log(), files.test_log()
    contenders = {
        "sparsedist": partial(fit, X, y),
        "sparsedist, one task": partial(fit, X, y, parallel_tasks=1),
        "SGDClassifier": partial(scikit.fit, X, y),
    }
    timings = race(contenders, test)
    paths = vowpal.cache(), vowpal.hashed_text(files.TEST_ROWS, seed=1)
    timings.append(vowpal_timing("Vowpal Wabbit, from its cache", *paths, test[1]))
    show("One pass over 2M rows of 40 hashed fields", timings)


def other_shapes():
    (X, y), (X_test, y_test) = files.click_log(), files.test_log()

    def compare(title, X, y, X_test, peer=scikit.fit):
        contenders = {"sparsedist": partial(fit, X, y), "SGDClassifier": partial(peer, X, y)}
        show(title, race(contenders, (X_test, y_test), repeats=2))

    def scaled_first(X, y):
        scaler = MaxAbsScaler().fit(X[:20_000])
        return make_pipeline(scaler, scikit.fit(scaler.transform(X), y))

    compare("20,000 rows", X[:20_000], y[:20_000], X_test)
    compare("200,000 rows", X[:200_000], y[:200_000], X_test)
    numbers, numbers_test = data.with_numbers(X), data.with_numbers(X_test)
    compare("2M rows with 13 unscaled numeric columns", numbers, y, numbers_test, scaled_first)
    del numbers
    (dense, y), (dense_test, y_test) = data.dense_rows(1_000_000), data.dense_rows(50_000, seed=1)
    compare("1M dense rows of 100 features", dense, y, dense_test, partial(scikit.fit, eta0=0.02))


def ten_times():
    X, y = files.click_log()
    X, y = scipy.sparse.vstack([X] * 10, format="csr"), np.tile(y, 10)
    contenders = {"sparsedist": partial(fit, X, y), "SGDClassifier": partial(scikit.fit, X, y)}
    show("20M rows: the log ten times over", race(contenders, files.test_log(), repeats=1))


def raw_text():
    from benchmarks.linear import vowpal

    table = {"columns": {"label": "clicked", "categorical": files.FIELD_NAMES}}
    X_test, y_test = files.test_log()
    forms = {
        "LIBSVM": ({"kind": "libsvm", "n_features": 2**20}, files.libsvm(), vowpal.hashed_text),
        "CSV": ({"kind": "table", **table}, files.table(), vowpal.token_text),
    }
    for form, (ingest, source, peer_text) in forms.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, store = best_of(2, partial(_job, ingest | {"source": str(source)}, folder))
            if form == "CSV":
                scoring = {"action": "score", "input": str(files.table(files.TEST_ROWS, seed=1))}
                run_job(load_job({"apply": scoring | {"model": store, "output": f"{folder}/s"}}))
                scores = sd.read_zarr(f"{folder}/s").compute()
            else:
                scores = sd.load(store).decision_function(X_test)
        loss = data.held_out_loss(scores, y_test)
        ours = Timing("sparsedist: ingest, train, report, commit", seconds, f"log-loss {loss:.4f}")
        peer = vowpal_timing("Vowpal Wabbit", peer_text(), peer_text(files.TEST_ROWS, 1), y_test)
        show(f"From 2M rows of {form} text to a model", [ours, peer])


def _job(ingest, parent):
    folder = tempfile.mkdtemp(dir=parent)
    train = {"model": {"type": "sparse_linear_classifier"}, "output": f"{folder}/model"}
    run_job(load_job({"ingest": ingest | {"output": f"{folder}/data"}, "train": train}))
    return train["output"]


def many_tasks():
    """Quality alone: on two cores, more tasks than two only cost time."""
    (X, y), test = files.click_log(), files.test_log()
    print("\n| Rows | Tasks asked for | Tasks at the end | Quality |\n|---|---|---|---|")
    for name in ("shuffled", "sorted by label"):
        for tasks in (1, 8, 64, 256):
            model = fit(X, y, parallel_tasks=tasks)
            print(f"| {name} | {tasks} | {model.parallel_tasks_} | {quality(model, *test)} |")
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]


def _write_log(folder, n_bytes):
    """Distinct rows at little cost: the same 500,000, in other columns each time."""
    X, y = files.click_log(500_000)
    n_parts = max(1, round(n_bytes / X.nnz / 8))

    def part(number):
        columns = np.where(X.indices % 8 == 0, (X.indices + 1024 * number) % 2**20, X.indices)
        return Csr(X.data, columns, X.indptr, X.shape[1])

    write_csr(map(part, range(n_parts)), f"{folder}/X.zarr", X.shape[1], X.dtype)
    sd.write_zarr(np.tile(y.astype(np.int8), n_parts), f"{folder}/y.zarr")
    return n_parts * X.nnz * 8


def _fit_log(folder):
    model = fit(*(sd.read_zarr(f"{folder}/{name}.zarr") for name in "Xy"))
    return lambda: f"progressive loss {model.progressive_loss_:.4f}"


FROM_ZARR = scaling.Workload("One pass over a click log in Zarr", _write_log, _fit_log)

CASES = {
    "prepare": prepare,
    "one-pass": one_pass,
    "other-shapes": other_shapes,
    "ten-times": ten_times,
    "raw-text": raw_text,
    "many-tasks": many_tasks,
    "small": shapes.small,
    "scoring": shapes.scoring,
    "shapes": shapes.sweep,
    "workers": partial(scaling.two_against_one, FROM_ZARR, 2000 * scaling.MB, repeats=3),
    "beyond-memory": partial(scaling.beyond_memory, FROM_ZARR, 900 * scaling.MB),
}
