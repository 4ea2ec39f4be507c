"""Mixtures in jobs: cluster numbers that last, anomaly columns, and a picture of the clusters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparsedist.arrays import Array, Matrix
from sparsedist.jobs.actions import Action, Predict, Score
from sparsedist.jobs.recipes.recipe import Recipe, Training, same_shape, sample_rows
from sparsedist.jobs.trained import Trained
from sparsedist.storage.datasets import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MATCHING_ROWS = 20_000
_DRAWN_ROWS = 3000


class Clusters(Predict):
    def columns(self, model: Any, X: Matrix) -> dict[str, Matrix]:
        return {"cluster": model.predict(X)} | _anomaly_columns(model, X)


class Densities(Score):
    def columns(self, model: Any, X: Matrix) -> dict[str, Matrix]:
        return {"score": model.score_samples(X)} | _anomaly_columns(model, X)


class MixtureRecipe(Recipe):
    loss_name = "held-out perplexity"

    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        own = {"predict": Clusters, "score": Densities}
        return {**super().actions(model_class), **own}

    def fit(self, run: Training) -> Trained:
        trained = super().fit(run)
        model = trained.model
        trained.metrics |= {
            "components": model.n_components_,
            "log-likelihood": model.lower_bound_,
            "floored components": int(model.floored_.any(axis=1).sum()),
        }
        if model.threshold_ is not None:
            trained.metrics["anomaly threshold"] = model.threshold_
        if model.path_:
            trained.metrics["path"] = model.path_
        if run.previous is not None and same_shape(run.previous, trained):
            sample = sample_rows(run.data.X, _MATCHING_ROWS)
            trained.metrics["rows that kept their cluster"] = _renumber(
                trained, run.previous, sample
            )
        return trained

    def loss(self, trained: Trained, X: Array) -> float:
        """exp(−log-density) for each feature, which scales as the model's typical error does."""
        scores = trained.model.score_samples(X).astype(np.float64)
        # A few wild rows would otherwise decide the comparison.
        typical = np.maximum(scores, np.quantile(scores, 0.01)).mean()
        return float(np.exp(min(-typical / X.shape[1], 700)))

    def draw(self, trained: Trained, data: Dataset, figure: "Figure") -> None:
        X, model = trained.prepare(sample_rows(data.X, _DRAWN_ROWS)), trained.model
        labels = model.predict(X)
        filled = np.where(np.isnan(X), model.means_[labels], X)
        centred = filled - filled.mean(axis=0)
        axes = np.linalg.svd(centred, full_matrices=False)[2][:2]
        points = np.column_stack([centred @ axes.T, labels])
        clusters, weights = figure.subplots(1, 2, width_ratios=[3, 2])
        colours = {"cmap": "tab20", "vmin": -0.5, "vmax": 19.5}
        clusters.scatter(points[:, 0], points[:, 1], c=labels % 20, s=6, lw=0, **colours)
        clusters.set_title("Clusters, on the leading principal axes")
        numbers = np.arange(model.n_components_)
        bars = clusters.collections[0].to_rgba(numbers % 20)
        weights.bar(numbers, model.weights_, color=bars)
        weights.xaxis.get_major_locator().set_params(integer=True)
        weights.set(title="Weights", xlabel="cluster")


def _anomaly_columns(model: Any, X: Matrix) -> dict[str, Matrix]:
    scores = model.anomaly_score(X)
    flags = {} if model.threshold_ is None else {"is_anomaly": scores > -model.threshold_}
    return {"anomaly_score": scores} | flags


def _renumber(trained: Trained, previous: Trained, sample: Array) -> float:
    """Give each cluster the number of the old one it shares most rows with; return that share.

    Rows are compared rather than means, because a chain's basis changes from fit to fit.
    """
    old, new = (each.model.predict(each.prepare(sample)) for each in (previous, trained))
    size = trained.model.n_components_
    shared = np.zeros((max(size, previous.model.n_components_), size))
    np.add.at(shared, (old, new), 1)
    numbers, order = linear_sum_assignment(shared[:size], maximize=True)
    trained.model.reorder(order)
    return float(shared[numbers, order].sum() / len(sample))
