"""The `GaussianMixture` estimator."""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from sparsedist.arrays import Array, Matrix
from sparsedist.engine import (
    Block,
    Outcome,
    Progress,
    listening,
    map_rows,
    open_rows,
)
from sparsedist.engine.inputs import working_dtype
from sparsedist.errors import InputError
from sparsedist.estimator import Estimator, fitting
from sparsedist.mixture import expectation, starts
from sparsedist.mixture.covariance import FORMS, CovarianceType, Form, each_component, precisions_of
from sparsedist.mixture.floor import Floor, automatic_floor, fixed_floor
from sparsedist.mixture.model import Density, Mixture, density_of
from sparsedist.mixture.search import Sample, Search, bic
from sparsedist.mixture.solver import Past, Solver, State
from sparsedist.parameters import Count, Fraction, Natural, NonNegative, Seed, Url, draw_seed

logger = logging.getLogger(__name__)

_MAX_COVARIANCE_ENTRIES = 2**28


class GaussianMixture(DensityMixin, Estimator):  # type: ignore[misc]
    """A Gaussian mixture, fitted by EM over row blocks. NaN marks a missing value.

    The parameters and attributes are scikit-learn's, with these additions.

    Parameters
    ----------
    n_components
        A number, or a list from which the number with the lowest BIC is chosen.
    reg_covar
        "auto" floors the variances in the data's own units. A number is added to each variance.
    contamination
        The share of the training rows that `is_anomaly` is to flag.
    block_rows
        The rows of a block. By default they follow from the data and the model.
    checkpoint
        A folder or URL for checkpoints, from which an interrupted fit resumes.

    Attributes
    ----------
    n_components_ : the number in use.
    path_ : for a list of `n_components`, the BIC and the log-likelihood of each.
    floored_ : (k, d), true where the floor rather than the data sets a variance.
    threshold_ : the log-density below which a row is an anomaly, or None.
    history_ : the mean log-likelihood at each iteration.
    """

    accepts = expectation.ACCEPTS
    path_: list[dict[str, float]]

    def __init__(
        self,
        n_components: Count | Annotated[list[Count], Field(min_length=1)] = 1,
        *,
        covariance_type: CovarianceType = "full",
        tol: NonNegative = 1e-3,
        reg_covar: NonNegative | Literal["auto"] = "auto",
        max_iter: Natural = 100,
        n_init: Count = 1,
        init_params: starts.InitMethod = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        contamination: Fraction | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: Natural | bool = 0,
        verbose_interval: Count = 10,
        block_rows: Count | None = None,
        checkpoint: Url | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.contamination = contamination
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.block_rows = block_rows
        self.checkpoint = checkpoint

    @fitting
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, responsibilities: Any = None
    ) -> Self:
        """Fit to X. `responsibilities`, (n, k) or (n,) labels, give the start; `y` is ignored."""
        warm = self.warm_start and hasattr(self, "means_") and responsibilities is None
        return self._fit(X, sample_weight, responsibilities, warm=warm, remember=False)

    @fitting
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn X as well. Earlier rows count in full, with the responsibilities they had."""
        fitted = hasattr(self, "means_")
        return self._fit(X, sample_weight, None, warm=fitted, remember=fitted)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Matrix:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Matrix:
        """Each row's likeliest component."""
        return self._map(expectation.block_labels, X, dtype=np.int64)

    def predict_proba(self, X: Any) -> Matrix:
        """(n, k): each component's responsibility for each row."""
        return self._map(expectation.block_responsibilities, X, wide=True)

    def score_samples(self, X: Any) -> Matrix:
        """The log-density of each row's observed values."""
        return self._map(expectation.block_scores, X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def anomaly_score(self, X: Any) -> Matrix:
        """Each row's −log-density, in which a missing value counts as a typical one."""
        return self._map(expectation.block_anomaly_scores, X)

    def is_anomaly(self, X: Any) -> Matrix:
        """Whether each row's anomaly score is above −`threshold_`."""
        check_is_fitted(self)
        if self.threshold_ is None:
            raise InputError("is_anomaly needs a model fitted with a contamination rate")
        return self.anomaly_score(X) > -self.threshold_

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on X: lower is better."""
        scores = self.score_samples(X)
        return bic(float(scores.sum(dtype=np.float64)), len(scores), self._n_parameters)

    def aic(self, X: Any) -> float:
        """The Akaike information criterion on X: lower is better."""
        total = float(self.score_samples(X).sum(dtype=np.float64))
        return 2 * (self._n_parameters - total)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows from the mixture, and the component of each, in the components' order."""
        check_is_fitted(self)
        if n_samples < 1:
            raise InputError(f"n_samples must be at least 1, not {n_samples}")
        rng = np.random.default_rng(draw_seed(self.random_state))
        rows, components = self._mixture().draw(n_samples, rng)
        return rows.astype(self.means_.dtype), components

    def reorder(self, order: Array) -> Self:
        """Renumber the components: the new i-th is the old `order[i]`-th."""
        mixture = Mixture(*(part if len(part) == 1 else part[order] for part in self._mixture()))
        self._store(mixture, Floor(*self.floor_), self.means_.dtype)
        return self

    def _fit(self, X: Any, weight: Any, groups: Any, *, warm: bool, remember: bool) -> Self:
        X = self._matrix(X, reset=not warm)
        sizes = self._sizes(X.shape, warm)
        cost = self._cost(max(sizes))
        with (
            open_rows(
                X,
                self.accepts,
                y=groups,
                weight=weight,
                seconds_per_entry=cost,
                block_rows=self.block_rows,
            ) as rows,
            self._loop(rows, continues=warm) as loop,
            self._verbosity(),
        ):
            sample = Sample(rows, loop, self._form, 1 if warm else max(sizes))
            floor = Floor(*self.floor_) if remember else self._floor(sample)
            solver = Solver(rows, loop, self._form, floor, self.tol, self.max_iter)
            past = Past(self._mixture(), self.total_weight_) if remember else None
            if warm:
                outcome, self.path_ = solver.run("EM", self._mixture, past), []
            else:
                search = Search(solver, sample, self.init_params, self.n_init, groups is not None)
                outcome, self.path_ = self._from_scratch(search, sizes)
            mixture, self.lower_bound_ = outcome.state
            self._store(mixture, floor, rows.dtype)
            self.threshold_: float | None = self._threshold(solver, mixture, past)
        self.total_weight_: float = rows.total_weight + (past.total_weight if past else 0.0)
        self.lower_bounds_ = [step["log_likelihood"] for step in outcome.history]
        self._record_outcome(outcome)
        if self.floored_.any():
            components = np.flatnonzero(self.floored_.any(axis=1)).tolist()
            logger.info("The variance floor holds up components %s: see floored_", components)
        return self

    def _sizes(self, shape: tuple[int, int], warm: bool) -> list[int]:
        """The numbers of components to try, checked against the data and any fitted model."""
        sizes = sorted({int(size) for size in np.atleast_1d(self.n_components)})
        if warm:
            if self.n_components_ not in sizes or self.covariance_type != self.covariance_type_:
                raise InputError(
                    f"cannot continue from a model of {self.n_components_} {self.covariance_type_}"
                    " components after n_components or covariance_type has changed"
                )
            return [self.n_components_]
        if sizes[-1] > shape[0]:
            raise InputError(f"n_components={sizes[-1]} is more than n_samples={shape[0]}")
        if math.prod(self._form.shape(sizes[-1], shape[1])) > _MAX_COVARIANCE_ENTRIES:
            raise InputError(
                f"{sizes[-1]} {self.covariance_type} covariances of {shape[1]} features are over "
                'the limit of 2 GiB: use covariance_type="diag", or reduce the features first'
            )
        for size in sizes:
            self._given(size)
        return sizes

    def _floor(self, sample: Sample) -> Floor:
        if self.reg_covar == "auto":
            return automatic_floor(sample.block.X)
        return fixed_floor(self.reg_covar, self.n_features_in_)

    def _from_scratch(
        self, search: Search, sizes: list[int]
    ) -> tuple[Outcome[State], list[dict[str, float]]]:
        starts.refuse_empty_columns(search.solver.rows)
        fits = {size: search.best_start(size, self._given(size)) for size in sizes}
        if np.ndim(self.n_components) == 0:
            return fits[sizes[0]], []
        path = search.path(fits)
        return fits[int(min(path, key=lambda point: point["bic"])["n_components"])], path

    def _threshold(self, solver: Solver, mixture: Mixture, past: Past | None) -> float | None:
        if self.contamination is None:
            return None
        quantile = solver.score_quantile(mixture, self.contamination)
        if past is None or self.threshold_ is None:
            return quantile
        weights = past.total_weight, solver.rows.total_weight
        return float(np.average([self.threshold_, quantile], weights=weights))

    def _store(self, mixture: Mixture, floor: Floor, dtype: np.dtype[Any]) -> None:
        factors, pick = density_of(mixture, dtype).factors, self._form.pick
        self.n_components_: int = len(mixture.weights)
        self.covariance_type_: str = self.covariance_type
        self.weights_, self.means_ = mixture.weights.astype(dtype), mixture.means.astype(dtype)
        self.covariances_ = pick(mixture.covariances).astype(dtype)
        self.precisions_ = pick(precisions_of(factors)).astype(dtype)
        upper = factors.transpose(0, 2, 1) if factors.ndim == 3 else factors
        self.precisions_cholesky_ = pick(upper).astype(dtype)
        self.floor_: tuple[Array, float] = floor.absolute, floor.relative
        self.floored_ = each_component(
            floor.binds(mixture.covariances, factors), self.n_components_
        ).copy()

    def _mixture(self) -> Mixture:
        shape, form = self.means_.shape, FORMS[self.covariance_type_]
        # From the factor, which unlike a rounded covariance is sure to be positive definite.
        upper = form.expand(self.precisions_cholesky_, *shape)
        covariances = precisions_of(np.linalg.inv(upper)) if form.dense else upper**-2
        return Mixture(self.weights_.astype(float), self.means_.astype(float), covariances)

    def _map(
        self,
        function: Callable[[Block, Density], Array],
        X: Any,
        *,
        dtype: Any = None,
        wide: bool = False,
    ) -> Matrix:
        X = self._matrix(X)
        precision = working_dtype(X.dtype)
        return map_rows(
            function,
            X,
            self._density(),
            self.accepts,
            seconds_per_entry=self._cost(self.n_components_),
            dtype=dtype or precision,
            width=self.n_components_ if wide else None,
        )

    def _density(self) -> Density:
        upper = FORMS[self.covariance_type_].expand(self.precisions_cholesky_, *self.means_.shape)
        factors = np.ascontiguousarray(upper.transpose(0, 2, 1)) if upper.ndim == 3 else upper
        return Density.of(self.weights_.astype(float), self.means_.astype(float), factors)

    @property
    def _form(self) -> Form:
        return FORMS[self.covariance_type]

    def _given(self, size: int) -> starts.Given:
        given = self.weights_init, self.means_init, self.precisions_init
        return starts.check_given(*given, self._form, size, self.n_features_in_)

    def _cost(self, size: int) -> float:
        return expectation.seconds_per_entry(size, self.n_features_in_, self._form)

    @property
    def _n_parameters(self) -> int:
        return FORMS[self.covariance_type_].n_parameters(*self.means_.shape)

    def _verbosity(self) -> AbstractContextManager[None]:
        def show(event: Progress) -> None:
            if event.iteration % self.verbose_interval == 0:
                print(event)

        return listening(show) if self.verbose else nullcontext()
