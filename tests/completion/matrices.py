"""Small planted matrices, and the slow, obvious Soft-Impute that the fast one must match."""

import numpy as np
import scipy.sparse


def planted(shape=(120, 40), rank=3, density=0.4, noise=0.3, seed=0):
    """The truth, and a noisy copy with NaN for its gaps."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    noisy = truth + noise * rng.normal(size=shape)
    return truth, np.where(rng.random(shape) < density, noisy, np.nan)


def as_sparse(X):
    rows, columns = np.nonzero(~np.isnan(X))
    return scipy.sparse.csr_array((X[rows, columns], (rows, columns)), shape=X.shape)


def dense_soft_impute(X, alpha, n_iter=1500):
    """The solution and its singular values, by the paper's iteration on dense arrays."""
    Z = np.zeros(X.shape)
    for _ in range(n_iter):
        U, values, Vt = np.linalg.svd(np.where(np.isnan(X), Z, X), full_matrices=False)
        values = np.maximum(values - alpha, 0)
        Z, last = U * values @ Vt, Z
        if np.abs(Z - last).max() < 1e-9:
            break
    return Z, values[values > 0]


def objective(X, Z, alpha):
    return np.nansum((X - Z) ** 2) / 2 + alpha * np.linalg.norm(Z, "nuc")


def low_rank_part(model):
    return model.row_factors_ * model.singular_values_ @ model.components_


def predict_all(model):
    shape = len(model.row_factors_), model.n_features_in_
    return model.predict_entries(*np.indices(shape).reshape(2, -1)).reshape(shape)


def gap_rmse(filled, truth, X):
    return np.sqrt(np.mean((filled - truth)[np.isnan(X)] ** 2))


def assert_same_bits(one, other):
    for name in ("row_factors_", "singular_values_", "components_", "row_bias_", "column_bias_"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
    assert (one.history_, one.path_) == (other.history_, other.path_)
