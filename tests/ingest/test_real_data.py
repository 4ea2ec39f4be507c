"""Public data sets through `sparsedist run` as they come, against other libraries' readers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

from sparsedist.errors import InputError

COMPLETION = {"type": "soft_impute", "max_rank": 4, "alpha": 10}
CLASSIFIER = {"type": "sparse_linear_classifier"}
DICTIONARY = {"n_components": 16, "n_nonzero_coefs": 2, "max_iter": 2}


def test_filmtrust_needs_no_options(run_command, shared_data):
    path = shared_data / "filmtrust" / "ratings.txt"
    data = run_command("ratings", path, COMPLETION)
    expected = {(user, item): float(value) for user, item, value in map(str.split, path.open())}
    X = data.X.tocoo()
    pairs = zip(data.row_ids[X.row], data.column_ids[X.col], strict=True)
    assert dict(zip(pairs, X.data, strict=True)) == expected
    assert (data.summary["ratings"], data.summary["repeated_pairs"]) == (35_494, 3)


def test_jester_from_its_zip(run_command, shared_data):
    path = shared_data / "jester" / "jester-data-1.zip"
    data = run_command("table", path, COMPLETION, columns={"ignore": [0]}, missing=[99])
    expected = pd.read_csv(path, header=None, na_values=[99]).to_numpy()
    np.testing.assert_array_equal(data.X, expected[:, 1:])
    assert data.summary["missing_values"] == np.isnan(expected[:, 1:]).sum()


def test_adult(run_command, shared_data):
    data = run_command("libsvm", shared_data / "adult" / "a8a", CLASSIFIER)
    X, y = load_svmlight_file(shared_data / "adult" / "a8a")
    assert data.X.shape == X.shape
    assert (data.X != X).nnz == 0
    np.testing.assert_array_equal(data.y, y)
    assert data.model.score(X, y) > 0.83


def test_sms_spam_loses_no_row_to_its_stray_quotes(run_command, shared_data):
    path, columns = shared_data / "sms_spam" / "SMSSpamCollection", {"label": 0, "text": [1]}
    with pytest.raises(InputError, match="line 1: expected 2 fields and found 1"):
        run_command("table", path, CLASSIFIER, columns=columns)
    data = run_command("table", path, CLASSIFIER, columns=columns, on_bad_rows="skip")
    lines = path.read_text(encoding="utf-8").splitlines()
    assert data.y.tolist() == [line.split("\t")[0] for line in lines[1:]]
    assert data.summary["skipped_rows"] == 1


def test_old_faithful(run_command, shared_data):
    path = shared_data / "faithful" / "faithful.csv"
    data = run_command("table", path, {"type": "gaussian_mixture", "n_components": 2})
    np.testing.assert_array_equal(data.X, pd.read_csv(path).to_numpy())
    assert data.column_ids.tolist() == ["eruptions", "waiting"]
    np.testing.assert_allclose(np.sort(data.model.means_[:, 0]), [2.04, 4.29], atol=0.02)


def test_orl_faces_and_the_ecg_from_npz(run_command, shared_data):
    path = shared_data / "orl" / "orl_32x32.npz"
    faces = run_command("table", path, {"type": "npe", "n_components": 5}, columns={"label": "y"})
    np.testing.assert_array_equal(faces.X, np.load(path)["X"])
    np.testing.assert_array_equal(faces.y, np.load(path)["y"])
    path = shared_data / "ecg" / "mitdb100.npz"
    model = {"type": "overlapping_dictionary", "block_size": 8, **DICTIONARY}
    np.testing.assert_array_equal(
        run_command("signal", path, model, channel=1).X, np.load(path)["adc"][:, 1]
    )


def test_the_photographs(run_command, shared_data):
    data = run_command(
        "images", shared_data / "images", {"type": "dictionary", **DICTIONARY}, n_patches=5000
    )
    assert (data.X.shape, data.channels, data.summary["files"]) == ((5000, 64), 1, 11)


@pytest.mark.parametrize("name", ["ar1/dataXforAR1.mat", "mnist_6v7/t10k-images-idx3-ubyte.gz"])
def test_other_formats_are_refused_by_name(run_command, shared_data, name):
    with pytest.raises(InputError, match="is not text, Parquet or NPY"):
        run_command("table", shared_data / name, CLASSIFIER)
