"""The `SparseLinearClassifier` estimator."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sparsedist.arrays import Matrix
from sparsedist.estimator import fitting
from sparsedist.linear.estimator import (
    Alpha,
    AutoCount,
    AutoPositive,
    SolverName,
    SparseLinearModel,
)
from sparsedist.linear.scoring import block_labels, block_probabilities, block_scores
from sparsedist.parameters import Count, NonNegative, Positive, Seed, Url


class SparseLinearClassifier(ClassifierMixin, SparseLinearModel):  # type: ignore[misc]
    """A linear classifier with few non-zero weights. Several classes are each against the rest.

    Parameters
    ----------
    solver
        "ftrl", "adagrad_rda" and "rda" average gradients, and run in parallel. "fobos",
        "truncated_gradient" and "truncation" are sequential, and there to compare with.
    alpha
        λ, the L1 penalty a row, on the scaled features. Of a list, the first pass tries all and
        keeps the one with the least progressive loss.
    l1_total
        A threshold that does not grow with the rows, in place of `alpha`: Vowpal Wabbit's `--l1`.
    l2
        The penalty ½·l2·‖w‖² a row.
    eta, beta
        The adaptive solvers step by η/(β + √Σg²), and the gradient methods by η.
    gamma, rho
        RDA steps by 1/(γ√t), and adds γρ√t to its threshold.
    period
        The rows from one truncation to the next.
    scale_features
        Learn on columns of one scale. `coef_` is in the units of X either way.
    shuffle
        False learns the rows in the order given, so that the latest count most.
    max_iter, tol
        The passes: "auto" is one, or up to 20 for small data. With `tol`, stop after a pass that
        lowers the loss by less than that share.
    parallel_tasks
        The tasks of a round. It changes the model slightly, and "auto" follows the cluster.
    warm_start
        Let `fit` add its rows to what the model has learnt.

    Attributes
    ----------
    coef_, intercept_, classes_ : as in scikit-learn.
    alpha_ : the λ in force.
    path_ : for a list of `alpha`, the progressive loss and the non-zeros of each.
    progressive_loss_ : the mean loss of the last call's rows, each scored before it was learnt.
    learning_curve_ : (points, 2), the rows learnt so far and the progressive loss of the latest.
    parallel_tasks_ : the tasks of a round at the end; fewer than asked if a round did harm.
    state_ : the optimiser's state.
    """

    _classifies = True

    def __init__(
        self,
        *,
        solver: SolverName = "ftrl",
        loss: Literal["log_loss", "hinge"] = "log_loss",
        alpha: Alpha = "auto",
        l1_total: NonNegative | None = None,
        l2: NonNegative = 0.0,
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
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over more rows. A class that was not declared joins when it first occurs."""
        return self._fit(X, y, sample_weight, partial=True, classes=classes)

    def decision_function(self, X: Any) -> Matrix:
        """(n, classes) scores, or for two classes (n,) in favour of `classes_[1]`."""
        check_is_fitted(self)
        return self._map(block_scores, X, width=None if len(self.coef_) == 1 else len(self.coef_))

    def predict(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return self._map(block_labels, X, dtype=self.classes_.dtype)

    @available_if(lambda self: self.loss == "log_loss")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Matrix:
        """(n, classes): the probability of each class."""
        check_is_fitted(self)
        return self._map(block_probabilities, X, width=len(self.classes_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Predictions of lazy input are never gathered in one place."""
        predicted, y, weight = self._beside_truth(X, y, sample_weight)
        return float(np.average(predicted == y, weights=weight))
