"""ORL faces (AT&T Laboratories Cambridge), against Table 1 of He, Cai, Yan and Zhang (2005)."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sparsedist import NPE

PAPER = {2: 77.1, 3: 87.1, 4: 90.8, 5: 92.7}


def accuracy(X, y, train):
    return 100 * np.mean(y[train][cdist(X[~train], X[train]).argmin(axis=1)] == y[~train])


@pytest.mark.parametrize("images_a_person", PAPER)
def test_faces_are_recognised_as_in_the_paper(shared_data, images_a_person):
    faces = np.load(shared_data / "orl" / "orl_32x32.npz")
    X, y, scores = faces["X"], faces["y"].ravel(), []
    for seed in range(20):
        rng, train = np.random.default_rng(seed), np.zeros(len(y), bool)
        for person in np.unique(y):
            train[rng.choice(np.flatnonzero(y == person), images_a_person, replace=False)] = True
        models = (NPE(39, supervised=each).fit(X[train], y[train]) for each in (True, False))
        scores.append([accuracy(Z, y, train) for Z in (X, *(m.transform(X) for m in models))])
    raw, supervised, unsupervised = np.mean(scores, axis=0)
    print(f"raw {raw:.1f}, supervised {supervised:.1f}, unsupervised {unsupervised:.1f}")
    assert supervised >= PAPER[images_a_person]
    assert unsupervised >= raw - 2
