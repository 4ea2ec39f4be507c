"""What the classifier and the regressor share: parameters, the fit, and scores."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import dask.array as da
import numpy as np
from pydantic import Field
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.engine import Accepts, Block, Outcome, Rows, is_lazy, map_rows, open_rows
from sparsedist.engine.inputs import as_array, as_column, working_dtype
from sparsedist.errors import InputError
from sparsedist.estimator import Estimator, fitting
from sparsedist.linear import defaults
from sparsedist.linear.hands import Coding
from sparsedist.linear.losses import LOSSES
from sparsedist.linear.pilot import FEWEST_ROWS, Pilot
from sparsedist.linear.rules import SOLVERS, Rule, averages
from sparsedist.linear.scaling import Scaling, common_unit, measure
from sparsedist.linear.schedule import automatic_tasks
from sparsedist.linear.solver import Passes
from sparsedist.linear.state import State, positives
from sparsedist.linear.survey import Survey, checked_classes, survey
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
_MOST_STATE_BYTES = 4 * 2**30
# Blocks this few are always mixed: it costs next to nothing.
_FEW_BLOCKS = 4


class SparseLinearModel(Estimator):
    """A linear model with an L1 penalty, learnt a row at a time. See its two subclasses."""

    accepts = Accepts(sparse="any")
    _classifies: ClassVar[bool]

    def check_parameters(self) -> None:
        super().check_parameters()
        if not averages(self._solver):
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
        for name, value in self._fixed().items():
            if value != (old := fitted.state_["fixed"][name]):
                return f"{name} has changed from {old!r} to {value!r}"
        return None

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
        X = self._matrix(X, reset=not continues)
        # The gradient methods overwrite a weight, so a column may occur only once in a row.
        accepts = self.accepts if averages(self._solver) else Accepts(sparse="sorted")
        columns = {"y": self._labels(y), "weight": weight, "block_rows": self.block_rows}
        with (
            open_rows(X, accepts, seconds_per_entry=SECONDS_PER_ENTRY, **columns) as rows,
            self._loop(rows, continues=continues) as loop,
        ):
            if look is not None:
                look(rows)
            tasks = loop.once("tasks", lambda: self._tasks(rows))
            unit = None
            if self.scale_features:
                unit = self.state_["scaling"]["unit"] if continues else common_unit(rows)
            found = survey(rows, classify=self._classifies, unit=unit)
            if classes is not None:
                found = _with_declared_classes(found, classes)
            if continues:
                state = self._continued(found, rows)
            else:
                state = self._begun(found, rows, alone=not (partial or self.warm_start))
            may_centre = self.fit_intercept and not continues
            scaling, ratios = measure(rows, found.measured, state.scaling, may_centre=may_centre)
            state = state.rescaled(scaling, ratios, self._solver)
            new_weight = rows.total_weight / state.coding.unit_weight
            state = state._replace(distinct=state.distinct + new_weight)
            mix = rows.n_blocks <= _FEW_BLOCKS or not found.blocks_alike
            if not continues:
                state = self._tuned(rows, state, tasks, mix=mix)
            passes = Passes(rows, loop, tasks, self.shuffle, mix and self.shuffle)
            sweep = sorted(set(map(float, self.alpha))) if np.ndim(self.alpha) else []
            max_iter = 1 if partial else self._passes(state.distinct, state.repeats)
            outcome = train(passes, state, self._rules, sweep, max_iter, self.tol)
            position = outcome.state.position
            state = state._replace(tables=rows.fetch(position.tables)[0], t=position.t)
        self._store(state, outcome, rows.dtype)
        return self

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

    def _tasks(self, rows: Rows) -> int:
        if self.parallel_tasks != "auto":
            return int(self.parallel_tasks)
        return automatic_tasks(rows) if averages(self._solver) else 1

    def _passes(self, n_rows: float, repeats: bool = True) -> int:
        if self.max_iter != "auto":
            return int(self.max_iter)
        return defaults.passes(n_rows) if repeats else 1

    def _begun(self, found: Survey, rows: Rows, *, alone: bool) -> State:
        """The state before any row. A call that stands `alone` has no later one to count on."""
        loss, unit_weight = LOSSES[self.loss], rows.total_weight / found.weighted_rows
        coding = Coding(found.classes, 0.0, 1.0, unit_weight)
        if found.classes is not None and len(found.classes) == 1 and alone:
            raise InputError(f"y has only one class, {found.classes[0]}: there is nothing to learn")
        if found.classes is None and self.scale_features:
            coding = defaults.target_coding(found, loss, unit_weight, centre=self.fit_intercept)
        square = max(found.entries_per_row if self.scale_features else found.square_per_row, 1e-300)
        square = max(square, 1) if self.fit_intercept or self.scale_features else square
        gamma = defaults.gamma(square, loss) if self.gamma == "auto" else float(self.gamma)
        eta = defaults.adaptive_eta(square)
        if not averages(self._solver):
            eta = math.sqrt(2 / (found.weighted_rows * self._passes(found.weighted_rows))) / gamma
        tables = np.zeros(self._checked_shape(found.classes, rows.n_features))
        return State(
            tables, 0.0, 0.0, coding, Scaling.uniform(found.unit), eta, gamma, True, self._fixed()
        )

    def _tuned(self, rows: Rows, state: State, tasks: int, *, mix: bool) -> State:
        """The first state, with automatic settings that suit the data and the tasks."""
        if averages(self._solver) and rows.n_rows >= FEWEST_ROWS:
            pilot = Pilot(rows, lambda s: self._rules(s, 0.0), mix=mix, ordered=not self.shuffle)
            if (self.gamma if self.solver == "rda" else self.eta) == "auto":
                state = pilot.with_best_step(state)
            if self.max_iter == "auto" and defaults.passes(state.distinct) > 1:
                state = state._replace(repeats=not pilot.repeating_harms(state))
        return state._replace(eta=state.eta * defaults.caution(tasks))

    def _continued(self, found: Survey, rows: Rows) -> State:
        state = State.of(self.state_)
        if obstacle := self.obstacle_to_continuing(self):
            raise InputError(f"cannot continue this model, as {obstacle}")
        known, classes = state.coding.classes, None
        if known is not None and found.classes is not None:
            if (known.dtype.kind in "OTU") != (found.classes.dtype.kind in "OTU"):
                raise InputError(
                    f"the labels were like {known[:1].tolist()[0]!r}, and are now like "
                    f"{found.classes[:1].tolist()[0]!r}"
                )
            classes = checked_classes(np.concatenate([known, found.classes]))
        self._checked_shape(classes, rows.n_features)
        if known is None or classes is None or len(classes) == len(known):
            return state
        return state.with_classes(classes)

    def _fixed(self) -> dict[str, Any]:
        names = "solver", "loss", "scale_features", "fit_intercept", "period"
        return {name: getattr(self, name) for name in names}

    def _checked_shape(self, classes: Array | None, n_features: int) -> tuple[int, int, int]:
        shape = 1 if classes is None else len(positives(len(classes))), n_features + 1, 2
        if (n_bytes := 8 * math.prod(shape) * np.size(self.alpha)) > _MOST_STATE_BYTES:
            raise InputError(
                f"{n_features} features × {shape[0]} weight vectors × {np.size(self.alpha)} alphas "
                f"need {n_bytes / 2**30:.1f} GiB of state, over the limit of 4 GiB: hash the "
                "features into fewer columns, or sweep fewer alphas"
            )
        return shape

    def _rules(self, state: State, alpha: float | None) -> tuple[Rule, ...]:
        """A rule for each weight vector, with the given λ or else that of the parameters."""
        floor, loss, coding = 0.0, LOSSES[self.loss], state.coding
        if alpha is not None or self.alpha != "auto":
            # Standardising y divides the gradients of both regression losses by its spread.
            l1 = float(self.alpha if alpha is None else alpha) / coding.spread
        elif self.l1_total is not None:
            l1, floor = 0.0, self.l1_total / coding.spread
        else:
            floor = defaults.total_penalty(state.distinct)
            l1 = floor / state.distinct
        eta = state.eta if self.eta == "auto" else self.eta
        gamma = state.gamma if self.gamma == "auto" else self.gamma
        # Floats throughout, or Numba would compile the kernel again for each mix of types.
        rule = Rule(
            solver=self._solver,
            loss=loss,
            epsilon=float(getattr(self, "epsilon", 0)),
            positive=math.nan,
            l1=float(l1),
            least_threshold=float(floor),
            l2=float(self.l2),
            eta=float(eta),
            beta=float(self.beta),
            gamma=float(gamma),
            rho=float(self.rho),
            period=1.0 if self.solver == "fobos" else float(self.period),
            intercept=bool(self.fit_intercept),
        )
        if coding.classes is None:
            return (rule,)
        return tuple(rule._replace(positive=float(i)) for i in positives(len(coding.classes)))

    def _store(self, state: State, outcome: Outcome[Training], dtype: np.dtype[Any]) -> None:
        position, alpha, self.path_, curve, _ = outcome.state
        rules = self._rules(state, alpha)
        coef, intercept = state.coefficients(rules)
        self.coef_ = coef.astype(dtype) if self._classifies else coef[0].astype(dtype)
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

    def _map(
        self, function: Callable[[Block, Any], Array], X: Any, *extra: Any, **form: Any
    ) -> Any:
        """`function(block, (weights, intercepts, *extra))` on every block of X."""
        X = self._matrix(X)
        coef = np.atleast_2d(self.coef_)
        model = coef[0] if len(coef) == 1 else np.ascontiguousarray(coef.T), self.intercept_, *extra
        form.setdefault("dtype", working_dtype(X.dtype))
        cost = SECONDS_PER_ENTRY / 2 * len(coef)
        return map_rows(function, X, model, self.accepts, seconds_per_entry=cost, **form)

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
    def _solver(self) -> int:
        return SOLVERS[self.solver]


def _with_declared_classes(found: Survey, declared: Any) -> Survey:
    classes = checked_classes(np.asarray(declared))
    assert found.classes is not None
    if strangers := set(found.classes.tolist()) - set(classes.tolist()):
        raise InputError(f"y holds {min(strangers)!r}, which is not among classes")
    return found._replace(classes=classes)


def block_scores(block: Block, model: tuple[Any, ...]) -> Array:
    """X·coefᵀ + intercept in the precision of X; 1-D for a single weight vector."""
    coef, intercept = model[:2]
    X = block.X.to_scipy() if isinstance(block.X, Csr) else block.X
    scores: Array = (X @ coef + intercept).astype(X.dtype, copy=False)
    return scores
