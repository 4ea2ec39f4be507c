"""Small inputs, scoring, and a sweep over solvers and shapes, against scikit-learn's SGD."""

import tempfile
import warnings
from functools import partial

import dask.array as da
import numpy as np
import scipy.sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import sparsedist as sd
from benchmarks.harness import CORES, best_of
from benchmarks.linear import data, files, scikit
from sparsedist.linear.rules import SOLVERS

_ONCE = {"max_iter": 1, "random_state": 0}


def small():
    _header("A default fit on 1,000 rows; the score is on 1,000 others")
    (X, y), (clicks, clicked) = data.dense_rows(2000, n_features=20), files.click_log(2000)
    classifiers = sd.SparseLinearClassifier, partial(SGDClassifier, "log_loss")
    for title, (ours, peer), rows, truth in (
        ("20 features", classifiers, X, y),
        ("20 features, 10 classes", classifiers, X, _classes(X, 10)),
        ("20 features, regression", (sd.SparseLinearRegressor, SGDRegressor), X, _response(X)),
        ("2²⁰ hashed columns", classifiers, clicks, clicked),
    ):
        models = ours(random_state=0), peer(penalty="l1", random_state=0)
        _fits(title, [model.fit for model in models], rows, truth, held_out=1000, repeats=7)


def scoring():
    _header("Scoring; the quality is the largest gap between the two results")
    clicks, dense = files.click_log(), data.dense_rows(1_000_000)
    for title, (X, y) in {
        "2M clicks": clicks,
        "2M clicks, 10 classes": (clicks[0], np.arange(files.ROWS) % 10),
        "1M × 100": dense,
        "1M × 100, 10 classes": (dense[0], _classes(dense[0], 10)),
    }.items():
        ours = sd.SparseLinearClassifier(**_ONCE).fit(X[:20_000], y[:20_000])
        peer = scikit.fit(X[:100], y[:100])
        peer.coef_, peer.intercept_ = ours.coef_, ours.intercept_
        for method in ("predict", "predict_proba"):
            times, results = zip(
                *(best_of(2, partial(getattr(each, method), X)) for each in (ours, peer)),
                strict=True,
            )
            gap = np.abs(results[0] - results[1])
            quality = f"{gap.max():.0e}" if gap.ndim == 2 else f"{np.count_nonzero(gap)} differ"
            _row(f"{title}, `{method}`", *times, quality)


def sweep():
    _header("One pass; the score is accuracy or R² on 10,000 other rows")
    for width, n_rows in ((2, 2_000_000), (16, 1_000_000), (128, 200_000), (1024, 40_000)):
        X, y = data.dense_rows(n_rows, n_features=width)
        step = 0.2 / width**0.5
        _classify(f"{n_rows:,} × {width}", X, y, eta0=step)
        if width == 128:
            peer = SGDRegressor(penalty="l1", eta0=step / 4, tol=None, shuffle=False, **_ONCE)
            pair = sd.SparseLinearRegressor(**_ONCE).fit, peer.fit
            _fits("the same, regression", pair, X, _response(X))
            for count in (3, 30):
                _classify(f"the same, {count} classes", X, _classes(X, count), eta0=step)
            for rows in (500, n_rows):
                pair = partial(_in_chunks, rows), partial(scikit.fit, eta0=step)
                _fits(f"the same, Dask chunks of {rows:,}", pair, X, y)

    X, y = files.click_log(500_000)
    for solver in SOLVERS:
        pair = sd.SparseLinearClassifier(solver=solver, **_ONCE).fit, scikit.fit
        _fits(f"500,000 clicks, `{solver}`", pair, X, y)
    _classify("the same, skewed rows", _skewed(X), y)
    peer = scikit.fit(X[:100], y[:100])
    models = sd.SparseLinearClassifier(**_ONCE), peer
    _fits("the same, `partial_fit` by 50,000", [partial(_in_calls, m) for m in models], X, y)
    with tempfile.TemporaryDirectory() as folder:
        saving = best_of(2, partial(models[0].save, folder))[0]
        loading = best_of(2, partial(sd.load, folder))[0]
    print(f"\nThat model is saved in {saving:.3f} s, and loaded in {loading:.3f} s")


def _classify(title, X, y, **peer_settings):
    peer = partial(scikit.fit, n_jobs=CORES, **peer_settings)
    _fits(title, (sd.SparseLinearClassifier(**_ONCE).fit, peer), X, y)


def _fits(title, pair, X, y, held_out=10_000, repeats=2):
    train, test = (X[held_out:], y[held_out:]), (X[:held_out], y[:held_out])
    with warnings.catch_warnings(action="ignore"):
        times, models = zip(*(best_of(repeats, partial(fit, *train)) for fit in pair), strict=True)
    _row(title, *times, " / ".join(f"{model.score(*test):.3f}" for model in models))


def _in_chunks(rows, X, y):
    return sd.SparseLinearClassifier(**_ONCE).fit(da.from_array(X, (rows, -1), name=False), y)


def _in_calls(model, X, y):
    for start in range(0, len(y), 50_000):
        model.partial_fit(X[start : start + 50_000], y[start : start + 50_000])
    return model


def _skewed(X):
    """One row in a thousand has 20,000 entries more."""
    rng, rows = np.random.default_rng(0), np.arange(0, X.shape[0], 1000, np.int32).repeat(20_000)
    columns = rng.integers(X.shape[1], size=len(rows), dtype=np.int32)
    return X + scipy.sparse.csr_array((np.ones(len(rows), X.dtype), (rows, columns)), X.shape)


def _classes(X, count):
    rng = np.random.default_rng(count)
    return (X[:, :10] @ rng.normal(size=(10, count)) + rng.gumbel(size=(len(X), count))).argmax(1)


def _response(X):
    return X[:, :10] @ np.linspace(-1, 1, 10) + np.random.default_rng(1).normal(size=len(X))


def _header(title):
    print(f"\n{title}\n\n| Input | sparsedist, ms | scikit-learn, ms | Ratio | Quality |")
    print("|---|---|---|---|---|")


def _row(title, ours, theirs, quality):
    times = f"{1000 * ours:.1f} | {1000 * theirs:.1f} | {theirs / ours:.1f}"
    print(f"| {title} | {times} | {quality} |", flush=True)
