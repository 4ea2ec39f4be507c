"""The Soft-Impute estimator."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sparsedist.completion.base import Completion, Rank
from sparsedist.completion.biases import Center, Scale
from sparsedist.completion.certificate import measure_residual
from sparsedist.completion.low_rank import LowRank, Problem
from sparsedist.completion.selection import Search, Start
from sparsedist.completion.solver import (
    FIRST_AUTO_RANK,
    Settings,
    Solver,
    pose_with_hold_out,
    solve,
    solve_growing,
    within_range,
)
from sparsedist.completion.unshrinking import unshrinking_gains
from sparsedist.engine import Outcome
from sparsedist.parameters import Count, NonNegative, Positive, Seed, Url

# The cap binds if a direction that it leaves out has a singular value this far above λ.
_BINDING_EXCESS = 0.02


class SoftImpute(Completion):
    """Complete a matrix by minimising ½‖P(X − Z)‖² + λ‖Z‖*, P keeping the observed entries.

    Parameters
    ----------
    alpha : λ, in the units of X after any scaling. "auto" chooses it on held-out entries, and a
        list chooses among its values; the model is then fitted to all entries.
    max_rank : a cap on the rank. "auto" chooses it along with λ or, for a given λ, raises it until
        it no longer binds (up to 256).
    center : remove shrunken row and column "biases", only those of the "columns", the "mean", or
        nothing. "auto" is "columns" for a narrow table, and else "biases".
    scale : divide by the spread of "columns", "rows" or "both". With biases, "auto" brings columns
        that seem to be in different units to the spread of a typical one.
    unshrink : refit the singular values by least squares.
    clip : keep predictions within the observed range.
    solver : "auto" is the fast factored solver, and "svd" the paper's iteration.
    tol : stop when the last few passes gain less than this share of the objective.
    warm_start : go on from the fitted model. Rows may have changed, and columns been appended.

    Attributes
    ----------
    row_factors_, singular_values_, components_, rank_ : the SVD of Z.
    alpha_, max_rank_ : the λ and the cap of the fit.
    objective_, duality_gap_ : before any unshrinking. The gap is an estimate, relative to the
        objective, and often a hundred times the true distance from the optimum.
    rank_cap_binds_ : whether a higher cap would lower the objective.
    path_, held_out_rmse_ : each point that the search tried, and the error of the best.
    """

    def __init__(
        self,
        alpha: Positive | Annotated[list[Positive], Field(min_length=1)] | Literal["auto"] = "auto",
        *,
        max_rank: Rank | Literal["auto"] = "auto",
        center: Center = "auto",
        scale: Scale = "auto",
        unshrink: bool = False,
        clip: bool = False,
        solver: Solver = "auto",
        tol: NonNegative = 1e-4,
        max_iter: Count = 500,
        warm_start: bool = False,
        block_rows: Count | None = None,
        checkpoint: Url | None = None,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.max_rank = max_rank
        self.center = center
        self.scale = scale
        self.unshrink = unshrink
        self.clip = clip
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.block_rows = block_rows
        self.checkpoint = checkpoint
        self.random_state = random_state

    def _planned_rank(self) -> int:
        return FIRST_AUTO_RANK if self.max_rank == "auto" else int(self.max_rank)

    def _searches(self) -> bool:
        return isinstance(self.alpha, str) or np.ndim(self.alpha) > 0

    def _solve(self, problem: Problem, start: Start | None) -> None:
        settings = Settings(self.solver, self.tol, self.max_iter)
        unit, cap = problem.scaling.unit, None if self.max_rank == "auto" else int(self.max_rank)
        if self._searches():
            start = self._search(problem, start, cap, settings)
            outcome = solve(problem, *start, settings)
        else:
            alpha, spectrum = float(np.asarray(self.alpha)), start.spectrum if start else None
            if cap is None:
                outcome, cap = solve_growing(problem, alpha / unit, spectrum, settings)
            else:
                outcome = solve(problem, alpha / unit, cap, spectrum, settings)
            self._store_search(None, unit, alpha, min(cap, problem.full_rank))
        self._finish(problem, outcome)

    def _search(
        self, problem: Problem, start: Start | None, cap: int | None, settings: Settings
    ) -> Start:
        """Choose λ and the cap, as a start for the fit to all entries."""
        trial = pose_with_hold_out(problem, self.center, self.scale)
        unit, listed = problem.scaling.unit, not isinstance(self.alpha, str)
        alphas = {float(each) / unit: float(each) for each in np.ravel(self.alpha) if listed}
        search = Search(trial, list(alphas) or None, cap, settings)
        found = search.run(start)
        alpha = search.best_alpha(found)
        self._store_search(found, unit, alphas.get(alpha, alpha * unit), found.best.cap)
        return Start(alpha, found.best.cap, found.solution.spectrum)

    def _finish(self, problem: Problem, outcome: Outcome[LowRank]) -> None:
        Z, unit = outcome.state.trimmed(), problem.scaling.unit
        alpha, residual = self.alpha_ / unit, measure_residual(problem, Z)
        objective = residual.squares / 2 + alpha * Z.values.sum()
        gap = max(objective - residual.dual_bound(alpha), 0)
        if objective >= residual.data_squares / 2:
            # With λ at λ₀ or just above, the iterates only creep towards zero.
            Z, objective = problem.zero(), residual.data_squares / 2
        self.objective_ = float(objective * unit**2)
        self.duality_gap_ = float(gap / objective) if objective else 0.0
        is_full = Z.rank == self.max_rank_ < problem.full_rank
        self.rank_cap_binds_ = is_full and residual.top > alpha * (1 + _BINDING_EXCESS)
        gains = unshrinking_gains(problem, Z) if self.unshrink and Z.rank else np.ones(Z.rank)
        self._store(problem, Z, Z.values, within_range(alpha), gains)
        self._record_outcome(outcome)
