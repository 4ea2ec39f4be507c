"""EM over row blocks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, FitLoop, Outcome, Rows, Step, add
from sparsedist.mixture.covariance import Form, diagonals
from sparsedist.mixture.expectation import (
    block_anomaly_scores,
    block_log_likelihood,
    block_statistics,
)
from sparsedist.mixture.floor import Floor
from sparsedist.mixture.model import Density, Mixture, density_of, maximise, statistics_of

# The anomaly threshold is an exact quantile up to this many rows, and that of a sample beyond.
_THRESHOLD_ROWS = 2**20


class State(NamedTuple):
    mixture: Mixture
    log_likelihood: float = -math.inf  # a row's mean, before the step that gave `mixture`


class Past(NamedTuple):
    """Rows learnt earlier, which count through the mixture that they gave."""

    mixture: Mixture
    total_weight: float


class Solver(NamedTuple):
    rows: Rows
    loop: FitLoop
    form: Form
    floor: Floor
    tol: float
    max_iter: int

    def run(
        self, name: str, start: Callable[[], Mixture], past: Past | None = None
    ) -> Outcome[State]:
        """Plain EM, until the mean log-likelihood moves by less than `tol`."""

        def step(state: State, _: int) -> Step[State]:
            density = density_of(state.mixture, self.rows.dtype)
            sums = self.rows.sum(block_statistics, density)
            log_likelihood = sums.log_likelihood / self.rows.total_weight
            if past is not None:
                sums = add([sums, statistics_of(*past, density.means, self.floor)])
            mixture = maximise(
                sums, density.means, self.form, self.floor, state.mixture.covariances
            )
            converged = abs(log_likelihood - state.log_likelihood) < self.tol
            return Step(
                State(mixture, log_likelihood), {"log_likelihood": log_likelihood}, converged
            )

        return self.loop.iterate(name, lambda: State(start()), step, self.max_iter)

    def rehearse(self, name: str, start: Mixture) -> Mixture:
        """Take the many early steps on rows that are a sample, where they are cheap."""
        sample, mixture = self.rows, self.run(name, lambda: start).state.mixture
        if self.form.shared:
            return mixture
        # A rare component has too few rows here to span the space. Widen it, or it would stay
        # on those rows and never find the rest of its own.
        n_rows = mixture.weights * sample.n_rows
        rare = n_rows < 2 * (sample.n_features if self.form.dense else 1) + 2
        covariances = mixture.covariances.copy()
        typical = np.median(diagonals(covariances), axis=0)
        diagonals(covariances)[rare] += typical / (n_rows[rare, None] + 1)
        return mixture._replace(covariances=covariances)

    def log_likelihood(self, mixture: Mixture) -> float:
        """The total over all rows."""
        return self.rows.sum(block_log_likelihood, density_of(mixture, self.rows.dtype))

    def score_quantile(self, mixture: Mixture, share: float) -> float:
        """The log-density below which `share` of the rows' weight lies."""
        seed = int(self.loop.rng("threshold").integers(2**63))
        model = density_of(mixture, self.rows.dtype), _THRESHOLD_ROWS / self.rows.n_rows, seed
        scores, weights = np.hstack(self.rows.collect(_sampled_scores, model))
        order = np.argsort(scores)
        below = np.cumsum(weights[order])
        return float(scores[order[np.searchsorted(below, share * below[-1], "right")]])


def _sampled_scores(block: Block, model: tuple[Density, float, int]) -> Array:
    density, share, seed = model
    kept = np.random.default_rng([seed, block.start]).random(len(block.X)) < share
    scores = -block_anomaly_scores(Block(block.X[kept], has_nan=block.has_nan), density)
    return np.array([scores, block.weights[kept]])
