import dask
import numpy as np
import pytest
import scipy.io
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import sparsedist as sd
from sparsedist import DictionaryLearning
from sparsedist.dictionary import pool
from sparsedist.errors import InputError
from tests.dictionary.oracles import errors, planted, random_problem, recovered, snr, unit
from tests.support import (
    InterruptedFit,
    at_step,
    awkward_forms,
    checkpoint_every_step,
    chunked,
    interrupt,
    kill_a_worker,
    no_compute,
    on,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_method = pytest.mark.parametrize("method", ["accelerated", "mod", "ksvd"])


def learner(**parameters):
    return DictionaryLearning(
        **{"n_components": 50, "n_nonzero_coefs": 3, "random_state": 0} | parameters
    )


def test_a_step_of_mod_is_dense_least_squares():
    X, start = random_problem(n=500)
    codes = sd.sparse_encode(X, start, n_nonzero_coefs=3).toarray()
    model = learner(n_components=30, method="mod", dict_init=start, max_iter=1, block_rows=64).fit(
        X
    )
    np.testing.assert_allclose(
        model.components_, unit(np.linalg.lstsq(codes, X)[0]), atol=1e-10, rtol=0
    )
    assert model.history_[0]["snr"] == pytest.approx(snr(X, codes @ start))
    np.testing.assert_allclose(model.atom_energy_, np.square(codes).mean(axis=0))


def test_a_step_of_k_svd_is_close_to_a_sequence_of_svds():
    X, truth = planted(n=600, n_atoms=10, sparsity=2)
    atoms = unit(truth + 0.1 * np.random.default_rng(0).normal(size=truth.shape))
    model = learner(n_components=10, n_nonzero_coefs=2, method="ksvd", dict_init=atoms, max_iter=1)
    learnt = model.fit(X).components_
    codes = sd.sparse_encode(X, atoms, n_nonzero_coefs=2).toarray()
    for k in range(10):
        users = codes[:, k] != 0
        codes[:, k] = 0
        left, values, right = np.linalg.svd((X - codes @ atoms)[users], full_matrices=False)
        atoms[k], codes[users, k] = right[0], values[0] * left[:, 0]
    np.testing.assert_allclose(np.abs((learnt * atoms).sum(axis=1)), 1, atol=1e-6)


@every_method
def test_planted_atoms_are_recovered(method):
    problems = [planted(seed=seed) for seed in range(5)]
    models = [learner(method=method).fit(X) for X, _ in problems]
    found = [
        recovered(truth, m.components_) for (_, truth), m in zip(problems, models, strict=True)
    ]
    assert np.mean(found) >= 48
    assert all(model.converged_ for model in models)
    np.testing.assert_allclose(np.linalg.norm(models[0].components_, axis=1), 1)


@every_method
def test_twin_and_unused_atoms_are_replaced(method):
    X, truth = planted(n_atoms=12)
    X, truth = np.pad(X, [(0, 0), (0, 1)]), np.pad(truth, [(0, 0), (0, 1)])
    start = np.vstack([truth[:10], truth[0], np.eye(21)[-1]])
    kept, replaced = (
        learner(n_components=12, method=method, dict_init=start, replace_atoms=flag).fit(X)
        for flag in (False, True)
    )
    assert recovered(truth, kept.components_) < recovered(truth, replaced.components_) == 12


def test_mod_reaches_the_known_figure_on_ar1(shared_data):
    X = scipy.io.loadmat(shared_data / "ar1" / "dataXforAR1.mat")["X"].T
    model = learner(n_components=32, n_nonzero_coefs=4, method="mod", replace_atoms=False, tol=0)
    assert model.fit(X).score(X) >= 17.6


def test_the_default_stops_on_held_out_rows_and_warns_only_if_cut_short():
    X, _ = planted(n=20_000)
    model = learner().fit(X)
    assert model.converged_
    assert model.n_iter_ < 20
    assert model.history_[-1]["held_out_snr"] == pytest.approx(model.score(X), abs=0.3)
    with pytest.warns(ConvergenceWarning):
        assert not learner(max_iter=2).fit(X).converged_


def test_sorted_rows_beyond_the_pool_are_all_drawn_from_and_seldom_read():
    parts = [planted(n=10_000, n_atoms=10, seed=seed) for seed in range(4)]
    X, truth = map(np.vstack, zip(*parts, strict=True))
    reads = []
    lazy = chunked(X, 2000).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    model = learner(n_components=40, batch_size=1000, block_rows=2000, tol=0, max_iter=20)
    with dask.config.set({"sparsedist.cache-fraction": 0}):
        model.fit(lazy)
    assert recovered(truth, model.components_) >= 39
    assert len(reads) == 3 * 20  # a check and two draws, for a hundred rounds


@pytest.mark.parametrize(
    ("places", "method"),
    [(np.s_[::100], "accelerated"), (np.s_[-3000:], "accelerated"), (np.s_[::100], "ksvd")],
)
def test_a_great_majority_of_zero_rows_does_not_spoil_the_atoms(places, method):
    X, _ = planted(n=3000)
    padded = np.zeros((300_000, X.shape[1]))
    padded[places] = X
    # One fit in five misses an atom, with or without the zeros.
    plain, model = (
        max(
            (
                learner(method=method, block_rows=50_000, random_state=seed).fit(rows)
                for seed in range(3)
            ),
            key=lambda fitted: fitted.score(X),
        )
        for rows in (X, padded)
    )
    assert model.score(X) > plain.score(X) - 0.5
    assert model.atom_energy_.sum() == pytest.approx(plain.atom_energy_.sum() / 100, rel=0.1)


def test_held_out_rows_are_never_drawn_for_training():
    from sparsedist.engine import Accepts, FitLoop, open_rows

    X = np.arange(9000.0)[:, None]
    with open_rows(X, Accepts(), seconds_per_entry=0, block_rows=700) as rows:
        drawn = pool.Pool(rows, FitLoop(rows, 0), batch_size=100, n_lanes=2)
        draws = [rows.workers.fetch(drawn.hands(number)) for number in range(2)]
    (training, held), (later, held_later) = (
        [{x for hand in hands for x in hand[kind].values.flat} for kind in (0, 1)]
        for hands in draws
    )
    assert held == held_later
    assert len(held) == 900
    assert training != later
    assert not held & (training | later)


def test_learning_under_an_error_limit_shortens_the_codes():
    X, truth = planted(n=4000)
    limit = 40 * (0.1 * X.std()) ** 2
    model = learner(n_nonzero_coefs=None, max_error=limit).fit(X)
    codes = model.transform(X)
    assert errors(X, codes, model.components_).max() <= limit * (1 + 1e-9)
    assert codes.nnz / len(X) < 3.1
    assert recovered(truth, model.components_) >= 48


@pytest.mark.parametrize("batch", [100, 1500])
def test_partial_fit_learns_a_stream(batch):
    X, truth = planted(n=90_000 if batch > 100 else 30_000, n_atoms=30)
    model = learner(n_components=30)
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch])
    assert model.n_samples_seen_ == len(X)
    assert recovered(truth, model.components_) >= 27


