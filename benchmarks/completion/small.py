"""A default fit on 1,000 rows, against scikit-learn's imputers."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks.harness import Timing, best_of, show
from sparsedist import SoftImpute


def run() -> None:
    for n_columns in (10, 50):
        rng = np.random.default_rng(0)
        table = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, n_columns))
        table += 0.5 * rng.normal(size=table.shape)
        X = np.where(rng.random(table.shape) < 0.3, np.nan, table)
        models = SoftImpute(random_state=0), SoftImpute(10.0), IterativeImputer(), KNNImputer()
        show(f"fit_transform, {X.shape}, 30% gaps", [_time(each, X, table) for each in models])


def _time(model: Any, X: Any, table: Any) -> Timing:
    with warnings.catch_warnings(action="ignore"):
        seconds, filled = best_of(3, partial(model.fit_transform, X))
    error = np.sqrt(np.mean((filled - table)[np.isnan(X)] ** 2))
    return Timing(f"{model}", seconds, f"RMSE {error:.3f}")
