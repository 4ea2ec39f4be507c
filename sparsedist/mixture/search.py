"""A fit from scratch: try each size from each start, and keep the best."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, FitLoop, Outcome, Rows, open_rows
from sparsedist.errors import InputError
from sparsedist.kernels.kmeans import nearest_centre
from sparsedist.mixture import expectation, starts
from sparsedist.mixture.covariance import Form
from sparsedist.mixture.model import Mixture
from sparsedist.mixture.solver import Solver, State
from sparsedist.mixture.strays import with_strays

_MIN_SAMPLE_ROWS = 2**14
_MAX_SAMPLE_ENTRIES = 2**24


@dataclass
class Sample:
    """Enough rows to estimate each component roughly. Drawing them may read all the data."""

    rows: Rows
    loop: FitLoop
    form: Form
    n_components: int

    @cached_property
    def block(self) -> Block:
        width = self.rows.n_features
        wanted = self.n_components * (16 * width if self.form.dense else 64) + 128
        size = min(max(wanted, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ENTRIES // width)
        return starts.draw_sample(self.rows, max(size, self.n_components), self.loop.rng("sample"))


@dataclass(frozen=True)
class Search:
    solver: Solver
    sample: Sample
    method: starts.InitMethod
    n_init: int
    grouped: bool  # whether the rows' `y` holds responsibilities to start from

    def best_start(self, size: int, given: starts.Given) -> Outcome[State]:
        n_starts = 1 if self.grouped or given.means is not None else self.n_init
        outcomes = (
            self.solver.run(
                f"EM with {size} components" + f", start {attempt + 1}" * (n_starts > 1),
                partial(self._start, size, given, attempt),
            )
            for attempt in range(n_starts)
        )
        return max(outcomes, key=lambda outcome: outcome.state.log_likelihood)

    def path(self, fits: dict[int, Outcome[State]]) -> list[dict[str, float]]:
        """The BIC and the mean log-likelihood of each size."""
        rows, path = self.solver.rows, []
        # Weights that add up to less than the rows are shares, and no count of the evidence.
        n_rows = max(rows.total_weight, rows.sum(starts.count_weighted))
        for size, outcome in fits.items():
            mean = self.solver.log_likelihood(outcome.state.mixture) / rows.total_weight
            n_parameters = self.solver.form.n_parameters(size, rows.n_features)
            score = bic(mean * n_rows, n_rows, n_parameters)
            path.append({"n_components": size, "bic": score, "log_likelihood": mean})
        return path

    def _start(self, size: int, given: starts.Given, attempt: int) -> Mixture:
        rows, form, floor = self.solver.rows, self.solver.form, self.solver.floor
        n_given = sum(part is not None for part in given)
        if self.grouped:
            if n_given:
                raise InputError("give responsibilities or starting parameters, not both")
            centres = np.tile(starts.column_means(self.sample.block.X), (size, 1))
            gather = partial(rows.sum, starts.group_statistics)
            return starts.from_groups(gather, centres, form, floor)
        if n_given == len(given):
            return Mixture(*map(np.asarray, given))
        sample, candidates = self._candidates(size, given, attempt)
        if len(candidates) == 1 and (n_given or len(sample.X) == rows.n_rows):
            return candidates[0]
        cost = expectation.seconds_per_entry(size, rows.n_features, form)
        with open_rows(
            sample.X, expectation.ACCEPTS, seconds_per_entry=cost, weight=sample.weight
        ) as sampled_rows:
            judge = self.solver._replace(rows=sampled_rows)
            if not n_given:
                names = "EM on a sample", "EM on a sample, from its far rows"
                candidates = list(map(judge.rehearse, names, candidates))
            # Scattered far rows would each take a component that the clusters need more.
            return max(candidates, key=judge.log_likelihood) if candidates[1:] else candidates[0]

    def _candidates(
        self, size: int, given: starts.Given, attempt: int
    ) -> tuple[Block, list[Mixture]]:
        """The sample with any far rows that it missed, a start without them, and one with."""
        rows = self.solver.rows
        rng = self.solver.loop.rng("start", size, attempt)
        sample = self.sample.block
        if given.means is None:
            centres = starts.choose_centres(sample, size, self.method, rng)
        else:
            centres = given.means.astype(rows.dtype)
        candidates = [self._from_centres(sample, centres, given, rng)]
        by_distance = given.means is None and not self.method.startswith("random")
        if by_distance and size > 1 and rows.n_rows > starts.SEEDING_ROWS:
            sample, n_strays = with_strays(rows, sample, centres)
            if n_strays:
                centres = starts.choose_centres(sample, size, self.method, rng, n_strays)
                candidates.append(self._from_centres(sample, centres, given, rng))
        return sample, candidates

    def _from_centres(
        self, sample: Block, centres: Array, given: starts.Given, rng: np.random.Generator
    ) -> Mixture:
        """The mixture of the sample's groups around `centres`, apart from what is `given`."""
        if self.method == "random" and given.means is None:
            groups = rng.dirichlet(np.ones(len(centres)), len(sample.X))
        else:
            groups = nearest_centre(starts.filled(sample), centres)[0]
        gather = partial(starts.group_statistics, sample._replace(y=groups))
        found = starts.from_groups(gather, centres, self.solver.form, self.solver.floor)
        return Mixture(*(a if b is None else b for a, b in zip(found, given, strict=True)))


def bic(log_likelihood: float, n_rows: float, n_parameters: int) -> float:
    return n_parameters * math.log(n_rows) - 2 * log_likelihood
