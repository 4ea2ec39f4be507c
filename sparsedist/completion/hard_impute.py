"""The Hard-Impute estimator."""

import numpy as np

from sparsedist.completion.base import Completion, Rank
from sparsedist.completion.bases import widened
from sparsedist.completion.biases import Center, Scale
from sparsedist.completion.hard_steps import hard_steps
from sparsedist.completion.low_rank import Problem
from sparsedist.completion.selection import Search, Start
from sparsedist.completion.solver import Settings, pose_with_hold_out, solve
from sparsedist.parameters import Count, NonNegative, Seed, Url

# The least noise variance that new rows are assumed to have, as a share of the data's.
_LEAST_NOISE = 1e-6


class HardImpute(Completion):
    """Complete a matrix by lowering ½‖P(X − Z)‖² over the Z of a given rank, with no shrinkage.

    The iteration starts from the best Soft-Impute solution of that rank. It overfits noisy data as
    it runs, so with `early_stopping` it takes as many steps as did best on held-out entries.

    The other parameters and the attributes are those of `SoftImpute`, except that `alpha_` and
    `path_` describe the start, and that there is no duality gap.
    """

    def __init__(
        self,
        rank: Rank = 10,
        *,
        center: Center = "auto",
        scale: Scale = "auto",
        clip: bool = False,
        early_stopping: bool = True,
        tol: NonNegative = 1e-4,
        max_iter: Count = 500,
        warm_start: bool = False,
        block_rows: Count | None = None,
        checkpoint: Url | None = None,
        random_state: Seed = None,
    ) -> None:
        self.rank = rank
        self.center = center
        self.scale = scale
        self.clip = clip
        self.early_stopping = early_stopping
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.block_rows = block_rows
        self.checkpoint = checkpoint
        self.random_state = random_state

    def _planned_rank(self) -> int:
        return int(self.rank)

    def _solve(self, problem: Problem, start: Start | None) -> None:
        rank, unit = min(int(self.rank), problem.full_rank), problem.scaling.unit
        settings = Settings("auto", self.tol, self.max_iter)
        trial = pose_with_hold_out(problem, self.center, self.scale)
        search = Search(trial, None, rank, settings)
        found = search.run(start._replace(cap=rank) if start else None, vary_rank=False)
        self._store_search(found, unit, found.best.alpha * unit, rank)

        n_steps, noise, has_turned = self.max_iter, np.nan_to_num(found.best.errors.score), False
        if found.best.errors.n_held:
            first = widened(trial, found.solution, rank)
            tried = hard_steps(
                "trial steps", trial, first, self.tol, n_steps, early=self.early_stopping
            )
            best = tried.history[-1]
            if self.early_stopping:
                best = min(tried.history, key=lambda metrics: metrics["score"])
                n_steps, has_turned = tried.history.index(best) + 1, tried.converged
            self.held_out_rmse_, noise = best["rmse"], best["score"]

        soft = solve(problem, found.best.alpha, rank, found.solution.spectrum, settings).state
        first = widened(problem, soft, rank)
        outcome = hard_steps("hard steps", problem, first, self.tol, n_steps, early=False)
        Z = outcome.state.trimmed()
        self.objective_ = outcome.history[-1]["objective"]
        prior, ridge = Z.values**2 / problem.data.rows.n_rows, max(float(noise), _LEAST_NOISE)
        self._store(problem, Z, prior, ridge, np.ones(Z.rank))
        self._record_outcome(outcome._replace(converged=outcome.converged or has_turned))