def test_a_few_more_rows_do_not_undo_a_fit():
    X, _ = planted(n=5000)
    model = learner().fit(X)
    before = model.score(X)
    assert model.partial_fit(X[:10]).score(X) > before - 0.05


def test_a_saved_model_scores_and_trains_on_as_the_original(tmp_path):
    X, _ = planted(n=3000)
    model = learner(warm_start=True, constraints=[{"atoms": range(2), "symmetry": "even"}]).fit(X)
    model.save(tmp_path / "model")
    loaded, before = sd.load(tmp_path / "model"), model.components_
    assert loaded.score(X) == model.score(X)
    for step in "fit", "partial_fit":
        ours, theirs = (getattr(each, step)(X[::2]).components_ for each in (model, loaded))
        np.testing.assert_array_equal(ours, theirs)
    assert np.median((before * model.components_).sum(axis=1)) > 0.99


@every_method
@pytest.mark.parametrize("scale", [1e-5, 1e5])
def test_units_do_not_change_the_atoms(method, scale):
    X, _ = planted(n=600)
    one, other = (learner(method=method, max_iter=6).fit(each) for each in (X, scale * X))
    np.testing.assert_allclose(one.components_, other.components_, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e15])
def test_float32_is_kept_and_learnt_in_any_units(scale):
    X, truth = planted()
    X = (scale * X).astype(np.float32)
    model = learner().fit(X)
    assert (
        model.components_.dtype == model.inverse_transform(model.transform(X)).dtype == np.float32
    )
    assert recovered(truth, model.components_) >= 48


