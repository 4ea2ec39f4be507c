"""The objective of any contender's factors, computed the same plain way."""

from typing import Any

import numpy as np


def objective(X: Any, alpha: float, left: Any, right: Any) -> float:
    """½‖P(X − Z)‖² + λ‖Z‖* for Z = left @ right.T and COO X."""
    left, right = np.asarray(left, np.float64), np.asarray(right, np.float64)
    loss = 0.0
    for start in range(0, X.nnz, 2048):
        part = slice(start, start + 2048)
        errors = X.data[part] - np.vecdot(left[X.row[part]], right[X.col[part]])
        loss += errors @ errors / 2
    core = np.linalg.qr(left, "r") @ np.linalg.qr(right, "r").T
    return float(loss + alpha * np.linalg.norm(core, "nuc"))


def factors_of(model: Any) -> tuple[Any, Any]:
    return model.row_factors_ * model.singular_values_, model.components_.T
