import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist import neighbor_graph
from sparsedist.embedding import find_neighbors, screen
from sparsedist.errors import InputError
from tests.embedding.textbook import distances, nearest, recall, sheet
from tests.support import awkward_forms, chunked

SOME = np.arange(0, 20_000, 50)


@given(
    n_rows=st.integers(2, 1500),
    n_features=st.sampled_from([1, 2, 3, 8, 17, 33, 70]),
    k=st.sampled_from([1, 5, 15, 16, 63, 64, 100]),
    block_rows=st.sampled_from([None, 400]),
)
def test_exact_lists_are_the_textbooks(n_rows, n_features, k, block_rows):
    X, k = sheet(n_rows, n_features, seed=n_rows), min(k, n_rows - 1)
    indices, found = neighbor_graph(X, k, method="exact", block_rows=block_rows)
    expected_indices, expected = nearest(X, k)
    assert_array_equal(indices, expected_indices)
    assert_allclose(found, expected)


def hard_inputs():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(20_000, 9))
    return {
        "noise": noise,
        "far from the origin": noise + 1e4,
        "tight clusters far apart": noise + 1e5 * rng.integers(2, size=(20_000, 9)),
        "wild outliers": noise * np.where(np.arange(20_000) % 100, 1, 1e9)[:, None],
        "scales over ten decades": noise * np.geomspace(1e-5, 1e5, 20_000)[:, None],
        "sorted": noise[np.argsort(noise[:, 0])],
        "tiny": noise * 1e-30,
        "huge": noise * 1e15,
        "mostly one row": noise * (rng.random((20_000, 1)) < 0.05),
    }


@pytest.mark.parametrize("name", hard_inputs())
def test_exact_mode_misses_nothing_in_float32(name):
    X = hard_inputs()[name].astype(np.float32)
    indices, found = neighbor_graph(X, 6, method="exact")
    assert found.dtype == np.float32
    assert recall(X, indices, SOME) == 1
    assert_allclose(found[SOME], nearest(X, 6, SOME)[1], rtol=1e-5)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()


@pytest.mark.parametrize("name", ["noise", "tight clusters far apart", "wild outliers", "spikes"])
@pytest.mark.parametrize("in_bytes", [False, True])
def test_neither_screen_hides_a_neighbour(monkeypatch, name, in_bytes):
    if in_bytes and not screen.MULTIPLIES_BYTES:
        pytest.skip("this CPU does not multiply bytes")
    monkeypatch.setattr(screen, "FEWEST_FEATURES_IN_BYTES", 1 if in_bytes else np.inf)
    X = hard_inputs()["noise"] ** 9 if name == "spikes" else hard_inputs()[name]
    X = X[:3000].astype(np.float32)
    assert recall(X, neighbor_graph(X, 6)[0], np.arange(0, 3000, 3)) == 1


def test_ties_go_to_the_lower_row_however_the_rows_are_divided():
    X = np.random.default_rng(0).permutation(np.argwhere(np.ones((28, 28, 28))))
    for options in {}, {"block_rows": 3000, "random_state": 1}:
        indices, _ = neighbor_graph(X, 9, method="exact", **options)
        assert_array_equal(indices[SOME], nearest(X, 9, SOME)[0])


def test_twins_are_neighbours_but_a_row_is_not_its_own():
    indices, found = neighbor_graph(np.tile(sheet(300), (2, 1)), 3)
    assert_array_equal(indices[:, 0], (np.arange(600) + 300) % 600)
    assert (found[:, 0] == 0).all()
    assert (indices != np.arange(600)[:, None]).all()


@pytest.mark.parametrize("target", [0.9, 0.98])
@pytest.mark.parametrize("n_rows", [20_000, 20_001])
def test_approximate_mode_meets_its_target_and_says_what_it_met(target, n_rows):
    X = sheet(n_rows, 24).astype(np.float32)
    method = "auto" if n_rows > 20_000 else "approximate"
    graph = find_neighbors(X, 12, method=method, target_recall=target)
    measured = recall(X, graph.tables()[0], np.arange(0, 20_000, 20))
    assert target - 0.003 <= measured < 1 - (1 - target) / 5
    assert graph.recall == pytest.approx(measured, abs=(1 - target) / 4)


