"""Tell columns in different units from columns that merely vary more than others."""

import numpy as np

from sparsedist.completion.low_rank import Problem
from sparsedist.completion.selection import Search
from sparsedist.completion.solver import Settings, pose_with_hold_out
from sparsedist.completion.validation import measure_errors

# Spreads further apart than this are taken for different units without a trial.
_PLAINLY_UNITS = 30
_ROUGH = Settings("auto", tol=1e-3, max_iter=20)


def is_in_doubt(scaled: Problem) -> bool:
    scales = scaled.scaling.column_scale[scaled.scaling.column_scale > 0]
    return scaled.scaling.scales_columns and bool(scales.max() < _PLAINLY_UNITS * scales.min())


def scaling_helps(scaled: Problem, plain: Problem) -> bool:
    """Search roughly each way, and compare held-out errors, both in scaled columns.

    Scaling evens out the noise if it differs with the spread, and else makes it uneven.
    """
    scales = scaled.scaling.column_scale
    weights = 1 / np.where(scales > 0, scales, np.inf)

    def error(whole: Problem) -> float:
        trial = pose_with_hold_out(whole, "auto", "auto")
        found = Search(trial, None, None, _ROUGH).run()
        return measure_errors(trial, found.solution, weights).rmse

    with_scaling = scaled.loop.once("trial with scaling", lambda: error(scaled))
    return not plain.loop.once("trial without scaling", lambda: error(plain)) < with_scaling
