"""The neighbour graph and NPE, against faiss, pynndescent, k-d trees and scikit-learn."""

from benchmarks.embedding import cases, scaling, shapes

CASES = {
    "approximate": cases.approximate,
    "exact": cases.exact,
    "few-features": cases.few_features,
    "scaling": cases.scaling,
    "shortcuts": cases.shortcuts,
    "small": shapes.small,
    "scoring": shapes.scoring,
    "shapes": shapes.shapes,
    "workers": scaling.workers,
    "beyond-memory": scaling.beyond,
}
