"""dask-ml's two ways to an L1 logistic regression. It has no mixtures and no completion.

Threads read the files with Arrow, and hash each distinct category once, which is several times
faster than a Dask data frame and dask-ml's own `FeatureHasher`.
"""

from pathlib import Path

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import scipy.sparse
from dask_ml.linear_model import LogisticRegression
from dask_ml.wrappers import Incremental
from sklearn.linear_model import SGDClassifier
from threadpoolctl import threadpool_limits

from benchmarks.frameworks.files import FIELD_NAMES, HASH_BITS, features_of

_COLUMNS = 2**HASH_BITS


def clicks(source, folder, **settings):
    return _incremental(_hashed, source, folder, **settings)


def numbers(source, folder, **settings):
    return _incremental(_dense, source, folder, **settings)


def numbers_in_batch(source, folder, **settings):
    """The batch solvers fail on SciPy blocks, so they cannot learn the clicks."""
    with threadpool_limits(1):
        model = LogisticRegression(penalty="l1", **settings).fit(*_load(_dense, source))
    return _saved(model, _dense, folder)


def _incremental(read, source, folder, passes, **settings):
    X, y = _load(read, source)
    model = Incremental(SGDClassifier("log_loss", penalty="l1", shuffle=False, **settings))
    for _ in range(passes):
        model.set_params(random_state=0).partial_fit(X, y, classes=[0, 1])
    return _saved(model.estimator_, read, folder)


def _saved(model, read, folder):
    joblib.dump(model, f"{folder}/model")
    return lambda test: read(test)[0] @ np.ravel(model.coef_) + model.intercept_


def _load(read, source):
    parts = dask.compute(*map(dask.delayed(read), sorted(Path(source).iterdir())))
    return [
        da.concatenate([da.from_array(each, -1, name=False, asarray=False) for each in column])
        for column in zip(*parts, strict=True)
    ]


def _dense(path):
    table = pq.read_table(path)
    return np.array(features_of(table)), np.array(table["label"])


def _hashed(path):
    table = pq.read_table(path, read_dictionary=FIELD_NAMES)
    columns = np.empty((len(FIELD_NAMES), len(table)), np.int32)
    for places, name in zip(columns, FIELD_NAMES, strict=True):
        field = table[name].combine_chunks()
        words = field.dictionary.to_numpy(zero_copy_only=False)
        hashes = pd.util.hash_array(words, hash_key=name.ljust(16), categorize=False)
        places[:] = (hashes % _COLUMNS)[field.indices]
    indptr = np.arange(0, columns.size + 1, len(columns), np.int32)
    parts = np.ones(columns.size, np.float32), columns.T.ravel(), indptr
    return scipy.sparse.csr_matrix(parts, (len(table), _COLUMNS)), np.array(table["label"])
