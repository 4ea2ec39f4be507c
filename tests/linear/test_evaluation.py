"""A day's figures against scikit-learn's."""

import numpy as np
import pytest
from scipy.stats import linregress
from sklearn import metrics

from sparsedist import SparseLinearClassifier, SparseLinearRegressor
from sparsedist.engine import open_rows
from sparsedist.linear.evaluation import evaluate
from tests.linear.oracles import sparse_problem

X, RESPONSE, LABELS = sparse_problem(2000)
WEIGHTS = np.random.default_rng(0).random(2000)


def figures(model, y):
    options = {"y": y, "weight": WEIGHTS, "seconds_per_entry": 0, "block_rows": 600}
    with open_rows(X, model.accepts, **options) as rows:
        return evaluate(model, rows).figures


@pytest.mark.parametrize("y", [LABELS, np.digitize(RESPONSE, [0, 1])], ids=["two", "three"])
def test_classification(y):
    model = SparseLinearClassifier(max_iter=1, random_state=0).fit(X[:500], y[:500])
    found, chances = figures(model, y), model.predict_proba(X)
    truth = y if y.max() == 1 else np.eye(3)[y]
    expected = {
        "log-loss": metrics.log_loss(y, chances, sample_weight=WEIGHTS),
        "accuracy": model.score(X, y, WEIGHTS),
        "AUC": metrics.roc_auc_score(truth, model.decision_function(X), sample_weight=WEIGHTS),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-4)


def test_calibration_sees_a_shifted_model():
    model = SparseLinearClassifier(random_state=0).fit(X, LABELS)
    assert figures(model, LABELS)["calibration error"] < 0.05
    model.intercept_ = model.intercept_ + 2
    found, predicted = figures(model, LABELS), model.predict_proba(X)[:, 1]
    assert found["predicted / observed"] == pytest.approx(WEIGHTS @ predicted / (WEIGHTS @ LABELS))
    excess = np.average(predicted - LABELS, weights=WEIGHTS)
    assert found["calibration error"] == pytest.approx(excess, abs=0.005)


def test_the_slope_is_that_of_least_squares():
    model = SparseLinearRegressor(max_iter=1).fit(X, RESPONSE + 1e7)
    y = 1e7 + RESPONSE / 2
    with open_rows(X, model.accepts, y=y, seconds_per_entry=0, block_rows=600) as rows:
        found, expected = evaluate(model, rows), linregress(model.predict(X), y)
    assert found[1:] == pytest.approx((expected.slope, expected.stderr), 1e-3)


def test_a_day_of_one_class_has_no_auc():
    model = SparseLinearClassifier(max_iter=1).fit(X, LABELS)
    assert "AUC" not in figures(model, np.zeros(2000))


def test_regression():
    model = SparseLinearRegressor(max_iter=1).fit(X, RESPONSE)
    found, errors = figures(model, RESPONSE), model.predict(X) - RESPONSE
    square, bias = (np.average(errors**power, weights=WEIGHTS) for power in (2, 1))
    assert found == pytest.approx({"squared loss": square / 2, "RMSE": square**0.5, "bias": bias})
