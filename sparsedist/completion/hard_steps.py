"""Hard-Impute's iteration: the paper's step with the leading singular values kept unshrunk."""

from typing import NamedTuple

import numpy as np

from sparsedist.completion.low_rank import LowRank, Problem, has_stalled
from sparsedist.completion.threshold import STALL_WINDOW, threshold_step
from sparsedist.completion.validation import measure_errors
from sparsedist.engine import Outcome, Step


class _State(NamedTuple):
    Z: LowRank
    losses: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()


def hard_steps(
    name: str, problem: Problem, start: LowRank, tol: float, max_iter: int, *, early: bool
) -> Outcome[LowRank]:
    """Step until the loss stalls or, if it may stop `early`, the held-out error turns up."""

    def step(state: _State, _: int) -> Step[_State]:
        Z = threshold_step(problem, state.Z, 0.0)[0]
        errors = measure_errors(problem, Z)
        state = _State(
            Z, (*state.losses[-STALL_WINDOW:], errors.loss), (*state.scores, errors.score)
        )
        metrics = {"objective": errors.loss * problem.scaling.unit**2}
        done = has_stalled(state.losses, STALL_WINDOW, tol)
        if errors.n_held:
            metrics |= {"score": errors.score, "rmse": errors.rmse}
            done |= early and len(state.scores) - int(np.argmin(state.scores)) > STALL_WINDOW
        return Step(state, metrics, done)

    state, history, converged = problem.loop.iterate(name, lambda: _State(start), step, max_iter)
    return Outcome(state.Z, history, converged)
