"""From Parquet files to a saved model, against Spark MLlib and dask-ml.

A peer has the best of the settings that were tried, and stops once it reaches our held-out quality.
Where the quality beside it is still short of ours, its ratio is a lower bound.
"""

import numpy as np

from benchmarks.frameworks import files
from benchmarks.frameworks.race import race
from benchmarks.linear.data import held_out_loss


def mixture():
    contenders = {
        "sparsedist": ("ours:mixture", {"n_components": 16}),
        "Spark": ("peer_spark:mixture", {"k": 16, "maxIter": 12}),
    }
    title = "16 full Gaussians on 400,000 patches of 36 pixels"
    race(title, files.kept(files.patches), _likelihood, contenders)


def completion():
    """Both sides are told the planted rank and a good penalty."""
    contenders = {
        "sparsedist": ("ours:completion", {"max_rank": 20, "alpha": 3.0}),
        "Spark": ("peer_spark:completion", {"rank": 20, "regParam": 0.025, "maxIter": 7}),
    }
    title = "Rank 20 from 10M ratings of 100,000 users and 10,000 items"
    race(title, files.kept(files.ratings), _error, contenders)


def clicks():
    steps = {"learning_rate": "invscaling", "eta0": 0.1, "power_t": 0.25}
    contenders = {
        "sparsedist": ("ours:clicks", {}),
        "Spark": ("peer_spark:clicks", {"regParam": 1e-5, "maxIter": 14, "cache": True}),
        "dask-ml, Incremental": ("peer_dask_ml:clicks", {"passes": 6, "alpha": 1.2e-5, **steps}),
    }
    title = "L1 logistic regression on 500,000 rows of 40 categories"
    race(title, files.kept(files.clicks), _log_loss, contenders)


def numbers():
    steps = {"learning_rate": "invscaling", "eta0": 0.1, "power_t": 0.5}
    batch = {"solver": "proximal_grad", "max_iter": 4}
    contenders = {
        "sparsedist": ("ours:numbers", {}),
        "Spark": ("peer_spark:numbers", {"regParam": 2e-6, "maxIter": 4}),
        "dask-ml, Incremental": ("peer_dask_ml:numbers", {"passes": 1, "alpha": 2e-6, **steps}),
        "dask-ml, LogisticRegression": ("peer_dask_ml:numbers_in_batch", batch),
    }
    title = "L1 logistic regression on 4M rows of 100 numbers"
    race(title, files.kept(files.numbers), _log_loss, contenders)


def _likelihood(log_densities, _):
    return f"log-likelihood {log_densities.mean():.2f}"


def _error(predictions, test):
    return f"RMSE {np.sqrt(np.mean((predictions - test['rating'].to_numpy()) ** 2)):.4f}"


def _log_loss(scores, test):
    return f"log-loss {held_out_loss(scores, test['label'].to_numpy()):.4f}"


CASES = {case.__name__: case for case in (mixture, completion, clicks, numbers)}
