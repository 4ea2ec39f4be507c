"""Choose λ and the rank cap on held-out entries.

The search follows the λ path downwards, with warm starts, until the held-out error turns up. It
then tries a wider cap if the best solution fills the present one, and a narrower cap if only its
leading components carry signal: a small λ under a tight cap shrinks those less.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsedist.completion.certificate import largest_alpha
from sparsedist.completion.low_rank import LowRank, Problem, Spectrum
from sparsedist.completion.solver import FIRST_AUTO_RANK, LAST_AUTO_RANK, Settings, solve
from sparsedist.completion.unshrinking import useful_rank
from sparsedist.completion.validation import Errors, measure_errors
from sparsedist.engine import Step

_RATIO = 0.7  # of one λ to the one before
_MOST_POINTS = 26  # down to 1e-4 λ₀
_MOST_PASSES = 60  # at each point
# Changes of the held-out mean square: too small to pursue, and too large to be a ripple.
_SLIGHT, _CLEAR = 2e-4, 4e-3


class Point(NamedTuple):
    alpha: float
    cap: int
    rank: int
    objective: float
    errors: Errors


class Leg(NamedTuple):
    """A stretch of the path under one cap, or a whole search."""

    points: tuple[Point, ...]
    best: Point
    solution: LowRank  # at the best point
    last: Spectrum


class Start(NamedTuple):
    """An earlier model to go on from."""

    alpha: float
    cap: int
    spectrum: Spectrum


class Search:
    """Searches `alphas`, or else a falling grid, with caps up to `max_rank`."""

    def __init__(
        self,
        problem: Problem,
        alphas: Sequence[float] | None,
        max_rank: int | None,
        settings: Settings,
    ) -> None:
        self._problem, self._alphas = problem, alphas
        self._settings = settings._replace(max_iter=min(settings.max_iter, _MOST_PASSES))
        self._widest = min(max_rank or LAST_AUTO_RANK, problem.full_rank)
        self._first_cap = min(max_rank or FIRST_AUTO_RANK, self._widest)

    def run(self, start: Start | None = None, *, vary_rank: bool = True) -> Leg:
        found = self._resume(start) if start and self._alphas is None else None
        if found is None:
            top = largest_alpha(self._problem) or 1.0
            found = self._descend("path", self._first_cap, top * _RATIO, None, whole=True)
        if not vary_rank or not found.best.errors.n_held:
            return found
        while found.best.rank == (cap := found.best.cap) < self._widest:
            found = self._branch(found, min(2 * cap, self._widest), found.best.alpha / _RATIO)
            if found.best.cap == cap:
                break
        while cap := self._narrower_cap(found):
            found = self._branch(found, cap, found.best.alpha)
        return found

    def best_alpha(self, found: Leg) -> float:
        """The best λ: between the points of our own grid, by a parabola through three of them."""
        at = [point[:4] for point in found.points].index(found.best[:4])
        near = [
            point for point in found.points[max(at - 1, 0) : at + 2] if point.cap == found.best.cap
        ]
        if self._alphas is not None or len(near) < 3:
            return found.best.alpha
        above, best, below = (point.errors.score for point in near)
        bend = above - 2 * best + below
        shift = np.clip((above - below) / (2 * bend), -0.5, 0.5) if bend > 0 else 0
        return float(found.best.alpha * _RATIO**shift)

    def _resume(self, start: Start) -> Leg | None:
        """Search around an earlier λ, unless the best may now lie further up."""
        cap = min(start.cap, self._widest)
        leg = self._descend("nearby path", cap, start.alpha / _RATIO, start.spectrum)
        nothing = measure_errors(self._problem, self._problem.zero())
        rivals = min(leg.points[0].errors.score, nothing.score)
        return leg if leg.best.errors.score < rivals * (1 - _SLIGHT) else None

    def _narrower_cap(self, found: Leg) -> int:
        """A cap not yet tried that would keep the best solution's useful components, or 0."""
        if found.best.rank < 2:
            return 0
        compute = partial(useful_rank, self._problem, found.solution, found.best.errors.n_held)
        useful = self._problem.loop.once(f"useful rank after {len(found.points)}", compute)
        # Errors in the row and the column biases are a component each, too faint to count so far.
        untried = {useful + 2, useful} - {point.cap for point in found.points}
        return max((cap for cap in untried if cap < found.best.rank), default=0)

    def _branch(self, found: Leg, cap: int, top: float) -> Leg:
        name = f"path at rank {cap}, from point {len(found.points) + 1}"
        leg = self._descend(name, cap, top, found.solution.spectrum)
        better = leg.best.errors.score < found.best.errors.score * (1 - _SLIGHT)
        return (leg if better else found)._replace(points=found.points + leg.points)

    def _descend(
        self, name: str, cap: int, top: float, start: Spectrum | None, *, whole: bool = False
    ) -> Leg:
        """Walk down from `top`. Of the user's own λs, visit the `whole` list, or those below."""
        grid = [top * _RATIO**k for k in range(_MOST_POINTS)]
        if self._alphas is not None:
            grid = sorted(set(self._alphas), reverse=True)
            grid = [alpha for alpha in grid if whole or alpha <= top] or grid[-1:]

        def step(leg: Leg | None, index: int) -> Step[Leg | None]:
            point, Z = self._visit(grid[index], cap, leg.last if leg else start)
            points = (*leg.points, point) if leg else (point,)
            if leg is None or point.errors.score < leg.best.errors.score:
                leg = Leg(points, point, Z, Z.spectrum)
            leg = leg._replace(points=points, last=Z.spectrum)
            unit, must_finish = self._problem.scaling.unit, whole and self._alphas is not None
            metrics = {"alpha": point.alpha * unit, "rank": point.rank, "rmse": point.errors.rmse}
            return Step(leg, metrics, not must_finish and _has_turned(points))

        leg = self._problem.loop.iterate(name, lambda: None, step, len(grid)).state
        assert leg is not None
        return leg

    def _visit(self, alpha: float, cap: int, start: Spectrum | None) -> tuple[Point, LowRank]:
        Z = solve(self._problem, alpha, cap, start, self._settings).state.trimmed()
        errors = measure_errors(self._problem, Z)
        return Point(alpha, cap, Z.rank, float(errors.loss + alpha * Z.values.sum()), errors), Z


def _has_turned(points: Sequence[Point]) -> bool:
    scores = [point.errors.score for point in points]
    if len(scores) > 1 and scores[-1] > min(scores) * (1 + _CLEAR):
        return True
    return len(scores) > 2 and not min(scores[-2:]) < min(scores[:-2]) * (1 - _SLIGHT)
