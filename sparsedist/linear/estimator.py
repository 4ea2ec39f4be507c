"""What the classifier and the regressor share: parameters, the fit, and scores."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import dask.array as da
import numpy as np
from pydantic import Field
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sparsedist.arrays import Array, Matrix
from sparsedist.engine import Accepts, Block, Outcome, Rows, is_lazy, is_sparse, map_rows, open_rows
from sparsedist.engine.inputs import as_array, as_column, working_dtype
from sparsedist.errors import InputError
from sparsedist.estimator import Estimator, fitting
from sparsedist.linear.rules import SOLVERS, Rule, averages
from sparsedist.linear.scaling import common_unit, measure
from sparsedist.linear.scoring import Weights
from sparsedist.linear.settings import Settings
from sparsedist.linear.solver import Passes
from sparsedist.linear.state import State
from sparsedist.linear.survey import Questions, Survey, survey
from sparsedist.linear.training import Training, train
from sparsedist.parameters import Count, NonNegative, Positive

Auto: TypeAlias = Literal["auto"]
Alpha: TypeAlias = NonNegative | Auto | Annotated[list[NonNegative], Field(min_length=1)]
SolverName: TypeAlias = Literal[
    "rda", "adagrad_rda", "ftrl", "fobos", "truncated_gradient", "truncation"
]
AutoCount: TypeAlias = Count | Auto
AutoPositive: TypeAlias = Positive | Auto

SECONDS_PER_ENTRY = 2e-9


class SparseLinearModel(Estimator):
    """A linear model with an L1 penalty, learnt a row at a time. See its two subclasses."""

    accepts = Accepts(sparse="any")
    _classifies: ClassVar[bool]

    def check_parameters(self) -> None:
        super().check_parameters()
        if not averages(SOLVERS[self.solver]):
            if self.parallel_tasks not in ("auto", 1):
                raise InputError(f"solver={self.solver!r} cannot run in parallel_tasks")
            if self.l1_total is not None:
                raise InputError(f"solver={self.solver!r} takes alpha, not l1_total")
        if self.l1_total is not None and not isinstance(self.alpha, str):
            raise InputError("give alpha or l1_total, not both")
        if self.rho and self.solver != "rda":
            raise InputError(f"rho belongs to solver='rda', not to {self.solver!r}")

    def obstacle_to_continuing(self, fitted: "SparseLinearModel") -> str | None:
        """Why these parameters cannot go on from what `fitted` has learnt, if they cannot."""
        return self._settings.obstacle(fitted.state_["fixed"])

    def widen(self, n_features: int) -> Self:
        """Make room for more features, after the known ones and without a weight so far."""
        check_is_fitted(self)
        if (more := n_features - self.n_features_in_) < 0:
            raise InputError(f"cannot widen {self.n_features_in_} features to {n_features}")
        tables = np.insert(self.state_["tables"], [-1] * more, 0, axis=1)
        self.state_: dict[str, Any] = self.state_ | {"tables": tables}
        self.coef_: Array = np.insert(self.coef_, [self.n_features_in_] * more, 0, axis=-1)
        self.n_features_in_ = n_features
        self.__dict__.pop("feature_names_in_", None)
        return self

    @fitting
    def fit_after(self, look: Callable[[Rows], None], X: Any, y: Any, weight: Any = None) -> Self:
        """`fit`, which first shows its checked rows to `look`, so that one read serves both."""
        return self._fit(X, y, weight, partial=False, look=look)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "state_")

    def _fit(
        self,
        X: Any,
        y: Any,
        weight: Any,
        *,
        partial: bool,
        classes: Any = None,
        look: Callable[[Rows], None] | None = None,
    ) -> Self:
        continues = (partial or self.warm_start) and hasattr(self, "state_")
        X, settings = self._matrix(X, reset=not continues), self._settings
        # The gradient methods overwrite a weight, so a column may occur only once in a row.
        accepts = self.accepts if averages(settings.method) else Accepts(sparse="sorted")
        columns = {"y": self._labels(y), "weight": weight, "block_rows": self.block_rows}
        with (
            open_rows(X, accepts, seconds_per_entry=SECONDS_PER_ENTRY, **columns) as rows,
            self._loop(rows, continues=continues) as loop,
        ):
            if look is not None:
                look(rows)
            found = self._survey(rows, settings, classes, continues=continues)
            if continues:
                state = settings.continued(State.of(self.state_), found, rows)
            else:
                state = settings.begun(found, rows, alone=not (partial or self.warm_start))
            tasks = loop.once("tasks", lambda: settings.tasks(rows, len(state.tables)))
            may_centre = self.fit_intercept and not continues
            scaling, ratios = measure(rows, found.measured, state.scaling, may_centre=may_centre)
            state = state.rescaled(scaling, ratios, settings.method)
            new_weight = rows.total_weight / state.coding.unit_weight / found.copies
            state = state._replace(distinct=state.distinct + new_weight)
            if not continues:
                state = settings.tuned(state, found, rows, tasks)
            passes = Passes(
                rows, loop, tasks, self.shuffle, self.shuffle and not found.blocks_alike
            )
            most = 1 if partial else settings.passes(state.distinct, found.copies, state.repeats)
            outcome = train(passes, state, settings.rules, settings.sweep, most, self.tol)
            position = outcome.state.position
            state = state._replace(tables=rows.fetch(position.tables)[0], t=position.t)
        self._store(state, settings.rules(state, outcome.state.alpha), outcome, rows.dtype)
        return self

    def _survey(self, rows: Rows, settings: Settings, classes: Any, *, continues: bool) -> Survey:
        unit = None
        if self.scale_features:
            unit = self.state_["scaling"]["unit"] if continues else common_unit(rows)
        found = survey(rows, Questions(self._classifies, unit, settings.automatic_alpha))
        return found if classes is None else found.with_declared(classes)

    def _labels(self, y: Any) -> Matrix:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None")
        y = as_array(y)
        if is_lazy(y):
            return y[:, 0] if y.shape[1:] == (1,) else y
        try:
            return column_or_1d(y, warn=True)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _store(
        self,
        state: State,
        rules: tuple[Rule, ...],
        outcome: Outcome[Training],
        dtype: np.dtype[Any],
    ) -> None:
        position, _, self.path_, curve, _ = outcome.state
        coef, intercept = state.coefficients(rules, dtype)
        self.coef_ = coef if self._classifies else coef[0]
        self.intercept_ = intercept.astype(dtype) if self._classifies else dtype.type(intercept[0])
        if state.coding.classes is not None:
            self.classes_ = state.coding.classes
        self.alpha_ = max(rules[0].l1, rules[0].least_threshold / state.t) * state.coding.spread
        self.state_ = state.plain()
        self.parallel_tasks_ = position.tasks
        self.progressive_loss_ = outcome.history[0]["loss"]
        curve = curve[curve[:, 0] > 0]
        self.learning_curve_ = np.stack([curve[:, 0].cumsum(), curve[:, 1] / curve[:, 0]], axis=1)
        self._record_outcome(outcome, warn=len(outcome.history) > 1)

    def _map(self, function: Callable[[Block, Weights], Array], X: Any, **form: Any) -> Any:
        """`function(block, weights)` on every block of X."""
        X = self._matrix(X)
        weights = Weights.of(self, working_dtype(X.dtype), sparse=is_sparse(X))
        form.setdefault("dtype", working_dtype(X.dtype))
        cost = SECONDS_PER_ENTRY / 4 * len(weights.intercept) ** 0.5
        accepts = self.accepts._replace(scan=False)
        return map_rows(function, X, weights, accepts, seconds_per_entry=cost, **form)

    def _beside_truth(self, X: Any, y: Any, weight: Any) -> list[Matrix]:
        """Predictions, y and weights (or None): all in memory, or all lazy in the same chunks."""
        predicted = self.predict(X)
        given = {"y": self._labels(y), "sample_weight": weight}
        columns = [as_column(each, name, len(predicted)) for name, each in given.items()]

        def alike(column: Matrix) -> Matrix:
            if not is_lazy(predicted):
                return np.asarray(column)
            cut = da.rechunk if is_lazy(column) else da.from_array
            return cut(column, predicted.chunks)

        return [predicted, *(None if each is None else alike(each) for each in columns)]

    @property
    def _settings(self) -> Settings:
        return Settings(**self.get_params(deep=False))
