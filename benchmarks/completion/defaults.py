"""Our defaults against cmfrec with biases, whose λ and rank are tuned on the test set itself."""

from functools import partial
from itertools import product

from benchmarks.completion import peer_cmfrec
from benchmarks.completion.data import Split
from benchmarks.harness import Timing, best_of, show
from sparsedist import SoftImpute


def compare(title: str, split: Split, alphas: list[float], ranks: list[int]) -> None:
    seconds, model = best_of(2, lambda: SoftImpute(random_state=0).fit(split.train))
    error = split.rmse(model.predict_entries(split.test.row, split.test.col))
    ours = f"test RMSE {error:.4f} at λ {model.alpha_:.3g}, rank {model.rank_}"
    trials, total = {}, 0.0
    for setting in product(alphas, ranks):
        took, predictions = best_of(1, partial(peer_cmfrec.predict_with_biases, *split, *setting))
        trials[setting], total = split.rmse(predictions), total + took
    alpha, rank = min(trials, key=trials.__getitem__)
    theirs = f"test RMSE {trials[alpha, rank]:.4f} at λ {alpha:g}, rank {rank}"
    peer = Timing(f"cmfrec, a grid of {len(trials)}", total, theirs)
    show(title, [Timing("sparsedist, defaults", seconds, ours), peer])
