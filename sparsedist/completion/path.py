"""Soft-Impute's regularisation path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from sparsedist.arrays import Matrix
from sparsedist.completion.certificate import largest_alpha
from sparsedist.completion.soft_impute import SoftImpute
from sparsedist.completion.solver import pose
from sparsedist.errors import InputError


def soft_impute_path(
    X: Matrix, alphas: Sequence[float] | int = 10, **parameters: Any
) -> list[SoftImpute]:
    """One fitted `SoftImpute(alpha, **parameters)` for each of `alphas`, in the order given.

    A count stands for so many λs, evenly spaced in log from λ₀, where the solution is zero, down to
    λ₀/20. X is read once, and each fit starts from that of the next larger λ.
    """
    counted = isinstance(alphas, int | np.integer)
    if counted and np.asarray(alphas) < 1:
        raise InputError(f"a path needs at least one point, not {alphas}")
    last = SoftImpute("auto" if counted else np.ravel(alphas).tolist(), **parameters)
    last.check_parameters()
    with last._open(X) as rows:
        if counted:
            with last._loop(rows) as loop:
                problem = pose(loop, rows, last.center, last.scale)[0]
                top = (largest_alpha(problem) or 1.0) * problem.scaling.unit
            grid = np.geomspace(top, top / 20, int(np.asarray(alphas))).tolist()
        else:
            grid = np.ravel(alphas).tolist()
        models = {}
        for alpha in sorted(set(grid), reverse=True):
            model = clone(last).set_params(alpha=alpha, warm_start=True).adopt(last)
            last = model._fit_rows(rows).set_params(warm_start=parameters.get("warm_start", False))
            models[alpha] = last
    return [models[alpha] for alpha in grid]
