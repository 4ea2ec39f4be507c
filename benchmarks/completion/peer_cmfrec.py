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
_PLAIN = {"user_bias": False, "item_bias": False, "center": False, "finalize_chol": False}


def factors(X: Any, alpha: float, rank: int, n_iter: int) -> tuple[Any, Any]:
    """A and B with X ≈ A @ B.T, for COO input, with no biases."""
    # Two steps get there a little sooner than its default of three, or than preconditioning.
    model = CMF(k=rank, lambda_=alpha, niter=n_iter, max_cg_steps=2, **_FAST, **_PLAIN).fit(X)
    return model.A_, model.B_


def predict_with_biases(train: Any, test: Any, alpha: float, rank: int) -> Any:
    model = CMF(k=rank, lambda_=float(alpha), niter=15, **_FAST).fit(train.tocoo())
    return model.predict(test.row, test.col)


def holding(model: Any, X: Any) -> Any:
    """A cmfrec model with the balanced factors of one of ours that has no biases."""
    options = _FAST | _PLAIN | {"precompute_for_predictions": True}
    peer = CMF(k=model.rank_, lambda_=model.alpha_, niter=1, **options).fit(X.tocoo())
    roots = model.singular_values_**0.5
    peer.A_[:], peer.B_[:] = model.row_factors_ * roots, model.components_.T * roots
    return peer.force_precompute_for_predictions()
