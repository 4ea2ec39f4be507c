"""One job for each algorithm, on planted data, with its iterations fixed where it has them."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.metrics import log_loss

import sparsedist as sd
from sparsedist.jobs.spec import Model

SMALL_ROWS = 1000
_ITEMS, _RATINGS_A_ROW = 500, 50
_FEATURES, _FEATURES_A_ROW = 2**16, 32


def clusters(n_rows: int, seed: int = 0) -> tuple[Any, None]:
    """Sixteen overlapping clusters near an 8-dimensional subspace of 32 dimensions."""
    planted, rng = np.random.default_rng(99), np.random.default_rng(seed)
    centres, basis = 2 * planted.normal(size=(16, 8)), planted.normal(size=(8, 32))
    latent = centres[rng.integers(16, size=n_rows)] + rng.normal(size=(n_rows, 8))
    return (latent @ basis).astype("f4") + 0.3 * rng.standard_normal((n_rows, 32), "f4"), None


def ratings(n_rows: int, seed: int = 0) -> tuple[Any, None]:
    items, rng = np.random.default_rng(99).normal(size=(_ITEMS, 4)), np.random.default_rng(seed)
    columns = _spread(rng, n_rows, _RATINGS_A_ROW, _ITEMS)
    values = np.einsum("ik,ijk->ij", rng.normal(size=(n_rows, 4)), items[columns])
    return _csr(values + 0.5 * rng.normal(size=values.shape), columns, _ITEMS), None


def clicks(n_rows: int, seed: int = 0) -> tuple[Any, Any]:
    weights, rng = np.random.default_rng(99).normal(size=_FEATURES), np.random.default_rng(seed)
    columns = _spread(rng, n_rows, _FEATURES_A_ROW, _FEATURES)
    X = _csr(np.ones(columns.shape), columns, _FEATURES)
    return X, (X @ weights > rng.logistic(size=n_rows)).astype("i1")


def _spread(rng: np.random.Generator, n_rows: int, count: int, width: int) -> Any:
    step = width // count
    return step * np.arange(count) + rng.integers(step, size=(n_rows, count))


def _csr(values: Any, columns: Any, width: int) -> Any:
    indptr = np.arange(0, values.size + 1, values.shape[1], "i4")
    parts = values.astype("f4").ravel(), columns.astype("i4").ravel(), indptr
    return scipy.sparse.csr_array(parts, shape=(len(values), width))


def _completion_error(model: Any, X: Any, _: None) -> float:
    """Of each new row's first rating, given the others."""
    values, columns = (each.reshape(X.shape[0], -1) for each in (X.data, X.indices))
    filled = model.transform(_csr(values[:, 1:], columns[:, 1:], X.shape[1]))
    return np.sqrt(np.mean((filled[np.arange(len(values)), columns[:, 0]] - values[:, 0]) ** 2))


class Workload(NamedTuple):
    model: dict[str, Any]
    make: Callable[..., tuple[Any, Any]]
    large_rows: int
    quality_name: str
    measure: Callable[[Any, Any, Any], float]

    @contextmanager
    def stored(self, n_rows: int) -> Iterator[str]:
        """A folder with x.zarr, and y.zarr if there are labels."""
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            for name, array in zip("xy", self.make(n_rows), strict=True):
                if array is not None:
                    sd.write_zarr(array, f"{folder}/{name}.zarr")
            yield folder

    def fit(self, folder: str) -> Any:
        y = sd.read_zarr(f"{folder}/y.zarr") if self.make is clicks else None
        return Model(**self.model).build().fit(sd.read_zarr(f"{folder}/x.zarr"), y)

    def job(self, folder: str, output: str) -> dict[str, Any]:
        options = {"labels": f"{folder}/y.zarr"} if self.make is clicks else {}
        section = {"input": f"{folder}/x.zarr", "model": self.model, "options": options}
        return {"train": section | {"output": output}}

    def quality(self, model: Any) -> float:
        return self.measure(model, *self.make(5000, seed=1))


_TEN_STEPS = {"max_iter": 10, "tol": 0}
WORKLOADS = {
    "mixture": Workload(
        {"type": "gaussian_mixture", "n_components": 16, **_TEN_STEPS},
        clusters,
        1_000_000,
        "log-likelihood",
        lambda model, X, _: model.score(X),
    ),
    "completion": Workload(
        {"type": "soft_impute", "alpha": 20.0, "max_rank": 16, **_TEN_STEPS},
        ratings,
        100_000,
        "RMSE",
        _completion_error,
    ),
    "dictionary": Workload(
        {"type": "dictionary", "n_components": 128, "n_nonzero_coefs": 4, **_TEN_STEPS},
        clusters,
        1_000_000,
        "relative loss",
        lambda model, X, _: model.relative_loss(X),
    ),
    "embedding": Workload(
        {"type": "npe", "n_components": 8},
        clusters,
        100_000,
        "objective",
        lambda model, *_: model.eigenvalues_.sum(),
    ),
    "linear": Workload(
        {"type": "sparse_linear_classifier", "max_iter": 1},
        clicks,
        1_000_000,
        "log loss",
        lambda model, X, y: log_loss(y, model.predict_proba(X)),
    ),
}
