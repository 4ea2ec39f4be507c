"""Every solver and every way of scoring, over shapes that nothing was tuned on."""

import tempfile
import warnings
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import sparsedist as sd
from benchmarks.completion import peer_cmfrec
from benchmarks.completion.data import Split, power_law
from benchmarks.harness import best_of

# The shape, the entries, the rank cap, and how skewed rows and columns are.
_SHAPES = [
    ((1000, 100), 20_000, 8, (0, 0)),
    ((200_000, 2), 200_000, 2, (0, 0)),
    ((20_000, 1024), 500_000, 16, (0.5, 0.8)),
    ((200_000, 1024), 5_000_000, 16, (0.5, 0.8)),
    ((5000, 1024), 500_000, 256, (0.5, 0.8)),
    ((20_000, 20_000), 500_000, 16, (1.0, 1.0)),
    ((500, 100_000), 500_000, 16, (0, 0)),
]
_PASSES, _SCORED_CELLS = 10, 20_000_000
_HEADS = "Shape", "Entries", "Cap", "auto", "cmfrec", "svd", "HardImpute", "Path of 3"
_HEADS += "Tiny chunks", "predict", "transform", "recommend", "Save, load", "Test RMSE, cmfrec's"


def run() -> None:
    print(f"\nMilliseconds; fits take at most {_PASSES} passes at each λ, cmfrec as many\n")
    print("|", " | ".join(_HEADS), "|\n" + "|---" * len(_HEADS) + "|")
    with warnings.catch_warnings(action="ignore"):
        _measure(power_law((300, 100), 3000, 2, 0.5), 4)  # loads the kernels
        for shape, n_entries, cap, skew in _SHAPES:
            cells = _measure(power_law(shape, n_entries, min(cap, 8), 0.5, skew=skew), cap)
            print(f"| {shape} | {n_entries:,} | {cap} |", " | ".join(cells), "|", flush=True)


def _measure(split: Split, cap: int) -> list[str]:
    X, common = split.train, {"max_iter": _PASSES, "center": None, "random_state": 0}
    alpha = 0.3 * sum(np.sqrt(X.nnz / side) for side in X.shape)
    model = sd.SoftImpute(alpha, max_rank=cap, **common)
    some, tiny = X[: _SCORED_CELLS // X.shape[1]], (X.shape[0] // 200, -1)
    runs = [
        partial(model.fit, X),
        partial(peer_cmfrec.factors, X.tocoo(), alpha, cap, _PASSES),
        partial(sd.SoftImpute(alpha, max_rank=cap, solver="svd", **common).fit, X),
        partial(sd.HardImpute(min(cap, 8), **common).fit, X),
        partial(sd.soft_impute_path, X, [4 * alpha, 2 * alpha, alpha], max_rank=cap, **common),
        partial(model.fit, da.from_array(X, chunks=tiny, asarray=False, name=False)),
        partial(model.predict_entries, *split.test.coords),
        partial(model.transform, some),
        partial(model.recommend, some),
        partial(_save_and_load, model),
    ]
    seconds, results = zip(*(best_of(1, each) for each in runs), strict=True)
    (A, B), (rows, columns) = results[1], split.test.coords
    errors = split.rmse(results[6]), split.rmse(np.vecdot(A[rows], B[columns]))
    return [*(f"{1000 * each:.0f}" for each in seconds), "{:.3f}, {:.3f}".format(*errors)]


def _save_and_load(model: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model")
        sd.load(f"{folder}/model")
