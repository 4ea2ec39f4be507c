"""The gate's two questions: is the new version as good as the current one, and is the day sound?

Rows of the input that neither version has learnt answer the first. They cannot answer the second,
as on a day of broken labels the model that has learnt them looks the better one. That day shows
instead by outcomes that no longer follow the current model's predictions. No rows are stored.
"""

import logging
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block
from sparsedist.jobs.recipes.linear_ledger import Part
from sparsedist.jobs.trained import Comparison
from sparsedist.linear.evaluation import LOSS_NAMES, Evaluation, Scorer

logger = logging.getLogger(__name__)

_SMALLEST_FILE, _MOST_A_FILE = 500, 5000
_FEWEST, MOST_JUDGED = 100, 10_000
# A model of fewer rows is too poor a witness against a day.
_FEWEST_LEARNT = 1000
# Outcomes follow predictions with a slope near 1, and near r if the base rate changes r-fold.
_LEAST_SLOPE = 1 / 3
# A regression's errors grow more than this only with other units, or with marks such as −9999.
_MOST_LOSS_GROWTH = 25


def count(part: Part, share: float) -> int:
    """How many of the file's fresh rows are never learnt."""
    n_rows = part.stop - part.fresh
    return min(round(share * n_rows), _MOST_A_FILE) if n_rows >= _SMALLEST_FILE else 0


def choose(parts: Sequence[Part], share: float) -> list[Array]:
    """For each file, ascending places among all fresh rows. Its content alone decides which."""
    chosen, offset = [], 0
    for part in parts:
        rng, n_rows = (
            np.random.default_rng(zlib.crc32(part.digest.encode())),
            part.stop - part.fresh,
        )
        chosen.append(offset + np.sort(rng.choice(n_rows, count(part, share), replace=False)))
        offset += n_rows
    return chosen


def unseen(part: Part, share: float, ledger: Sequence[dict[str, Any]]) -> bool:
    """Whether the version with this ledger has learnt none of the rows that the file holds out."""
    entries = [each for each in ledger if each["digest"] == part.digest or each["url"] == part.url]
    return part.fresh > part.start or all(
        each["digest"] == part.digest
        and not each["grown"]
        and each.get("held_out") == count(part, share)
        for each in entries
    )


def compare(new: Any, current: Any, rows: Block) -> Comparison | None:
    """The two models' losses, unless the rows are too few to show that the new one is worse."""
    weight = rows.weights
    if np.count_nonzero(weight) < _FEWEST:
        return None
    scorers = [Scorer.of(model, rows) for model in (new, current)]
    losses = [
        scorer._replace(epsilon=scorers[0].epsilon).losses(rows) * weight / weight.mean()
        for scorer in scorers
    ]
    gaps = losses[0] - losses[1]
    # A few enormous losses are their own noise, but no less of a fault.
    lopsided = losses[0].mean() > 2 * losses[1].mean()
    if 0 < gaps.mean() < 2 * gaps.std() / np.sqrt(len(gaps)) and not lopsided:
        return None
    return Comparison(f"held-out {LOSS_NAMES[new.loss]}", *(float(each.mean()) for each in losses))


def harm_of_a_broken_day(
    new: Any, current: Any, usual_loss: float, day: Evaluation, rows: Block
) -> Comparison | None:
    """If the day is broken: the two models' errors where the current one is right.

    There the new one's squared error is larger by the mean squared gap between their predictions.
    """
    if current.state_["distinct"] < _FEWEST_LEARNT or not rows.weights.any():
        return None
    if (symptom := _symptom(current, usual_loss, day)) is None:
        return None
    logger.warning("The new rows look broken: %s", symptom)
    known = Scorer.of(current, rows)
    before, after = known.expectations(rows), Scorer.of(new, rows).expectations(rows, known)
    gap = float(np.average(((after - before) ** 2).sum(axis=1), weights=rows.weights))
    error = 2 * usual_loss
    if hasattr(current, "classes_"):
        error = float(np.average((before * (1 - before)).sum(axis=1), weights=rows.weights))
    return Comparison("expected squared error on rows like the earlier ones", error + gap, error)


def _symptom(current: Any, usual_loss: float, day: Evaluation) -> str | None:
    if day.slope + 2 * day.slope_error < _LEAST_SLOPE:
        return f"outcomes follow the current version's predictions with a slope of {day.slope:.2f}"
    loss = day.figures[LOSS_NAMES[current.loss]]
    if not hasattr(current, "classes_") and loss > _MOST_LOSS_GROWTH * usual_loss:
        return f"the loss on them is {loss:.3g}, and was {usual_loss:.3g}"
    return None
