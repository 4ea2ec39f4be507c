"""Fill Numba's cache ahead of time, as when an image is built."""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse

import sparsedist as sd
from sparsedist.arrays import Array


def compile_kernels(say: Callable[[str], None]) -> None:
    """Run each algorithm's default path on a little noise, in both precisions."""
    for dtype in (np.float32, np.float64):
        X: Array = np.random.default_rng(0).normal(size=(600, 16)).astype(dtype)
        gappy, sparse = np.where(X > 2, np.nan, X), scipy.sparse.csr_array(X * (X > 0))
        runs = [
            (sd.GaussianMixture(2), gappy, "predict"),
            (sd.SoftImpute(), gappy, "transform"),
            (sd.DictionaryLearning(n_components=20, n_nonzero_coefs=2), X, "transform"),
            (sd.NPE(n_components=2), X, "transform"),
            (sd.SparseLinearClassifier(), sparse, "predict_proba"),
            (sd.SparseLinearRegressor(), X, "predict"),
        ]
        for model, data, method in runs:
            say(f"{type(model).__name__}, {dtype.__name__}")
            with warnings.catch_warnings(action="ignore"):
                getattr(model.fit(data, X[:, 0] > 0), method)(data)
