"""The `SparseLinearRegressor` estimator."""

from typing import Any, Literal, Self

import dask
import numpy as np
from sklearn.base import RegressorMixin

from sparsedist.arrays import Matrix
from sparsedist.estimator import fitting
from sparsedist.linear.estimator import (
    Alpha,
    AutoCount,
    AutoPositive,
    SolverName,
    SparseLinearModel,
)
from sparsedist.linear.scoring import block_scores
from sparsedist.parameters import Count, NonNegative, Positive, Seed, Url


class SparseLinearRegressor(RegressorMixin, SparseLinearModel):  # type: ignore[misc]
    """A linear regression with few non-zero weights.

    The parameters and attributes are those of `SparseLinearClassifier`, and `scale_features` also
    standardises y. `alpha` and the reported losses stay in the units of y.

    Parameters
    ----------
    epsilon
        Where Huber's loss turns linear: in robust standard deviations of y if `scale_features`,
        else in the units of y.
    """

    _classifies = False

    def __init__(
        self,
        *,
        solver: SolverName = "ftrl",
        loss: Literal["squared_error", "huber"] = "squared_error",
        alpha: Alpha = "auto",
        l1_total: NonNegative | None = None,
        l2: NonNegative = 0.0,
        epsilon: Positive = 1.35,
        eta: AutoPositive = "auto",
        beta: Positive = 1.0,
        gamma: AutoPositive = "auto",
        rho: NonNegative = 0.0,
        period: Count = 10,
        fit_intercept: bool = True,
        scale_features: bool = True,
        shuffle: bool = True,
        max_iter: AutoCount = "auto",
        tol: NonNegative | None = None,
        parallel_tasks: AutoCount = "auto",
        random_state: Seed = None,
        warm_start: bool = False,
        block_rows: Count | None = None,
        checkpoint: Url | None = None,
    ) -> None:
        self.solver = solver
        self.loss = loss
        self.alpha = alpha
        self.l1_total = l1_total
        self.l2 = l2
        self.epsilon = epsilon
        self.eta = eta
        self.beta = beta
        self.gamma = gamma
        self.rho = rho
        self.period = period
        self.fit_intercept = fit_intercept
        self.scale_features = scale_features
        self.shuffle = shuffle
        self.max_iter = max_iter
        self.tol = tol
        self.parallel_tasks = parallel_tasks
        self.random_state = random_state
        self.warm_start = warm_start
        self.block_rows = block_rows
        self.checkpoint = checkpoint

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, sample_weight, partial=False)

    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over more rows."""
        return self._fit(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Matrix:
        return self._map(block_scores, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². Predictions of lazy input are never gathered in one place."""
        predicted, y, weight = self._beside_truth(X, y, sample_weight)
        y = y.astype(np.float64)
        gaps = y - predicted, y - np.average(y, weights=weight)
        error, variance = dask.compute(*(np.average(gap**2, weights=weight) for gap in gaps))
        return float(1 - error / variance) if variance else float(error == 0)
