import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import sparsedist as sd
from sparsedist import NPE
from sparsedist.errors import InputError
from tests.embedding import textbook
from tests.embedding.textbook import assert_same_directions, sheet
from tests.support import awkward_forms, chunked, no_compute

X = sheet()


@parametrize_with_checks([NPE(), NPE(supervised=True, n_neighbors=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("block_rows", [None, 170])
@pytest.mark.parametrize("k", [1, 5, 7, 8, 30])
def test_the_projection_is_the_textbooks(k, block_rows):
    model = NPE(4, n_neighbors=k, block_rows=block_rows).fit(X)
    values, components = textbook.npe(X, 4, k)
    assert_allclose(model.eigenvalues_, values)
    assert_same_directions(model.components_, components)
    assert model.recall_ == 1


def test_balls_with_lonely_rows_are_the_textbooks():
    model = NPE(3, radius=0.45, block_rows=170).fit(X)
    values, components = textbook.npe(X, 3, radius=0.45)
    assert 70 < model.n_rebuilt_ < len(X)
    assert_allclose(model.eigenvalues_, values)
    assert_same_directions(model.components_, components)


@pytest.mark.parametrize("dtype", [int, "U3", "T", object])
def test_supervised_neighbours_share_a_class_however_small(dtype):
    y = np.random.default_rng(0).permutation(np.repeat([7, 10, 3, 200], [400, 194, 5, 1]))
    labels = y if dtype is int else y.astype(str).astype(dtype)
    model = NPE(3, supervised=True, block_rows=170).fit(X, labels)
    assert_same_directions(model.components_, textbook.npe(X, 3, y=y)[1])


def test_classes_may_come_as_a_column():
    flat, column = (NPE(supervised=True).fit(X, y > 0) for y in (X[:, 0], X[:, :1]))
    assert_array_equal(column.components_, flat.components_)


def test_large_classes_are_divided_and_stay_apart():
    many, y = sheet(24_000), np.arange(24_000) % 2
    # Moved far apart, the classes keep to themselves without supervision.
    apart = many + 100 * y[:, None]
    supervised = NPE(7, supervised=True, neighbors="exact").fit(many, y)
    unsupervised = NPE(7, neighbors="exact").fit(apart)
    assert_allclose(
        residual_covariance(supervised, many), residual_covariance(unsupervised, apart), atol=1e-9
    )


def test_cosine_works_on_unit_rows():
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    model = NPE(3, metric="cosine").fit(X * np.arange(1, 601)[:, None])
    assert_same_directions(model.components_, textbook.npe(unit, 3)[1])
    assert_allclose(model.transform(5 * X), (unit - unit.mean(axis=0)) @ model.components_.T)


def residual_covariance(full, X):
    """S, recovered from a model that kept every direction of X."""
    dual = np.linalg.inv(full.components_)
    return dual * (full.eigenvalues_ * full.transform(X).var(axis=0)) @ dual.T


def excess(model, full, X):
    """How far the model's directions are above the least objective on the exact graph."""
    A, S, C = model.components_, residual_covariance(full, X), np.cov(X.T, bias=True)
    objective = scipy.linalg.eigvalsh(A @ S @ A.T, A @ C @ A.T).sum()
    return objective / full.eigenvalues_[: len(A)].sum() - 1


def test_shortcuts_cost_what_is_stated():
    many = sheet(30_000, 20)
    full = NPE(20, neighbors="exact").fit(many)
    approximate = NPE(5, random_state=0).fit(many)
    assert 0.975 < approximate.recall_ < 1
    assert 0 < excess(approximate, full, many) < 1e-3
    anchored = NPE(5, n_anchors=3000, random_state=0).fit(many)
    assert anchored.n_rebuilt_ == 3000
    assert 0 < excess(anchored, full, many) < 0.02


@pytest.mark.parametrize("options", [{}, {"supervised": True}, {"radius": 0.6}])
def test_anchors_find_their_neighbours_in_every_block(options):
    # The last block holds only twins, and the classes lie in different blocks.
    repeated, y = np.vstack([X, X[:150]]), np.arange(750) % 600 // 250
    anchored = NPE(3, n_anchors=599, block_rows=150, random_state=0, **options).fit(repeated, y)
    whole = NPE(3, **options).fit(repeated, y)
    assert_allclose(anchored.eigenvalues_, whole.eigenvalues_, rtol=0.03)


def test_every_row_twice_gives_the_projection_without_the_twins(monkeypatch):
    monkeypatch.setattr("sparsedist.embedding.twins._HASHES_A_TASK", 500)
    signed = np.column_stack([X, np.zeros(600)])
    twice = np.vstack([signed, signed[::-1] * ([1] * 7 + [-1])])
    model, expected = NPE(3, block_rows=200).fit(twice), NPE(3).fit(signed)
    assert model.n_distinct_ == 600
    assert_allclose(model.transform(signed), expected.transform(signed), atol=1e-9)


def test_rows_that_only_look_alike_are_kept():
    grid = np.argwhere(np.ones((9, 9, 9))) - 4
    assert NPE().fit(grid).n_distinct_ == 729
    assert NPE(supervised=True).fit([*grid, *grid], [0] * 729 + [1] * 729).n_distinct_ == 1458


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_and_dependent_features_give_no_trivial_direction(dtype):
    padded = np.column_stack([X, np.full(600, 0.1), X[:, 0] + X[:, 1] + 50]).astype(dtype)
    model = NPE(7).fit(padded)
    assert model.transform(padded).std(axis=0).min() > 5e-3
    assert_allclose(model.components_[:, 7], 0, atol=1e-7)
    with pytest.raises(InputError, match="at most 7 directions"):
        NPE(8).fit(padded)


@pytest.mark.parametrize("n_features", [39, 40, 41, 3000])
def test_more_features_than_rows_is_the_same_problem_turned(n_features):
    few = sheet(40, 30)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(n_features, 30)))[0].T
    wide, expected = NPE(4, n_neighbors=5).fit(few @ turn), NPE(4, n_neighbors=5).fit(few)
    assert_same_directions(wide.components_, expected.components_ @ turn)


def test_supervision_collapses_each_class_when_it_can():
    y = np.arange(40) % 4
    model = NPE(4, supervised=True, ridge=0).fit(sheet(40, 100), y)
    assert_allclose(model.eigenvalues_[:3], 0, atol=1e-9)
    assert model.eigenvalues_[3] > 1e-6


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-5, 0), (1e5, 0), (1, 1e6), (1e-100, 0), (1e99, 0)]
)
def test_units_do_not_matter(scale, shift):
    moved = X * scale + shift
    embedded = NPE(3).fit(moved).transform(moved) / scale
    assert_allclose(embedded, NPE(3).fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("form", awkward_forms(X))
def test_every_form_of_input_gives_one_model(form):
    assert_array_equal(NPE().fit(awkward_forms(X)[form]).components_, NPE().fit(X).components_)


def test_the_order_of_the_rows_does_not_matter():
    ordered = NPE(3, block_rows=100).fit(X[np.argsort(X[:, 0])])
    assert_allclose(ordered.components_, NPE(3).fit(X).components_, atol=1e-9)


@pytest.mark.parametrize("n_components", [1, 9, 17, 70])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transform_is_the_centred_product_and_names_bad_values(n_components, dtype):
    rows = (sheet(301, 75) + 100).astype(dtype)
    model = NPE(n_components).fit(rows)
    expected = (rows.astype(float) - model.mean_) @ model.components_.T
    assert_allclose(model.transform(rows), expected, atol=50 * np.finfo(dtype).eps)
    for value, found in (np.nan, "NaN"), (-np.inf, "infinity"):
        rows[300, 74] = value
        with pytest.raises(InputError, match=f"{found} at row 300, column 74"):
            model.transform(rows)


def test_new_rows_are_transformed_lazily_and_after_a_save(tmp_path):
    model, new = NPE(3).fit(X), sheet(50, seed=1)
    model.save(tmp_path)
    loaded = sd.load(tmp_path)
    with no_compute():
        lazy = loaded.transform(chunked(new, 20))
    assert_allclose(lazy.compute(), (new - X.mean(axis=0)) @ model.components_.T)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"n_components": 8}, (X,), "at most 7 directions"),
        ({}, (np.ones((50, 4)),), "at most 0 directions"),
        ({"supervised": True}, (X,), "requires y"),
        ({"supervised": True}, (X, np.arange(600)), "every class has one row"),
        ({"supervised": True}, (X, ["a", None] * 300), "is None at row 1"),
        ({"supervised": True}, (X, X[:, :2] > 0), "y has 2 columns"),
        ({}, (np.column_stack([X, np.arange(600) * 1e9]),), "a scale that drowns the rest"),
        ({"radius": 1e-6}, (X,), "the radius is too small"),
        ({"n_neighbors": 5000}, (X,), "n_neighbors=5000"),
        ({}, (chunked(np.broadcast_to(1.0, (9000, 9000)), 9000),), "reduce the features first"),
    ],
)
def test_impossible_fits_are_named(options, data, message):
    with pytest.raises(InputError, match=message):
        NPE(**options).fit(*data)
