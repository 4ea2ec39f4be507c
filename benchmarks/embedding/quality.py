"""Judge any contender's lists against a brute-force search for a sample of the rows."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

K = 12
TARGET = 0.98


class Judge:
    def __init__(self, X: np.ndarray, size: int = 2000) -> None:
        self._X = X
        self.rows = np.random.default_rng(1).choice(len(X), size, replace=False)
        search = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(X)
        self._furthest = self._distances(search.kneighbors(X[self.rows])[1]).max(axis=1)

    def sample_recall(self, lists: np.ndarray) -> float:
        """The recall of lists for `rows`, which may include the row itself. Ties count as hits."""
        others = (lists != self.rows[:, None]) & (lists >= 0)
        hits = others & (self._distances(lists) <= self._furthest[:, None] * (1 + 1e-6))
        return float(hits.sum(axis=1).clip(max=K).mean() / K)

    def recall(self, lists: np.ndarray) -> float:
        return self.sample_recall(lists[self.rows])

    def _distances(self, lists: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._X[lists].astype(float) - self._X[self.rows, None], axis=2)
