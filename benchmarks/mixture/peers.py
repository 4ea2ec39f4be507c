"""Each adapter runs EM from a given start, and returns the model and its iterations."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn import mixture

import sparsedist as sd

REG_COVAR = 0.05


class Fitted(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    n_iter: int


def _through_fit(estimator: Any, X: Any, start: Any, n_iter: int, **options: Any) -> Fitted:
    weights = start.weights_.astype(np.float64)
    with warnings.catch_warnings(action="ignore"):
        model = estimator(
            start.n_components,
            covariance_type=start.covariance_type,
            weights_init=weights / weights.sum(),
            means_init=start.means_,
            precisions_init=start.precisions_,
            reg_covar=REG_COVAR,
            tol=0,
            max_iter=n_iter,
            **options,
        ).fit(X)
    return Fitted(model.weights_, model.means_, model.covariances_, model.n_iter_)


def sparsedist(X: Any, start: Any, n_iter: int) -> Fitted:
    return _through_fit(sd.GaussianMixture, X, start, n_iter)


def scikit_learn(X: np.ndarray, start: Any, n_iter: int) -> Fitted:
    """Its `fit` ends with one more E-step. That is counted as a whole iteration, in its favour."""
    fitted = _through_fit(mixture.GaussianMixture, X, start, n_iter)
    return fitted._replace(n_iter=fitted.n_iter + 1)


def onedal(X: np.ndarray, start: Any, n_iter: int, threads: int) -> Fitted:
    import daal4py

    daal4py.daalinit(threads)
    result = daal4py.em_gmm(
        start.n_components,
        fptype="float" if X.dtype == np.float32 else "double",
        maxIterations=n_iter,
        accuracyThreshold=0.0,
        regularizationFactor=REG_COVAR,
    ).compute(
        X,
        start.weights_[None].astype(X.dtype),
        start.means_.astype(X.dtype),
        list(start.covariances_.astype(X.dtype)),
    )
    # It may stop early.
    done = int(result.nIterations[0, 0])
    return Fitted(result.weights[0], result.means, np.array(result.covariances), done)
