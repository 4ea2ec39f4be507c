"""Public data sets in the form that they come in, against other libraries' readers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

from sparsedist.errors import InputError


def test_filmtrust_needs_no_options(ingest, shared_data):
    path = shared_data / "filmtrust" / "ratings.txt"
    data = ingest("ratings", path)
    expected = {(user, item): float(value) for user, item, value in map(str.split, path.open())}
    X = data.X.tocoo()
    pairs = zip(data.row_ids[X.row], data.column_ids[X.col], strict=True)
    assert dict(zip(pairs, X.data, strict=True)) == expected
    assert (data.summary["ratings"], data.summary["repeated_pairs"]) == (35_494, 3)


def test_jester_from_its_zip(ingest, shared_data):
    path = shared_data / "jester" / "jester-data-1.zip"
    data = ingest("table", path, columns={"ignore": [0]}, missing=[99])
    expected = pd.read_csv(path, header=None, na_values=[99]).to_numpy()
    np.testing.assert_array_equal(data.X, expected[:, 1:])
    assert data.summary["missing_values"] == np.isnan(expected[:, 1:]).sum()


def test_adult(ingest, shared_data):
    data = ingest("libsvm", shared_data / "adult" / "a8a")
    X, y = load_svmlight_file(shared_data / "adult" / "a8a")
    assert data.X.shape == X.shape
    assert (data.X != X).nnz == 0
    np.testing.assert_array_equal(data.y, y)


def test_sms_spam_loses_no_row_to_its_stray_quotes(ingest, shared_data):
    path, columns = shared_data / "sms_spam" / "SMSSpamCollection", {"label": 0, "text": [1]}
    with pytest.raises(InputError, match="line 1: expected 2 fields and found 1"):
        ingest("table", path, columns=columns)
    data = ingest("table", path, columns=columns, on_bad_rows="skip")
    lines = path.read_text(encoding="utf-8").splitlines()
    assert data.y.tolist() == [line.split("\t")[0] for line in lines[1:]]
    assert data.summary["skipped_rows"] == 1


def test_old_faithful(ingest, shared_data):
    path = shared_data / "faithful" / "faithful.csv"
    data = ingest("table", path)
    np.testing.assert_array_equal(data.X, pd.read_csv(path).to_numpy())
    assert data.column_ids.tolist() == ["eruptions", "waiting"]


def test_orl_faces_and_the_ecg_from_npz(ingest, shared_data):
    path = shared_data / "orl" / "orl_32x32.npz"
    faces = ingest("table", path, columns={"label": "y"})
    np.testing.assert_array_equal(faces.X, np.load(path)["X"])
    np.testing.assert_array_equal(faces.y, np.load(path)["y"])
    path = shared_data / "ecg" / "mitdb100.npz"
    np.testing.assert_array_equal(ingest("signal", path, channel=1).X, np.load(path)["adc"][:, 1])


def test_the_photographs(ingest, shared_data):
    data = ingest("images", shared_data / "images", n_patches=5000)
    assert (data.X.shape, data.channels, data.summary["files"]) == ((5000, 64), 1, 11)
