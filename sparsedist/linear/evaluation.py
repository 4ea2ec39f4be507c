"""How well a fitted model predicts labelled rows: losses, AUC and calibration, from one round."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.engine import Block, Rows, add
from sparsedist.linear.losses import HINGE, LOSSES, row_losses
from sparsedist.linear.scoring import Weights, block_probabilities
from sparsedist.linear.state import State, positives

# AUC comes from histograms of the scores. asinh keeps them fine near zero and bounded far from it.
_BINS, _REACH = 4096, 6.0
_CALIBRATION_BINS = 10
# What a class that the model has never seen costs it: a probability of 1e-15.
_UNKNOWN_CLASS_LOSS = 34.5
LOSS_NAMES = {
    "log_loss": "log-loss",
    "hinge": "hinge loss",
    "squared_error": "squared loss",
    "huber": "Huber loss",
}


class Scorer(NamedTuple):
    """The part of a model that tasks need in order to judge it."""

    weights: Weights
    loss: str
    epsilon: float  # in the units of y

    @classmethod
    def of(cls, model: Any, rows: Rows | Block) -> "Scorer":
        """The model, laid out for these rows."""
        if isinstance(rows, Block):
            weights = Weights.of(model, rows.X.dtype, sparse=isinstance(rows.X, Csr))
        else:
            weights = Weights.of(model, rows.dtype, sparse=rows.sparse)
        epsilon = getattr(model, "epsilon", 0.0) * State.of(model.state_).coding.spread
        return cls(read_only(weights), model.loss, epsilon)

    @property
    def classes(self) -> Array | None:
        return self.weights.classes

    def expectations(self, block: Block, earlier: "Scorer | None" = None) -> Array:
        """Predicted values, (n, 1), or the chances of the classes that an `earlier` model knows."""
        if self.classes is None:
            return self.weights.scores(read_only(block)).astype(np.float64)
        chances = block_probabilities(read_only(block), self.weights).astype(np.float64)
        wanted = (earlier or self).classes
        assert wanted is not None
        return np.asarray(chances @ (self.classes[:, None] == wanted))

    def losses(self, block: Block) -> Array:
        """The loss of each row."""
        return self.judge(block)[2]

    def judge(self, block: Block) -> tuple[Array, Array, Array]:
        """Scores and truths, (n, weight vectors) each, and the losses, (n,)."""
        assert block.y is not None
        scores = self.weights.scores(read_only(block)).astype(np.float64)
        if self.classes is None:
            truth = block.y.astype(np.float64)[:, None]
            return scores, truth, row_losses(LOSSES[self.loss], self.epsilon, scores, truth)[:, 0]
        truth = block.y[:, None] == self.classes[positives(len(self.classes))]
        if scores.shape[1] == 1 or LOSSES[self.loss] == HINGE:
            losses = row_losses(LOSSES[self.loss], 0, scores, 2.0 * truth - 1).sum(axis=1)
        else:
            losses = -(log_softmax(log_expit(scores), axis=1) * truth).sum(axis=1)
        return scores, truth, np.where(np.isin(block.y, self.classes), losses, _UNKNOWN_CLASS_LOSS)


class Evaluation(NamedTuple):
    figures: dict[str, float]
    # Of the outcomes on the predictions, over the known classes: 1 for a calibrated model.
    slope: float
    slope_error: float


class _Sums(NamedTuple):
    loss: Any
    hits: Any  # the weight of right answers, or the squared error of a regression
    predicted: Any
    observed: Any
    ranks: Array  # (weight vectors, 2, bins): the weight of negatives and positives by score
    gaps: Array  # by bin of probability: Σ(probability − outcome)
    trend: Array  # see `_trend`


def evaluate(model: Any, rows: Rows, more: Block | None = None) -> Evaluation:
    """The weighted mean loss on `rows` and any `more`, and the figures that suit the model."""
    scorer, total = Scorer.of(model, rows), rows.total_weight
    sums = rows.sum(_block_sums, scorer)
    if more is not None:
        sums = add([sums, _block_sums(more, scorer)])
        total += more.X.shape[0] if more.weight is None else more.weight.sum()
    figures = {LOSS_NAMES[scorer.loss]: sums.loss / total}
    if scorer.classes is None:
        figures["RMSE"] = np.sqrt(sums.hits / total)
        figures["bias"] = (sums.predicted - sums.observed) / total
    else:
        figures["accuracy"] = sums.hits / total
        if areas := [_area(*ranks) for ranks in sums.ranks if ranks.any(axis=1).all()]:
            figures["AUC"] = sum(areas) / len(areas)
    if scorer.loss == "log_loss":
        figures["calibration error"] = np.abs(sums.gaps).sum() / total
        if len(sums.ranks) == 1 and sums.observed:
            figures["predicted / observed"] = sums.predicted / sums.observed
    return Evaluation({name: float(value) for name, value in figures.items()}, *_slope(sums.trend))


def _trend(predicted: Array, observed: Array, weight: Array) -> Array:
    """For each weight vector, the sums of w·(1, p, y, p², py, y², w)."""
    terms = predicted, observed, predicted**2, predicted * observed, observed**2
    total, square = (np.full(predicted.shape[1], each) for each in (weight.sum(), weight @ weight))
    return np.array([total, *(weight @ each for each in terms), square])


def _slope(trend: Array) -> tuple[float, float]:
    """The least-squares slope and its standard error. Rows of unknown classes alone have none."""
    if not (total := trend[0, 0]):
        return 0.0, 0.0
    _, p, y, pp, py, yy, squares = trend / total
    spread, joint = np.sum(pp - p * p), np.sum(py - p * y)
    if spread <= 1e-9 * np.sum(pp):
        return 0.0, np.inf
    noise = max(np.mean(yy - y * y) - joint**2 / spread / len(p), 0)
    return float(joint / spread), float(np.sqrt(noise / spread * squares[0] / total))


def _area(negatives: Array, positives: Array) -> float:
    """The chance that a positive outscores a negative; within a bin, a half."""
    below = np.cumsum(negatives) - negatives / 2
    return float(positives @ below / positives.sum() / negatives.sum())


def _block_sums(block: Block, scorer: Scorer) -> _Sums:
    scores, truth, losses = scorer.judge(block)
    weight = block.weights
    if scorer.classes is None:
        predicted, observed = scores[:, 0], truth[:, 0]
        error = weight @ (predicted - observed) ** 2
        # About the intercept, so that a large mean cancels nothing.
        centre, nothing = scorer.weights.intercept.astype(np.float64), np.empty(0)
        trend = _trend(scores - centre, truth - centre, weight)
        return _Sums(
            weight @ losses, error, weight @ predicted, weight @ observed, nothing, nothing, trend
        )
    bins = np.clip((np.arcsinh(scores) / _REACH + 1) * _BINS / 2, 0, _BINS - 1).astype(np.intp)
    ranks = np.array([np.bincount(each, weight, 2 * _BINS) for each in (bins + _BINS * truth).T])
    # Two classes are calibrated on the second, and more on the one predicted.
    chances, chosen = expit(scores), (np.arange(len(scores)), scores.argmax(axis=1))
    chance, outcome = chances[chosen], truth[chosen]
    right = outcome == (chance > 0.5)
    if scores.shape[1] > 1:
        chance, right = np.exp(log_softmax(log_expit(scores), axis=1)[chosen]), outcome
    level = np.minimum(chance * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.intp)
    gaps = np.bincount(level, weight * (chance - outcome), _CALIBRATION_BINS)
    loss, hits, predicted, observed = (weight @ each for each in (losses, right, chance, outcome))
    assert block.y is not None
    trend = _trend(chances, truth, weight * np.isin(block.y, scorer.classes))
    return _Sums(loss, hits, predicted, observed, ranks.reshape(-1, 2, _BINS), gaps, trend)
