"""scikit-learn's `SGDClassifier`: one pass with no shuffling, at the best settings tried."""

from sklearn.linear_model import SGDClassifier


def fit(X, y, **changes):
    settings = {"learning_rate": "invscaling", "eta0": 0.3, "power_t": 0.3, "alpha": 2e-6} | changes
    once = {"max_iter": 1, "tol": None, "shuffle": False}
    return SGDClassifier(loss="log_loss", penalty="l1", **once, **settings).fit(X, y)
