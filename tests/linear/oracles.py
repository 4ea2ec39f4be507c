"""The textbook loops, dense and slow, and small data sets to run them on."""

import numpy as np
import scipy.sparse
from scipy.special import expit

SLOPES = {
    "log_loss": lambda score, y: -y * expit(-y * score),
    "hinge": lambda score, y: -y * (y * score < 1),
    "squared_error": lambda score, y: score - y,
    "huber": lambda score, y: np.clip(score - y, -1.35, 1.35),
}


def soft(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


def textbook(X, y, weights, *, solver, loss, alpha, l2, eta, gamma, rho=0, beta=1, period=10):
    """Every weight is updated on every row. Returns them, intercept last, and each row's score."""
    X = np.column_stack([X, np.ones(len(X))])
    penalised = np.append(np.ones(X.shape[1] - 1), 0)
    l1, l2, rho = alpha * penalised, l2 * penalised, rho * penalised
    w, z, n = np.zeros((3, X.shape[1]))
    period, t, scores = 1 if solver == "fobos" else period, 0, []
    for x, target, weight in zip(X, y, weights, strict=True):
        scores.append(w @ x)
        g = weight * SLOPES[loss](scores[-1], target) * x
        periods, t = (t + weight) // period - t // period, t + weight
        if solver == "rda":
            z += g
            w = -soft(z, l1 * t + gamma * rho * np.sqrt(t)) / (gamma * np.sqrt(t) + l2 * t)
        elif solver in ("adagrad_rda", "ftrl"):
            z += g - (solver == "ftrl") * w * (np.sqrt(n + g**2) - np.sqrt(n)) / eta
            n += g**2
            w = -soft(z, l1 * t) / ((beta + np.sqrt(n)) / eta + l2 * t)
        else:
            w, stride = w - eta * g, period * eta
            for _ in range(int(periods)):
                w = (
                    w * (np.abs(w) > stride * l1)
                    if solver == "truncation"
                    else soft(w, stride * l1)
                )
                w = w / (1 + stride * l2)
    return w, np.array(scores)


def sparse_problem(n_rows, n_features=60, density=0.2, seed=0):
    """CSR rows, a noisy linear response in a quarter of the features, and its sign as 0 or 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < density)
    truth = np.random.default_rng(99).normal(size=n_features) * (np.arange(n_features) % 4 == 0)
    response = X @ truth + 0.5 + 0.5 * rng.normal(size=n_rows)
    return scipy.sparse.csr_array(X), response, (response > 0).astype(int)
