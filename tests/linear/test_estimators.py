"""The estimators on awkward, unscaled, sorted and bad input."""

import numpy as np
import pytest
import scipy.sparse
from scipy.special import log_expit, softmax
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import sparsedist as sd
from benchmarks.linear.data import click_log
from sparsedist import SparseLinearClassifier as Classifier
from sparsedist import SparseLinearRegressor as Regressor
from sparsedist.errors import InputError
from tests.linear.oracles import sparse_problem
from tests.support import awkward_forms, chunked, no_compute

X, RESPONSE, LABELS = sparse_problem(2000)
QUICK = {"random_state": 0, "max_iter": 2}
ONLINE = "an online learner takes one long step on a weighted row, and several on its copies"


@parametrize_with_checks(
    [Classifier(max_iter=5), Regressor(max_iter=5)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": ONLINE,
        "check_sample_weight_equivalence_on_sparse_data": ONLINE,
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_every_form_of_input_gives_the_same_model():
    dense, y = X[:300].toarray(), LABELS[:300]
    expected = Classifier(**QUICK).fit(dense, y).coef_
    for name, form in awkward_forms(dense).items():
        np.testing.assert_array_equal(Classifier(**QUICK).fit(form, y).coef_, expected, name)
    wide = X[:300].copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for form in (wide, X[:300].tocsc(), chunked(X[:300], 70)):
        np.testing.assert_allclose(Classifier(**QUICK).fit(form, chunked(y, 41)).coef_, expected)
    whole = np.rint(dense * 3)
    expected = Classifier(**QUICK).fit(whole, y).coef_
    for dtype in (np.int8, np.float16, np.float32):
        model = Classifier(**QUICK).fit(whole.astype(dtype), y)
        np.testing.assert_allclose(model.coef_, expected, rtol=1e-6)
    assert model.coef_.dtype == model.predict_proba(whole.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("factor", [1e-5, 1e5])
@pytest.mark.parametrize("counts", [False, True])
def test_other_units_give_the_same_model(factor, counts):
    rows = abs(X * 2).rint() if counts else X
    base, scaled = (Classifier(**QUICK).fit(each, LABELS) for each in (rows, rows * factor))
    np.testing.assert_allclose(scaled.coef_ * factor, base.coef_, atol=1e-8)
    base, scaled = (Regressor(**QUICK).fit(rows * f, RESPONSE * f) for f in (1, factor))
    np.testing.assert_allclose(scaled.coef_, base.coef_, atol=1e-8)
    assert scaled.intercept_ == pytest.approx(base.intercept_ * factor)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_columns_of_any_scale_and_offset(form):
    rows, response, _ = sparse_problem(2000, 12, density=1)
    rows = rows.toarray()
    moved = rows * np.geomspace(1e-4, 1e4, 12) + 1e4
    base, other = (
        Regressor(**QUICK).fit(rows, response),
        Regressor(**QUICK).fit(form(moved), response),
    )
    np.testing.assert_allclose(other.predict(moved), base.predict(rows), atol=1e-5)


def test_a_centred_column_may_have_zeros():
    rng = np.random.default_rng(0)
    rows = rng.normal(50, 1, (3000, 3)) * (rng.random((3000, 3)) < 0.95)
    model = Regressor(random_state=0).fit(scipy.sparse.csr_array(rows), rows @ [1, -2, 0] + 7)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [1, -2, 0, 7], atol=0.1)


@pytest.mark.parametrize("solver", ["adagrad_rda", "ftrl", "rda"])
def test_defaults_work_on_raw_real_data(solver):
    options = {"solver": solver, "random_state": 0}
    for load, accuracy in ((load_breast_cancer, 0.94), (load_digits, 0.92)):
        rows, y = load(return_X_y=True)
        assert Classifier(**options).fit(rows[::2], y[::2]).score(rows[1::2], y[1::2]) > accuracy
    rows, y = load_diabetes(return_X_y=True, scaled=False)
    best = LinearRegression().fit(rows, y).score(rows, y)
    assert Regressor(**options).fit(rows, y).score(rows, y) > best - 0.02


def test_huber_ignores_outliers():
    wild = np.where(np.arange(2000) % 50 == 0, 1e4, RESPONSE)
    assert Regressor(loss="huber", random_state=0).fit(X, wild).score(X, RESPONSE) > 0.8


@pytest.mark.parametrize("block_rows", [None, 250, 20])
@pytest.mark.parametrize("key", ["label", "feature"])
def test_sorted_rows_give_as_good_a_model(key, block_rows):
    order = np.argsort(LABELS if key == "label" else X[:, [0]].toarray().ravel())
    options = {"max_iter": 1, "random_state": 0, "block_rows": block_rows}
    shuffled, ordered = (Classifier(**options).fit(X[i], LABELS[i]) for i in (slice(None), order))
    losses = [log_loss(LABELS, model.predict_proba(X)) for model in (shuffled, ordered)]
    assert losses[1] < losses[0] + 0.01


def test_time_order_follows_drift():
    drifted = np.where(np.arange(2000) < 1000, -RESPONSE, RESPONSE)
    ordered, shuffled = (
        Regressor(shuffle=shuffle, max_iter=1, random_state=0).fit(X, drifted)
        for shuffle in (False, True)
    )
    assert ordered.score(X, RESPONSE) > 0.6 > 0.2 > shuffled.score(X, RESPONSE)


@pytest.mark.parametrize(("eta", "tolerance"), [(0.2, 0.03), ("auto", 0.1)])
@pytest.mark.parametrize("alpha", ["auto", 0.003])
def test_one_call_or_forty_are_as_sparse(alpha, eta, tolerance):
    rows, _, y = sparse_problem(40_000, 400, 0.05)
    options = {"alpha": alpha, "eta": eta, "max_iter": 1, "shuffle": False}
    once, daily = Classifier(**options).fit(rows, y), Classifier(**options)
    for day in np.split(np.arange(40_000), 40):
        daily.partial_fit(rows[day], y[day])
    assert np.count_nonzero(daily.coef_) == pytest.approx(np.count_nonzero(once.coef_), tolerance)
    assert daily.alpha_ == pytest.approx(once.alpha_)


@pytest.mark.parametrize("first", ["ham", "spam"])
def test_a_day_with_one_class_is_learnt(first):
    y = np.array(["ham", "spam"])[LABELS]
    day = np.flatnonzero(y == first)[:50]
    declared = Classifier(**QUICK).partial_fit(X[day], y[day], classes=["ham", "spam"])
    model = Classifier(**QUICK).partial_fit(X[day], y[day])
    assert set(model.predict(X)) == {first}
    for each in (declared, model):
        each.partial_fit(X, y)
    np.testing.assert_allclose(model.coef_, declared.coef_)
    before = model.predict_proba(X)[:, int(first == "spam")].mean()
    model.partial_fit(X[day], y[day])
    assert model.predict_proba(X)[:, int(first == "spam")].mean() > before


def test_a_new_class_joins():
    rows, y = load_digits(return_X_y=True)
    model = Classifier(random_state=0, warm_start=True).fit(rows[y % 8 == 1], y[y % 8 == 1])
    assert model.fit(rows, y).score(rows, y) > 0.93
    np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


def test_a_column_that_grows_a_thousandfold_does_not_wreck_the_model():
    quiet = X.multiply(np.where(np.arange(60) == 0, 1e-3, 1)).tocsr()
    model = Regressor(**QUICK).fit(quiet, RESPONSE).partial_fit(X, RESPONSE)
    assert model.score(X, RESPONSE) > 0.8


def test_weights_count_relative_to_each_other():
    weights = np.arange(2000) % 2
    spoilt = np.where(weights, LABELS, 1 - LABELS)
    small, large = (Classifier(**QUICK).fit(X, spoilt, weights * f) for f in (1e-3, 1e3))
    np.testing.assert_allclose(small.coef_, large.coef_, atol=1e-9)
    assert small.score(X, LABELS) > 0.85


def test_a_sweep_equals_separate_fits_and_keeps_the_best():
    alphas, options = [0.1, 1e-3, 0.01], {"max_iter": 1, "random_state": 0}
    swept = Classifier(alpha=alphas, **options).fit(X, LABELS)
    for point in swept.path_:
        alone = Classifier(alpha=point["alpha"], **options).fit(X, LABELS)
        assert point["n_nonzero"] == np.count_nonzero(alone.coef_)
        assert point["loss"] == pytest.approx(alone.learning_curve_[-1, 1])
        assert np.array_equal(alone.coef_, swept.coef_) == (point["alpha"] == swept.alpha_)
    assert swept.alpha_ == min(swept.path_, key=lambda point: point["loss"])["alpha"]


def test_small_data_is_repeated_unless_that_overfits():
    rows, _, y = sparse_problem(3000, 3000, 0.01)
    noise = np.random.default_rng(0).integers(2, size=3000)
    assert Classifier(random_state=0).fit(rows, y).n_iter_ == 20
    assert Classifier(random_state=0).fit(rows, noise).n_iter_ == 1


def test_copies_of_rows_do_not_weaken_the_automatic_penalty():
    (rows, y), (test_rows, test_y) = click_log(10_000, bits=16), click_log(10_000, 1, bits=16)
    copied = np.tile(np.arange(10_000), 10)
    once, often = (Classifier(random_state=0).fit(rows[i], y[i]) for i in (slice(None), copied))
    assert often.alpha_ == pytest.approx(once.alpha_)
    weak = Classifier(random_state=0, alpha=once.alpha_ / 10).fit(rows[copied], y[copied])
    losses = [log_loss(test_y, model.predict_proba(test_rows)) for model in (often, weak)]
    assert losses[0] < losses[1] - 0.02


@pytest.mark.parametrize("rate", [0.3, 0.002])
def test_rows_that_are_alike_by_nature_are_no_copies(rate):
    rng = np.random.default_rng(0)
    rows, y = rng.integers(2, size=(100_000, 11)), rng.random(100_000) < rate
    assert Classifier(max_iter=1).fit(rows, y).state_["distinct"] == 100_000


def categories(rng, n_rows, n_levels):
    levels = rng.integers(n_levels, size=n_rows)
    return scipy.sparse.csr_array((np.ones(n_rows), levels, np.arange(n_rows + 1))), levels


def test_labels_that_follow_from_a_category_are_learnt():
    rows, levels = categories(np.random.default_rng(0), 200_000, 3000)
    assert Classifier(random_state=0).fit(rows, levels % 2).score(rows, levels % 2) == 1
    assert Regressor(random_state=0).fit(rows, np.sin(levels)).score(rows, np.sin(levels)) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_rare_events_in_a_few_categories_get_their_weights(seed):
    rng = np.random.default_rng(seed)
    rows, levels = categories(rng, 400_000, 1000)
    risky = rng.choice(1000, 3, replace=False)
    y = np.isin(levels, risky) & (rng.random(len(levels)) < 0.1)
    model = Classifier(random_state=0).fit(rows, y)
    assert model.state_["distinct"] == 400_000
    assert set(np.argsort(model.coef_[0])[-3:]) == set(risky)


@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_and_probabilities_equal_their_formulas(n_classes, dtype):
    y = np.argsort(np.argsort(RESPONSE)) * n_classes // 2000
    model = Classifier(alpha=0.003, **QUICK).fit(X, y)
    model.intercept_ = model.intercept_ - 800 * (n_classes == 3)  # every chance underflows
    scores = X @ model.coef_.T + model.intercept_
    both = np.hstack([-scores, scores]) if n_classes == 2 else scores
    for rows in (X.astype(dtype), X.toarray().astype(dtype)):
        close = {"atol": 1e-3 if dtype is np.float32 else 1e-10}
        np.testing.assert_allclose(model.decision_function(rows), scores.squeeze(), **close)
        np.testing.assert_allclose(model.predict_proba(rows), softmax(log_expit(both), 1), **close)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("y", [LABELS, np.arange(2000) % 3], ids=["two", "three"])
def test_a_bad_value_is_refused_in_scoring_although_it_has_no_weight(form, y):
    model, spoilt = Classifier(alpha=10.0, **QUICK).fit(X, y), X.toarray()
    spoilt[1234, 5] = np.inf
    with pytest.raises(InputError, match="infinity at row 1234, column 5"):
        model.predict(form(spoilt))


def test_tol_stops_early():
    model = Classifier(max_iter=100, tol=0.01, random_state=0).fit(X, LABELS)
    assert model.converged_
    assert 1 < model.n_iter_ == len(model.history_) < 20


@pytest.mark.parametrize("y", [np.array(["a", "b", "c"])[np.arange(2000) % 3], RESPONSE])
def test_saving_changes_nothing(tmp_path, y):
    model = (Regressor if y.dtype.kind == "f" else Classifier)(**QUICK).fit(X[:900], y[:900])
    model.save(tmp_path / "model")
    loaded = sd.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_lazy_input_gives_lazy_output_and_the_same_scores():
    lazy, weights = chunked(X, 700), np.arange(2000.0)
    for model, y, metric in (
        (Classifier(**QUICK), LABELS, accuracy_score),
        (Regressor(**QUICK), RESPONSE, r2_score),
    ):
        expected = model.fit(X, y).predict(X)
        with no_compute():
            predicted = model.predict(lazy)
        np.testing.assert_array_equal(predicted.compute(), expected)
        score = metric(y, expected, sample_weight=weights)
        assert model.score(lazy, chunked(y, 300), weights) == pytest.approx(score)


def test_widening_adds_features_without_a_weight():
    model = Classifier(**QUICK).fit(X[:, :40], LABELS)
    before = model.decision_function(X[:, :40])
    np.testing.assert_allclose(model.widen(60).decision_function(X), before, atol=1e-13)
    assert model.partial_fit(X, LABELS).coef_[0, 40:].any()


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Classifier(), RESPONSE, "continuous"),
        (Classifier(), np.zeros(2000), "only one class"),
        (Classifier(), np.arange(2000), "over 1000 classes"),
        (Classifier(), np.array(["a", None] * 1000), "is a label missing"),
        (Classifier(), LABELS[:5], "2000 rows"),
        (Regressor(), np.where(np.arange(2000) == 7, np.nan, 1), "row 7"),
        (Regressor(), np.array(["high"] * 2000), "needs numbers"),
        (Classifier(alpha=-1), LABELS, "alpha"),
        (Classifier(loss="huber"), LABELS, "loss"),
        (Classifier(rho=0.1), LABELS, "rho belongs"),
        (Classifier(alpha=0.1, l1_total=1), LABELS, "not both"),
        (Classifier(solver="fobos", parallel_tasks=2), LABELS, "cannot run in parallel"),
        (Regressor(solver="rda", gamma=1e-3), RESPONSE, "diverged"),
        (Regressor(solver="rda", gamma=0.1, max_iter=1), RESPONSE, "diverged"),
    ],
)
def test_bad_input_is_refused_by_name(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "coef_")


def test_a_refused_update_leaves_the_model_as_it_was():
    model = Classifier(**QUICK).fit(X, LABELS)
    before, spoilt = model.state_["tables"].copy(), X.toarray()
    spoilt[1234, 5] = np.nan
    for rows, y, message in (
        (spoilt, LABELS, "NaN at row 1234"),
        (X[:, :9], LABELS, "9 features"),
        (X, LABELS.astype(str), "labels were like 0"),
    ):
        with pytest.raises(InputError, match=message):
            model.partial_fit(rows, y)
    with pytest.raises(InputError, match="solver has changed"):
        model.set_params(solver="rda").partial_fit(X, LABELS)
    np.testing.assert_array_equal(model.state_["tables"], before)


def test_a_state_past_the_limit_is_refused():
    with pytest.raises(InputError, match="limit of 4 GiB"):
        Classifier(scale_features=False).fit(scipy.sparse.eye_array(4, 2**29), [0, 1, 0, 1])
