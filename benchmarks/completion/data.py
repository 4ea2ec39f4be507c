"""The matrices that the completion benchmarks and the real-data tests use."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse


class Split(NamedTuple):
    train: Any  # CSR
    test: Any  # COO

    def centred(self) -> "Split":
        train, test = self.train.copy(), self.test.copy()
        mean = train.data.mean(dtype=np.float64)
        train.data -= mean
        test.data -= mean
        return Split(train, test)

    def rmse(self, predictions: Any) -> float:
        return float(np.sqrt(np.mean((predictions - self.test.data) ** 2, dtype=np.float64)))


def _split(rows: Any, columns: Any, values: Any, shape: Any, is_test: Any) -> Split:
    train, test = (
        scipy.sparse.coo_array((values[part], (rows[part], columns[part])), shape=shape)
        for part in (~is_test, is_test)
    )
    return Split(train.tocsr(), test)


def filmtrust(folder: Path) -> Split:
    """Guo, Zhang and Yorke-Smith's ratings: the last of each pair, and every fifth for testing."""
    table = np.loadtxt(folder / "filmtrust" / "ratings.txt")
    last = len(table) - 1 - np.unique(table[::-1, :2], axis=0, return_index=True)[1]
    users, items, ratings = table[np.sort(last)].T
    users, items = users.astype(np.int32) - 1, items.astype(np.int32) - 1
    return _split(users, items, ratings, (1508, 2071), np.arange(len(users)) % 5 == 4)


def jester(folder: Path) -> Split:
    """Goldberg, Roeder, Gupta and Perkins's joke ratings, with a random tenth for testing."""
    import pandas as pd

    table = pd.read_csv(folder / "jester" / "jester-data-1.zip", header=None).to_numpy()[:, 1:]
    rows, columns = np.array(np.nonzero(table != 99), np.int32)
    is_test = np.random.default_rng(0).random(len(rows)) < 0.1
    return _split(rows, columns, table[rows, columns].astype(np.float32), table.shape, is_test)


def power_law(
    shape: tuple[int, int],
    n_entries: int,
    rank: int,
    noise: float,
    seed: int = 0,
    skew: tuple[float, float] = (0.5, 0.8),
) -> Split:
    """A planted matrix of unit variance plus noise, with a few busy rows and popular columns.

    About `n_entries` are for training, and a twentieth as many for testing.
    """
    rng = np.random.default_rng(seed)
    odds = [
        rng.permutation(np.arange(10.0, n + 10) ** -e) for n, e in zip(shape, skew, strict=True)
    ]
    wanted, places = int(n_entries * 1.05), np.empty(0, np.int64)
    while (missing := wanted - len(places)) > wanted // 500:
        rows, columns = (
            np.repeat(np.arange(len(p)), rng.multinomial(missing, p / p.sum())) for p in odds
        )
        places = np.sort(np.concatenate([places, rows * shape[1] + rng.permutation(columns)]))
        places = places[np.diff(places, prepend=-1) > 0]
    rows, columns = (each.astype(np.int32) for each in np.divmod(places, shape[1]))
    strengths = 1 / np.sqrt(np.arange(1, rank + 1))
    left, right = (rng.standard_normal((n, rank), np.float32) for n in shape)
    left *= strengths / np.linalg.norm(strengths)
    values = noise * rng.standard_normal(len(rows), np.float32)
    for start in range(0, len(rows), 4096):
        part = slice(start, start + 4096)
        values[part] += np.vecdot(left[rows[part]], right[columns[part]])
    return _split(rows, columns, values, shape, rng.random(len(rows), np.float32) < 0.05 / 1.05)
