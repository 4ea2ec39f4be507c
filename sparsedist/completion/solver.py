"""Set up the problem, and solve it at one λ."""

import math
from typing import Literal, NamedTuple, TypeAlias

from sparsedist.completion.bases import widened
from sparsedist.completion.biases import Center, Scale, fit_scaling
from sparsedist.completion.factored import solve_factored
from sparsedist.completion.low_rank import LowRank, Problem, Spectrum
from sparsedist.completion.moments import Moments
from sparsedist.completion.observed import Observed
from sparsedist.completion.shards import Shards
from sparsedist.completion.threshold import solve_by_thresholding, threshold_step
from sparsedist.completion.validation import choose_hold_out
from sparsedist.engine import FitLoop, Outcome, Rows
from sparsedist.errors import InputError

Solver: TypeAlias = Literal["auto", "svd"]

# Where the rank cap is left to us, it starts here and may double up to the limit.
FIRST_AUTO_RANK, LAST_AUTO_RANK = 32, 256
MAX_RANK = 4096


class Settings(NamedTuple):
    solver: Solver
    tol: float
    max_iter: int


def pose(loop: FitLoop, rows: Rows, center: Center, scale: Scale) -> tuple[Problem, Moments]:
    """The standardised problem, and the moments of its raw entries."""
    scaling, moments = loop.once(f"scaling {scale}", lambda: fit_scaling(rows, None, center, scale))
    if not moments.counts.any():
        raise InputError("X has no observed entries: they are all missing")
    data, shards = Observed(rows, None, scaling), Shards(rows, moments.counts)
    return Problem(loop, data, shards, scaling, moments.counts), moments


def pose_with_hold_out(whole: Problem, center: Center, scale: Scale) -> Problem:
    """The `whole` problem less some entries, which have no say in the biases either."""
    rows, hold_out = whole.data.rows, choose_hold_out(whole.loop, whole.counts.sum())
    # Scale what the whole problem scales, and share its unit, so that λ means the same in both.
    chosen: Literal["relative"] | None = "relative" if whole.scaling.scales_columns else None
    if center == "auto":
        center = "biases" if whole.scaling.row_ridge < math.inf else "columns"
    how = chosen if scale == "auto" else scale
    scaling, moments = whole.loop.once(
        f"scaling {how} without the hold-out", lambda: fit_scaling(rows, hold_out, center, how)
    )
    if not moments.counts.any():
        return whole
    scaling = scaling._replace(unit=whole.scaling.unit)
    data, shards = Observed(rows, hold_out, scaling), Shards(rows, moments.counts)
    return Problem(whole.loop, data, shards, scaling, moments.counts)


def within_range(alpha: float) -> float:
    """λ as float32 kernels can take it. Beyond these bounds the solution no longer changes."""
    return min(max(alpha, 1e-9), 1e9)


def solve(
    problem: Problem, alpha: float, cap: int, start: Spectrum | None, settings: Settings
) -> Outcome[LowRank]:
    """Minimise ½‖P(X − Z)‖² + λ‖Z‖* over the Z of rank up to `cap`."""
    solver, tol, max_iter = settings
    cap, alpha = min(cap, problem.full_rank), within_range(alpha)

    def factored(passes: int) -> Outcome[LowRank]:
        outcome = solve_factored(problem, alpha, cap, start, tol, passes)
        # Spare columns only fade in the factored form. The paper's step makes them exactly zero.
        return outcome._replace(state=threshold_step(problem, outcome.state, alpha)[0])

    def thresholded() -> Outcome[LowRank]:
        # A warm start has no row factors: one factored pass supplies them.
        first = problem.loop.once("rows", lambda: factored(1).state) if start else problem.zero()
        return solve_by_thresholding(problem, alpha, widened(problem, first, cap), tol, max_iter)

    compute = thresholded if solver == "svd" else lambda: factored(max_iter)
    return problem.loop.once(f"rank {cap}", compute)


def solve_growing(
    problem: Problem, alpha: float, start: Spectrum | None, settings: Settings
) -> tuple[Outcome[LowRank], int]:
    """As `solve`, doubling the cap for as long as the solution fills it; also the last cap."""
    cap, history = FIRST_AUTO_RANK, []
    while start is not None and cap <= len(start.values) and cap < LAST_AUTO_RANK:
        cap *= 2
    while True:
        outcome = solve(problem, alpha, cap, start, settings)
        history += outcome.history
        # The last few components emerge slowly, so a cap that is nearly full may bind.
        if outcome.state.rank < cap - cap // 16 or cap >= min(LAST_AUTO_RANK, problem.full_rank):
            return outcome._replace(history=history), cap
        cap, start = 2 * cap, outcome.state.spectrum
