import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from sparsedist.errors import InputError
from sparsedist.ingest.features import read_features, same_features
from sparsedist.storage.files import find_files

CLEAN = "1 1:0.5 3:2\n-1 2:1\n1\n"
ROWS = [[0.5, 0, 2], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("zero_based", [False, True])
def test_matches_scikit_learn(ingest, save, small_blocks, zero_based):
    random, path = np.random.default_rng(0), save("")
    X = scipy.sparse.random_array((300, 40), density=0.2, rng=random).toarray()
    X *= random.choice([-1, 1], X.shape) * 10.0 ** random.integers(-20, 20, X.shape)
    X[:-1, 0], X[-1, 0] = 0, 1  # so that the base shows only in the last block
    dump_svmlight_file(X, random.normal(size=300), str(path), zero_based=zero_based)
    data, (X, y) = ingest("libsvm", path), load_svmlight_file(path, dtype=np.float32)
    np.testing.assert_array_equal(data.X.toarray(), X.toarray())
    np.testing.assert_allclose(data.y, y, rtol=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", " \r\n").rstrip(),
        "# made today\n+1 qid:7 1:.5 3:2e0 # a: b\n\n-1.0\t2:1#c\n1\n",
        "1 3:2 1:0.5\n-1 2:1\n1\n",
        "1 0:0.5 2:2\n-1 1:1\n1\n",
    ],
)
def test_other_spellings_change_nothing(ingest, save, text):
    data = ingest("libsvm", save(text))
    assert (data.X.toarray().tolist(), data.y.tolist(), data.y.dtype) == (ROWS, [1, -1, 1], int)


@pytest.mark.parametrize(
    "line",
    ["a 1:1", "1,2 1:1", "1:1", "1 2", "1 2:", "1 2:x", "1 2:0,5", "1 2:1e", "1 2:1e99", "1 -2:1",
     "1 2:nan", "1 2:1 2:1", "1 99999999999999999999999:1"],
)  # fmt: skip
def test_a_bad_row_is_named_or_counted(ingest, save, line):
    path = save(f"{CLEAN}\n{line}\n")
    with pytest.raises(InputError, match=r"data\.csv, line 5"):
        ingest("libsvm", path)
    data = ingest("libsvm", path, on_bad_rows="skip")
    assert (data.X.toarray().tolist(), data.summary["skipped_rows"]) == (ROWS, 1)


def test_a_later_day_keeps_the_base_and_may_widen(ingest, save, tmp_path):
    folder, store = save(CLEAN, "2.svm").parent, tmp_path / "store"
    first = ingest("libsvm", folder, store)
    late = save("-1 5:7\n", "1.svm")
    second = ingest("libsvm", folder, store)
    assert second.X.toarray().tolist() == [[0, 0, 0, 0, 7], *([*row, 0, 0] for row in ROWS)]
    assert [(each["start"], each["stop"]) for each in second.files] == [(0, 1), (1, 4)]
    assert second.files[1]["digest"] == first.files[0]["digest"] != second.files[0]["digest"]
    assert second.summary["files_parsed"] == 1
    assert same_features(first.recipe, second.recipe)
    late.write_text("1:3 5:7\n")
    (batch,) = read_features(first.recipe, find_files(str(late)))
    assert (batch.X.toarray().tolist(), batch.y) == ([[3, 0, 0]], None)
    late.write_text("1 0:1\n")
    with pytest.raises(InputError, match=r"line 1 has index 0.*index_base"):
        ingest("libsvm", folder, store)