@every_method
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("X", [np.zeros((40, 6)), np.ones((40, 6)), np.eye(6)[:1], np.eye(6)])
def test_degenerate_data_gives_unit_atoms_that_code_it(method, dtype, X):
    model = learner(n_components=9, method=method).fit(X.astype(dtype))
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-3)


def test_every_form_of_input_gives_the_same_atoms():
    X, _ = planted(n=300)
    expected = learner(max_iter=2).fit(X)
    for name, form in awkward_forms(X).items():
        atoms = learner(max_iter=2).fit(form).components_
        np.testing.assert_array_equal(atoms, expected.components_, name)
    with no_compute():
        rebuilt = expected.inverse_transform(expected.transform(chunked(X, 70)))
    assert snr(X, rebuilt.compute()) == pytest.approx(expected.score(X))


@every_method
def test_the_same_bits_on_a_cluster_and_after_an_interruption(method, cluster, tmp_path):
    X, _ = planted(n=5000)
    model = learner(method=method, max_iter=12, tol=0, block_rows=1300, batch_size=100)
    expected = clone(model).fit(X).components_
    with on(cluster), at_step(3, lambda: method == "accelerated" and kill_a_worker(cluster)):
        np.testing.assert_array_equal(clone(model).fit(chunked(X, 900)).components_, expected)
    model.set_params(checkpoint=tmp_path)
    with checkpoint_every_step(), pytest.raises(InterruptedFit), at_step(7, interrupt):
        model.fit(X)
    with at_step(1, lambda: None) as steps:
        np.testing.assert_array_equal(model.fit(X).components_, expected)
    assert len(steps) == 5


@pytest.mark.parametrize("overlapping", [False, True])
def test_more_threads_get_more_tasks_and_the_same_bits(monkeypatch, overlapping):
    monkeypatch.setattr("sparsedist.dictionary.base.lane_count", lambda *_: 32)
    X = planted(n=6000)[0].astype(np.float32)
    model, dealt, atoms = learner(max_iter=1, batch_size=2000, block_rows=1300), [], []
    if overlapping:
        model, X = (
            sd.OverlappingDictionaryLearning(
                8, block_size=8, overlap=1, max_iter=1, random_state=0
            ),
            X.ravel(),
        )
    deal = pool.Pool._deal
    monkeypatch.setattr(pool.Pool, "_deal", lambda *a: dealt.append(deal(*a)) or dealt[-1])
    for threads in 1, 3, 16:
        with dask.config.set(num_workers=threads):
            atoms.append(model.fit(X).components_)
    assert list(map(len, dealt)) == [1, 4, 16]
    np.testing.assert_array_equal(atoms[1:], [atoms[0]] * 2)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_nonzero_coefs": 51}, "51 is more than the 50 atoms"),
        ({"n_components": None, "n_nonzero_coefs": 41}, "41 is more than the 40 atoms"),
        ({"dict_init": np.ones((50, 3))}, r"dict_init has shape \(50, 3\)"),
        ({"method": "ksvd", "constraints": [{"atoms": 0, "length": 2}]}, "K-SVD cannot keep"),
    ],
)
def test_impossible_parameters_are_refused_before_any_work(parameters, message):
    with no_compute(), pytest.raises(InputError, match=message):
        learner(**parameters).fit(chunked(np.ones((99, 20)), 10))


def test_scikit_learn_conventions():
    check_estimator(DictionaryLearning(4, max_iter=2), on_skip=None)
