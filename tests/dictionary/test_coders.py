from itertools import combinations
from typing import get_args

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import lars_path, orthogonal_mp

from sparsedist import sparse_encode
from sparsedist.dictionary.coders.focuss import focuss
from sparsedist.dictionary.coding import Coder
from sparsedist.errors import InputError
from tests.dictionary import oracles
from tests.dictionary.oracles import errors, planted, random_problem
from tests.support import awkward_forms, chunked, no_compute, on

CODERS = get_args(Coder)
every_coder = pytest.mark.parametrize("coder", CODERS)


def same_supports(one, other):
    return ((one != 0) == (other != 0)).all(axis=1).mean()


@pytest.mark.parametrize(
    ("coder", "oracle"), [("ormp", oracles.ormp), ("mp", oracles.matching_pursuit)]
)
@pytest.mark.parametrize("n_atoms", [7, 70])
def test_greedy_coders_match_their_definitions(coder, oracle, n_atoms):
    X, atoms = random_problem(n=67 if n_atoms == 7 else 9, n_atoms=n_atoms)
    codes = sparse_encode(X, atoms, coder=coder, n_nonzero_coefs=4)
    assert codes.has_canonical_format
    np.testing.assert_allclose(codes.toarray(), [oracle(x, atoms, 4) for x in X], atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limit", [{"n_nonzero_coefs": 8}, {"tol": 25.0}])
def test_omp_picks_the_atoms_of_scikit_learn(dtype, limit):
    X, atoms = random_problem(n=1000, length=64, n_atoms=256)
    limits = {"n_nonzero_coefs": limit.get("n_nonzero_coefs"), "max_error": limit.get("tol")}
    X = X[np.square(X).sum(axis=1) > 25]  # scikit-learn takes one atom even when none is needed
    codes = sparse_encode(X.astype(dtype), atoms, coder="omp", **limits)
    assert codes.dtype == dtype
    assert same_supports(codes.toarray(), orthogonal_mp(atoms.T, X.T, **limit).T) >= 0.999


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ormp_picks_the_atoms_of_spams(dtype):
    spams = pytest.importorskip("spams")
    X, atoms = (each.astype(dtype) for each in random_problem(n=5000, length=64, n_atoms=256))
    theirs = spams.omp(X.T, atoms.T, L=8, eps=0.0, lambda1=0.0, numThreads=1).T.toarray()
    assert same_supports(sparse_encode(X, atoms, n_nonzero_coefs=8).toarray(), theirs) >= 0.999


def test_partial_search_runs_from_ormp_to_exhaustive_search():
    X, atoms = random_problem(n=25, length=6, n_atoms=9)
    one, some, every = (
        errors(
            X,
            sparse_encode(X, atoms, coder="partial_search", n_nonzero_coefs=3, n_branches=n),
            atoms,
        )
        for n in (1, 3, 36)
    )
    np.testing.assert_allclose(one, errors(X, sparse_encode(X, atoms, n_nonzero_coefs=3), atoms))
    assert (some <= one + 1e-12).all()
    assert some.sum() < one.sum()
    best = [min(oracles.fit_on(x, atoms, s)[1] for s in combinations(range(9), 3)) for x in X]
    np.testing.assert_allclose(every, best)


@pytest.mark.parametrize(("length", "n_atoms"), [(5, 9), (37, 70), (12, 7)])
def test_focuss_is_reweighted_minimum_norm(length, n_atoms):
    X, atoms = random_problem(n=6, length=length, n_atoms=n_atoms)
    expected = [oracles.focuss(x, atoms) for x in oracles.unit(X)]
    np.testing.assert_allclose(focuss(X, atoms), expected, atol=1e-4)


@pytest.mark.parametrize("coherent", [False, True])
def test_basis_pursuit_solves_the_linear_programme(coherent):
    X, atoms = random_problem(n=30)
    atoms = oracles.unit(atoms.cumsum(axis=1) if coherent else atoms)
    codes = sparse_encode(X, atoms, coder="basis_pursuit")
    np.testing.assert_allclose(codes @ atoms, X, atol=1e-9)
    both_signs = np.hstack([atoms.T, -atoms.T])
    least = [scipy.optimize.linprog(np.ones(60), A_eq=both_signs, b_eq=x).fun for x in X]
    np.testing.assert_allclose(abs(codes).sum(axis=1), least, rtol=1e-7)


def test_basis_pursuit_with_an_error_lies_on_the_lasso_path():
    X, atoms = random_problem(n=20)
    codes = sparse_encode(X, atoms, coder="basis_pursuit", max_error=0.5).toarray()
    np.testing.assert_allclose(errors(X, codes, atoms), 0.5)
    for x, code in zip(X, codes, strict=True):
        level = np.abs(atoms @ (x - code @ atoms)).max() / len(x)
        path = lars_path(atoms.T, x, alpha_min=level, method="lasso")[2]
        np.testing.assert_allclose(code, path[:, -1], atol=1e-6)


@pytest.mark.parametrize("coder", [coder for coder in CODERS if coder != "mp"])
def test_truly_sparse_signals_get_their_own_atoms_and_no_more(coder):
    X, atoms = planted(n=100, length=32, n_atoms=48, sparsity=2, noise=0)
    codes = sparse_encode(X, atoms, coder=coder, n_nonzero_coefs=6)
    assert errors(X, codes, atoms).max() < 1e-18
    assert np.mean(np.diff(codes.indptr) == 2) >= 0.95


@every_coder
def test_a_signal_stops_at_whichever_limit_it_meets_first(coder):
    X, atoms = random_problem()
    X[:5] *= 0.01
    by_error = sparse_encode(X, atoms, coder=coder, max_error=2.0)
    assert errors(X, by_error, atoms).max() <= 2 + 1e-9
    assert by_error[:5].nnz == 0
    both = sparse_encode(X, atoms, coder=coder, max_error=2.0, n_nonzero_coefs=4)
    sizes = np.diff(both.indptr)
    assert sizes.max() == 4 > sizes[5:].min()
    assert (errors(X, both, atoms)[sizes < 4] <= 2 + 1e-9).all()


@every_coder
@pytest.mark.parametrize("scale", [1e-20, 1e-4, 1e5, 1e14])
def test_float32_codes_follow_the_units_of_the_signals(coder, scale):
    X, atoms = random_problem(n=40)
    expected = sparse_encode(X, atoms, coder=coder, n_nonzero_coefs=3).toarray()
    codes = sparse_encode((scale * X).astype(np.float32), atoms, coder=coder, n_nonzero_coefs=3)
    np.testing.assert_allclose(codes.toarray() / scale, expected, atol=1e-4)


@every_coder
def test_zero_signals_and_repeated_zero_or_long_atoms(coder):
    X, atoms = random_problem(n=40)
    X[::7] = 0
    lengths = np.geomspace(1e-3, 1e3, len(atoms))[:, None]
    untidy = np.vstack([0 * atoms[:1], lengths * atoms, -2 * atoms])
    codes = sparse_encode(X, untidy, coder=coder, n_nonzero_coefs=3)
    assert codes[::7].nnz == 0
    if (
        coder != "focuss"
    ):  # which starts from the minimum-norm solution, and that depends on repeats
        plain = sparse_encode(X, atoms, coder=coder, n_nonzero_coefs=3)
        if coder != "mp" and coder != "partial_search":  # twins take up places in these
            np.testing.assert_allclose(codes @ untidy, plain @ atoms, atol=1e-9)
    assert oracles.snr(X, codes @ untidy) > 4


@pytest.mark.parametrize("coder", ["omp", "ormp", "partial_search", "basis_pursuit"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_error_out_of_reach_does_not_blow_up_the_weights(coder, dtype):
    """Smooth atoms span part of the space, and are nearly dependent in many ways."""
    rng = np.random.default_rng(0)
    bumps = np.exp(-(((np.arange(96) - rng.uniform(0, 96, (300, 1))) / 6) ** 2))
    X = rng.normal(size=(100, 300)) @ bumps + rng.normal(size=(100, 96))
    codes = sparse_encode(X.astype(dtype), bumps, coder=coder, max_error=1.0, n_branches=2)
    assert errors(X, codes, bumps).max() < 1.5 * 96


@given(
    st.sampled_from(CODERS),
    st.integers(1, 9),
    st.integers(1, 70),
    st.sampled_from([np.float32, np.float64]),
    st.integers(0, 99),
)
def test_any_shape_gives_valid_codes_that_lower_the_error(coder, length, n_atoms, dtype, seed):
    rng = np.random.default_rng(seed)
    # Small integers make ties and dependent atoms common.
    X, atoms = (rng.integers(-1, 2, (n, length)).astype(dtype) for n in (70, n_atoms))
    codes = sparse_encode(X, atoms, coder=coder, n_nonzero_coefs=n_atoms)
    codes.check_format(full_check=True)
    assert codes.has_canonical_format
    left = errors(X, codes, atoms)
    assert (left <= np.square(X).sum(axis=1) + 1e-6).all()
    if coder != "mp":
        span = np.linalg.lstsq(atoms.T.astype(float), X.T)[0].T
        np.testing.assert_allclose(left, errors(X, span, atoms), atol=1e-6)


def test_every_form_of_input_gives_the_same_codes():
    X, atoms = random_problem()
    expected = sparse_encode(X, atoms, n_nonzero_coefs=3).toarray()
    for name, form in (awkward_forms(X) | {"sparse": scipy.sparse.csr_array(X)}).items():
        codes = sparse_encode(form, atoms, n_nonzero_coefs=3)
        codes = codes.compute() if hasattr(codes, "compute") else codes
        np.testing.assert_array_equal(codes.toarray(), expected, name)


def test_dask_input_is_coded_lazily_and_alike_on_a_cluster(cluster):
    X, atoms = random_problem()
    with no_compute():
        codes = sparse_encode(chunked(X, 33), atoms, n_nonzero_coefs=3)
    with on(cluster):
        assert (codes.compute() != sparse_encode(X, atoms, n_nonzero_coefs=3)).nnz == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_nonzero_coefs": 31}, "31 is more than the 30 atoms"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs=0"),
        ({"max_error": -1.0}, "max_error"),
        ({"coder": "lasso"}, "coder='lasso'"),
        ({"X": np.ones((3, 5))}, "5 features, but the atoms have 12"),
        ({"X": np.empty((0, 12))}, "0 sample"),
        ({"X": np.pad([[np.nan]], [(4, 0), (0, 11)])}, "NaN at row 4"),
        ({"dictionary": np.full((4, 12), np.inf)}, "dictionary contains infinity"),
        ({"dictionary": np.ones((20_000, 12))}, "16384 atoms at most"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    X, atoms = random_problem()
    with pytest.raises(InputError, match=message):
        sparse_encode(**{"X": X, "dictionary": atoms} | change)