def test_cosine_distances():
    X = sheet() * np.geomspace(1e-100, 1e100, 600)[:, None]
    indices, found = neighbor_graph(X, 5, metric="cosine")
    expected_indices, expected = nearest(sheet(), 5, metric="cosine")
    assert_array_equal(indices, expected_indices)
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 0.7), ("cosine", 0.1)])
def test_a_ball_holds_every_row_within_the_radius(metric, radius):
    X = np.vstack([sheet(1500), sheet(1)[[0] * 200] + sheet(200) / 100, -np.full((1, 7), 50)])
    graph = neighbor_graph(X, radius=radius, metric=metric, block_rows=500)
    D = distances(X, metric=metric)
    assert np.diff(graph.indptr).max() >= 199
    assert_allclose(graph.toarray(), np.where(radius >= D, D, 0), atol=1e-12)
    assert graph.nnz == (radius >= D).sum()


def test_approximate_balls_meet_the_target():
    X = sheet(25_000, 12)
    exact, graph = neighbor_graph(X, radius=0.4, method="exact"), find_neighbors(X, radius=0.4)
    share = graph.matrix().nnz / exact.nnz
    assert 0.975 < share < 1
    assert graph.recall == pytest.approx(share, abs=0.01)


def test_a_ball_that_would_explode_is_refused_before_the_shuffle(monkeypatch):
    monkeypatch.setattr("sparsedist.embedding.plan.lay_out", None)
    with pytest.raises(InputError, match="radius=50 would give each row about 49,999 neighbours"):
        neighbor_graph(sheet(50_000), radius=50)


def test_one_crowded_ball_is_refused_by_its_row():
    X = np.vstack([sheet(30_000), np.full((4200, 7), 9)])
    with pytest.raises(InputError, match=r"more than 4,096 rows lie within the radius of row 3\d+"):
        neighbor_graph(X, radius=1e-3)


@pytest.mark.parametrize("form", [*awkward_forms(sheet(200)), "sparse"])
def test_every_form_of_input_gives_one_graph(form):
    X = sheet(200)
    given_X = scipy.sparse.csr_array(X) if form == "sparse" else awkward_forms(X)[form]
    assert_array_equal(np.asarray(neighbor_graph(given_X, 4)[0]), nearest(X, 4)[0])


def test_dask_in_gives_dask_out():
    X = sheet()
    indices, found = neighbor_graph(chunked(X, 70), 4, block_rows=250)
    assert isinstance(indices, da.Array)
    assert_allclose(found.compute(), nearest(X, 4)[1])
    ball = neighbor_graph(chunked(X, 70), radius=0.5, block_rows=250)
    assert (ball.compute() != neighbor_graph(X, radius=0.5)).nnz == 0


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (sheet(9), {"n_neighbors": 9}, "needs more rows than the 9"),
        (sheet(9), {"n_neighbors": 0}, "n_neighbors=0"),
        (sheet(9), {}, "either n_neighbors or radius"),
        (sheet(9), {"n_neighbors": 2, "radius": 1}, "either n_neighbors or radius"),
        (sheet(9), {"n_neighbors": 2, "method": "fast"}, "method='fast'"),
        (scipy.sparse.eye_array(10**5, 2**24), {"n_neighbors": 2}, "12.21 TiB as dense rows"),
        (np.empty((0, 3)), {"n_neighbors": 2}, "0 sample"),
        ([[1, 2], [3, np.nan], [0, 1]], {"n_neighbors": 1}, "NaN at row 1, column 1"),
        (
            [[1, 2], [3, 1], [0, 0]],
            {"n_neighbors": 1, "metric": "cosine"},
            "row 2 of X is all zeros",
        ),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(InputError, match=message):
        neighbor_graph(X, **options)
