"""From a model's parameters and a look at the data, to the state and the rules that a fit needs."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Rows
from sparsedist.errors import InputError
from sparsedist.linear import defaults
from sparsedist.linear.hands import Coding
from sparsedist.linear.losses import LOSSES
from sparsedist.linear.pilot import FEWEST_ROWS, Pilot
from sparsedist.linear.rules import SOLVERS, Rule, averages
from sparsedist.linear.scaling import Scaling
from sparsedist.linear.schedule import automatic_tasks
from sparsedist.linear.state import State, positives
from sparsedist.linear.survey import Survey, checked_classes

_MOST_STATE_BYTES = 4 * 2**30


class Settings(SimpleNamespace):
    """The parameters of either estimator, as attributes."""

    @property
    def method(self) -> int:
        return SOLVERS[self.solver]

    @property
    def sweep(self) -> list[float]:
        return sorted(set(map(float, self.alpha))) if np.ndim(self.alpha) else []

    @property
    def automatic_alpha(self) -> bool:
        return isinstance(self.alpha, str) and self.l1_total is None

    def tasks(self, rows: Rows, n_vectors: int) -> int:
        if self.parallel_tasks != "auto":
            return int(self.parallel_tasks)
        return automatic_tasks(rows, n_vectors) if averages(self.method) else 1

    def passes(self, distinct: float, copies: float, repeats: bool = True) -> int:
        if self.max_iter != "auto":
            return int(self.max_iter)
        return max(round(defaults.passes(distinct) / copies), 1) if repeats else 1

    def begun(self, found: Survey, rows: Rows, *, alone: bool) -> State:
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
        if not averages(self.method):
            passes = self.passes(found.weighted_rows / found.copies, found.copies)
            eta = math.sqrt(2 / (found.weighted_rows * passes)) / gamma
        tables = np.zeros(self._checked_shape(found.classes, rows.n_features))
        return State(
            tables, 0.0, 0.0, coding, Scaling.uniform(found.unit), eta, gamma, True, self._fixed()
        )

    def tuned(self, state: State, found: Survey, rows: Rows, tasks: int) -> State:
        """The first state, with automatic settings that suit the data and the tasks."""
        if averages(self.method) and rows.n_rows >= FEWEST_ROWS:
            pilot = Pilot(
                rows,
                lambda s: self.rules(s, 0.0),
                mix=not found.blocks_alike,
                ordered=not self.shuffle,
            )
            if (self.gamma if self.solver == "rda" else self.eta) == "auto":
                state = pilot.with_best_step(state)
            if self.max_iter == "auto" and self.passes(state.distinct, found.copies) > 1:
                state = state._replace(repeats=not pilot.repeating_harms(state))
        return state._replace(eta=state.eta * defaults.caution(tasks))

    def continued(self, state: State, found: Survey, rows: Rows) -> State:
        """`state`, with room for any new classes."""
        if obstacle := self.obstacle(state.fixed):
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

    def obstacle(self, fixed: dict[str, Any]) -> str | None:
        """Why these parameters cannot go on from a state with the `fixed` ones, if they cannot."""
        for name, value in self._fixed().items():
            if value != fixed[name]:
                return f"{name} has changed from {fixed[name]!r} to {value!r}"
        return None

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

    def rules(self, state: State, alpha: float | None) -> tuple[Rule, ...]:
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
            solver=self.method,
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
