"""The neighbour graph and NPE, against faiss, pynndescent, k-d trees and scikit-learn."""

from benchmarks.embedding import cases

CASES = {
    "approximate": cases.approximate,
    "exact": cases.exact,
    "few-features": cases.few_features,
    "scaling": cases.scaling,
    "shortcuts": cases.shortcuts,
    "beyond-memory": cases.beyond_memory,
}
