import numpy as np
import pytest
import scipy.linalg

from sparsedist import DictionaryLearning, OverlappingDictionaryLearning
from sparsedist.errors import InputError
from tests.dictionary.oracles import synthesis_matrix, unit, wave

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CONSTRAINTS = [
    {"atoms": 0, "values": np.full(8, 0.5)},
    {"atoms": [1], "symmetry": "even"},
    {"atoms": [2], "symmetry": "odd", "length": 5},
    {"atoms": range(3, 6), "shift": 2},
    {"atoms": [6, 7], "mirror": True},
    {"atoms": [8], "zeros": [0, 3]},
]


def violations(atoms):
    """Linear in the atoms, and zero just when they meet `CONSTRAINTS` with atom 0 at zero."""
    return np.concatenate(
        [
            atoms[0],
            atoms[1] - atoms[1, ::-1],
            atoms[2, :5] + atoms[2, 4::-1],
            atoms[2, 5:],
            atoms[3, 4:],
            atoms[4] - np.roll(atoms[3], 2),
            atoms[5] - np.roll(atoms[3], 4),
            atoms[6] - atoms[7, ::-1],
            atoms[8, [0, 3]],
        ]
    )


PREDEFINED = np.pad(np.full((1, 8), 0.5), [(0, 9), (0, 0)])


def learner(overlap, **parameters):
    """A model with ten atoms of eight samples, and its input."""
    signal, shared = wave(4000), {"random_state": 0, "constraints": CONSTRAINTS} | parameters
    if overlap == 1:
        return DictionaryLearning(10, n_nonzero_coefs=3, **shared), signal.reshape(-1, 8)
    shape = {"block_size": 8 // overlap, "overlap": overlap}
    return OverlappingDictionaryLearning(10, n_nonzero_coefs=1, **shape, **shared), signal


@pytest.mark.parametrize("overlap", [1, 2, 4])
def test_a_constrained_step_is_dense_least_squares(overlap):
    start = np.random.default_rng(0).normal(size=(10, 8))
    model, X = learner(overlap, method="mod", dict_init=start, max_iter=0, block_rows=128)
    matrix = synthesis_matrix(model.fit(X).transform(X).toarray(), 8 // overlap, overlap)
    free = scipy.linalg.null_space(np.array([violations(e.reshape(10, 8)) for e in np.eye(80)]).T)
    solution = np.linalg.lstsq(matrix @ free, X.ravel() - matrix @ PREDEFINED.ravel())[0]
    atoms = model.set_params(max_iter=1).fit(X).components_
    expected = unit((free @ solution).reshape(10, 8)[1:])
    np.testing.assert_allclose(atoms[1:], expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("overlap", [1, 2])
@pytest.mark.parametrize("method", ["accelerated", "mod"])
def test_learning_keeps_every_constraint_exactly(overlap, method):
    model, X = learner(overlap, method=method, max_iter=0)
    first = model.fit(X).score(X)
    assert model.set_params(max_iter=12).fit(X).score(X) > first + 0.5
    for atoms in model.components_, model.partial_fit(X).components_:
        assert not violations(atoms - PREDEFINED).any()
        np.testing.assert_allclose(np.linalg.norm(atoms[1:], axis=1), 1)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([{"atoms": 10}], "names atom 10, but the atoms are 0 to 9"),
        ([{"atoms": 0}, {"atoms": 1, "symetry": "odd"}], r"constraints\[1\].symetry: extra"),
        ([{"atoms": 1, "zeros": [8]}], "beyond the 8 samples"),
        ([{"atoms": 1, "shift": 1}], "needs another atom"),
        ([{"atoms": range(5), "shift": 2}], "every sample of atom 0 to zero"),
        ([{"atoms": 3, "symmetry": each} for each in ("even", "odd")], "atom 3 to zero"),
        ([{"atoms": [0, 1], "values": [[1] * 8]}], r"values of shape \(2, 8\)"),
        ([{"atoms": 0, "values": [np.nan] * 8}], "finite"),
        ([{"atoms": 0, "values": [1] * 8}, {"atoms": 0, "length": 2}], "no other constraint"),
        ([{"atoms": [0, 1], "mirror": True}, {"atoms": 0, "length": 2}], "different lengths"),
    ],
)
def test_impossible_constraints_are_named(constraints, message):
    model, X = learner(1, constraints=constraints)
    with pytest.raises(InputError, match=message):
        model.fit(X)
