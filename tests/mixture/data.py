import numpy as np
from sklearn import mixture

FORMS = ["full", "tied", "diag", "spherical"]


def blobs(n_rows=600, n_features=5, spread=10, missing=0, seed=0):
    """Three tilted clusters, one after another."""
    rng = np.random.default_rng(seed)
    tilts = np.eye(n_features) + rng.normal(size=(3, n_features, n_features)) / n_features
    noise = rng.normal(size=(3, n_rows // 3, n_features)) @ tilts
    X = np.vstack(noise + spread * rng.normal(size=(3, 1, n_features)))
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def start_for(X, form):
    """Parameters with which both libraries start from the same mixture."""
    rough = mixture.GaussianMixture(3, covariance_type=form, max_iter=0, random_state=0).fit(X)
    return {
        "n_components": 3,
        "covariance_type": form,
        "weights_init": rough.weights_,
        "means_init": rough.means_ + 0.3,
        "precisions_init": rough.precisions_,
    }


def covariance_matrices(model):
    (k, d), values = model.means_.shape, model.covariances_
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(values, (k, d, d))
    return values.reshape(k, -1, 1) * np.eye(d)
