import numpy as np
import pytest

from benchmarks.completion.data import filmtrust, jester
from sparsedist import SoftImpute, soft_impute_path

# softImpute(X, rank.max=50, lambda=λ, type="als", thresh=1e-14, maxit=6000) and deBias, in R, on
# the centred training part: the objective, the rank, the test RMSE, and that RMSE unshrunk.
FROM_R = {15: (9986.50676, 21, 0.801309, 0.818984), 10: (8548.39010, 39, 0.798507, 0.814218)}
CENTRED = {"center": "mean", "max_rank": 50, "random_state": 0}


@pytest.fixture(scope="module")
def films(shared_data):
    return filmtrust(shared_data)


def rmse(model, split):
    return split.rmse(model.predict_entries(split.test.row, split.test.col))


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("alpha", FROM_R)
def test_filmtrust_matches_r(films, solver, alpha):
    objective, rank, *errors = FROM_R[alpha]
    for unshrink, error in zip((False, True), errors, strict=True):
        model = SoftImpute(alpha, solver=solver, unshrink=unshrink, tol=1e-8, **CENTRED)
        model.fit(films.train)
        assert model.objective_ == pytest.approx(objective, rel=1e-6)
        assert abs(model.rank_ - rank) <= 1
        assert rmse(model, films) == pytest.approx(error, abs=1e-4)


@pytest.mark.parametrize("alpha", FROM_R)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fifteen_passes_close_the_gap_to_1e_4(films, alpha):
    model = SoftImpute(alpha, max_iter=15, **CENTRED).fit(films.train)
    assert model.objective_ == pytest.approx(FROM_R[alpha][0], rel=1e-4)


def test_each_point_of_a_path_matches_a_cold_fit(films):
    for model in soft_impute_path(films.train, np.geomspace(59.336695, 10, 8), **CENTRED):
        cold = SoftImpute(model.alpha, tol=1e-7, **CENTRED).fit(films.train)
        assert model.objective_ == pytest.approx(cold.objective_, rel=1e-4)


def test_defaults_predict_filmtrust_better_than_plain_soft_impute_at_its_best(films):
    model = SoftImpute(random_state=0).fit(films.train)
    assert rmse(model, films) < FROM_R[10][2] - 0.015
    assert np.all(model.column_scale_ == 1)


def test_defaults_predict_jester_well(shared_data):
    split = jester(shared_data)
    model = SoftImpute(random_state=0).fit(split.train)
    # The best that cmfrec reaches with biases, in `python -m benchmarks completion defaults`.
    assert rmse(model, split) < 4.007
