"""cmfrec's alternating least squares, which minimises the same factored objective."""

from typing import Any

from cmfrec import CMF

from benchmarks.harness import CORES

_FAST = {
    "nthreads": CORES,
    "use_float": True,
    "precompute_for_predictions": False,
    "verbose": False,
}


def factors(X: Any, alpha: float, rank: int, n_iter: int) -> tuple[Any, Any]:
    """A and B with X ≈ A @ B.T, for COO input, with no biases."""
    plain = {"user_bias": False, "item_bias": False, "center": False, "finalize_chol": False}
    # Two steps get there a little sooner than its default of three, or than preconditioning.
    model = CMF(k=rank, lambda_=alpha, niter=n_iter, max_cg_steps=2, **_FAST, **plain).fit(X)
    return model.A_, model.B_


def predict_with_biases(train: Any, test: Any, alpha: float, rank: int) -> Any:
    model = CMF(k=rank, lambda_=float(alpha), niter=15, **_FAST).fit(train.tocoo())
    return model.predict(test.row, test.col)
