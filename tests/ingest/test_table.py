import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32

from sparsedist.errors import InputError
from sparsedist.ingest.features import read_features
from sparsedist.ingest.murmur import hash_strings
from sparsedist.storage.files import find_files

CLICKS = 'y,age,site,ad,note\nyes,30,a,x,"Free, FREE café!"\nno,0,b,,\n'
ROLES = {"label": "y", "numeric": "age", "categorical": ["site", "ad"], "text": "note"}
ROLES |= {"crosses": [["site", "ad"]]}


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def test_every_format_gives_the_same_matrix(ingest, save, small_blocks):
    X = np.random.default_rng(0).normal(size=(200, 3)) + 1e6
    frame = pd.DataFrame(X, columns=list("abc"))
    for content in (
        frame.to_csv(),
        "Report;;\n" + frame.to_csv(index=False, sep=";", decimal=","),
        frame.to_csv(index=False, header=False, sep=" "),
        frame.set_index(frame.index[::-1].to_numpy()).to_parquet(),
        pd.DataFrame({"vector": list(X)}).to_parquet(),
        npy(X),
        npy(np.asfortranarray(X.astype(">f8"))),
    ):
        np.testing.assert_array_equal(ingest("table", save(content)).X, X)
    assert ingest("table", save(npy(X.astype("f4")))).X.dtype == np.float32


def test_roles_stay_aligned_when_rows_are_skipped(ingest, save):
    path = save("id,x,w,y\n007,1,2,0\nb,oops,1,1\nc,3,-1,1\nd,,0.5,1\ne,5,1,\n")
    columns = {"id": "id", "label": "y", "weight": "w"}
    with pytest.raises(InputError, match="line 3: 'oops' in column 'x'"):
        ingest("table", path, columns=columns)
    data = ingest("table", path, columns=columns, on_bad_rows="skip")
    np.testing.assert_array_equal(data.X, [[1], [np.nan]])
    beside = data.row_ids.tolist(), data.y.tolist(), data.weight.tolist()
    assert beside == (["007", "d"], [0, 1], [2, 0.5])
    assert (data.summary["skipped_rows"], data.summary["missing_values"]) == (3, 1)


def test_a_later_version_keeps_the_column_order(ingest, save, tmp_path):
    ingest("table", save("a,b\n1,2\n"), tmp_path / "store")
    data = ingest("table", save("B,A\n4,3\n"), tmp_path / "store")
    assert (data.X.tolist(), data.column_ids.tolist()) == ([[3, 4]], ["a", "b"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1\n0.5,1.5\n2.5,3.5\n", "header or a row"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 1: expected 3 fields and found 2"),
        (npy(np.array([{}])), "holds object"),
        (npy(np.ones((9, 2)))[:-1], "cut short"),
        (pd.DataFrame({"v": [[1, 2], [3, 4], [5]]}).to_parquet(), "row 3: .* vector of 2"),
    ],
    ids=range(6),
)
def test_what_could_be_misread_is_refused(ingest, save, content, message):
    with pytest.raises(InputError, match=message):
        ingest("table", save(content))


@given(st.lists(st.text()), st.integers(0, 2**32 - 1))
def test_the_hash_is_murmur3(texts, seed):
    expected = [murmurhash3_32(text, seed, positive=True) for text in texts]
    assert hash_strings(pa.array(texts, pa.string()), seed).tolist() == expected


def test_hashed_columns_have_fixed_places_and_names(ingest, save, tmp_path):
    def place(*parts):
        seed = 0
        for part in parts:
            seed = murmurhash3_32(part, seed, positive=True)
        return 1 + seed % 2**20

    folder = save(CLICKS, "1.csv").parent
    ingest("table", folder, tmp_path / "store", columns=ROLES)
    new = save("Note;AD;site;age\nfree;x;c;\n", "../new.csv")
    save("y,age,site,ad,note\nno,,c,x,free\n", "2.csv")
    data = ingest("table", folder, tmp_path / "store", columns=ROLES)
    names = dict(zip(data.feature_index, data.feature_names, strict=True))
    rows = [{names[at]: row[at] for at in np.flatnonzero(row)} for row in data.X.toarray()]
    assert rows == [
        {"age": 30, "site=a": 1, "ad=x": 1, "site=a & ad=x": 1, "note:free": 1, "note:café": 1},
        {"site=b": 1},
        {"site=c": 1, "ad=x": 1, "site=c & ad=x": 1, "note:free": 1},
    ]
    assert names[place("site*ad", "a", "x")] == "site=a & ad=x"
    assert names[place("note:", "café")] == "note:café"
    assert (data.y.tolist(), data.summary["files_parsed"]) == (["yes", "no", "no"], 1)
    (batch,) = read_features(data.recipe, find_files(str(new)))
    assert ((data.X[2:] != batch.X).nnz, batch.y) == (0, None)


def test_a_totals_row_is_bad_and_a_firm_of_that_name_is_not(ingest, save):
    text, columns = "firm,x\nShell,1\nEni,2\nTotal,", {"id": "firm"}
    assert ingest("table", save(text + "7\n"), columns=columns).X.tolist() == [[1], [2], [7]]
    with pytest.raises(InputError, match=r"line 4.*row of sums"):
        ingest("table", save(text + "3\n"), columns=columns)


@pytest.mark.parametrize("n_rows", [10, 45, 300])
@pytest.mark.parametrize(
    ("title", "lowest", "columns", "save_as"),
    [
        ("Total", -5, {"id": "firm"}, lambda frame: frame.to_csv(index=False).rstrip()),
        ("Total", -5, {"id": "firm"}, lambda frame: frame.to_parquet()),
        ("Total (EUR)", -5, {"numeric": "x"}, lambda frame: frame.to_csv(index=False) + ",,\n"),
        ("Summe", 0, {"categorical": "firm", "label": "y"}, lambda frame: frame.to_csv()),
        ("", 0, {}, lambda frame: frame[["x", "y"]].to_csv(index=False)),
    ],
)
def test_a_totals_row_is_found_in_any_table(
    ingest, save, small_blocks, n_rows, title, lowest, columns, save_as
):
    values = np.random.default_rng(0).integers(lowest, 99, (n_rows, 2))
    frame = pd.DataFrame(values, columns=["x", "y"]).assign(firm="Total")
    assert ingest("table", save(save_as(frame)), columns=columns).X.shape[0] == n_rows
    frame.loc[n_rows] = [*values.sum(axis=0), title]
    path = save(save_as(frame))
    with pytest.raises(InputError, match=rf"(line {n_rows + 2}|row {n_rows + 1}):.*row of sums"):
        ingest("table", path, columns=columns)
    assert ingest("table", path, columns=columns, on_bad_rows="skip").X.shape[0] == n_rows


def test_one_count_that_happens_to_be_a_sum_is_no_totals_row(ingest, save):
    assert len(ingest("table", save("a,b,c\n" + "1,2,3\n" * 9 + "9,2,3\n")).X) == 10


def test_booleans_are_the_same_whichever_program_saved_them(ingest, save):
    frame = pd.DataFrame({"id": ["True", "TRUE"], "y": [True, False], "new": [False, True]})
    frame["film"] = "True Grit"
    save(frame.to_parquet(), "1.parquet")
    save(frame.to_csv(index=False), "2.csv")
    path = save("id,y,new,film\nTrue,TRUE,FALSE,True Grit\nTRUE,FALSE,TRUE,True Grit\n", "3.csv")
    roles = {"id": "id", "label": "y", "categorical": ["new", "film"]}
    data = ingest("table", path.parent, columns=roles)
    assert (data.y.tolist(), data.row_ids.tolist()) == (["true", "false"] * 3, ["True", "TRUE"] * 3)
    assert sorted(data.feature_names) == ["film=True Grit", "new=false", "new=true"]
    assert (data.X[:4] != data.X[2:]).nnz == 0


@pytest.mark.parametrize("save_as", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv])
def test_a_narrow_first_file_does_not_round_the_others(ingest, save, tmp_path, save_as):
    narrow, store = pd.DataFrame({"x": np.float32([0.5])}).to_parquet(), tmp_path / "store"
    folder = save(narrow, "1").parent
    ingest("table", folder, store)
    save(narrow, "2")
    data = ingest("table", folder, store)
    assert (data.X.dtype, data.summary["files_parsed"]) == (np.float32, 1)
    save(save_as(pd.DataFrame({"x": [2.0**24 + 1]})), "3")
    for output in (store, None):
        assert ingest("table", folder, output).X.tolist() == [[0.5], [0.5], [2**24 + 1]]
    assert ingest("table", folder, dtype="float32").X.dtype == np.float32


@pytest.mark.parametrize("numeric", [[], ["x"]])
@pytest.mark.parametrize("header", ["y,site,x", '\ufeff"y","site","x"', "y, site, x"])
def test_a_repeated_header_is_a_bad_row(ingest, save, small_blocks, header, numeric):
    part = f"{header}\n" + "no,a,1\n" * 99 + "y,site,2\n"
    path, roles = save(part * 3), {"label": "y", "categorical": "site", "numeric": numeric}
    with pytest.raises(InputError, match="line 102: the header comes again"):
        ingest("table", path, columns=roles)
    data = ingest("table", path, columns=roles, on_bad_rows="skip")
    assert (data.y.tolist(), data.summary["skipped_rows"]) == ((["no"] * 99 + ["y"]) * 3, 2)
    with pytest.raises(InputError, match=r"line 102 .* another order"):
        ingest("table", save(part + "site,y,x\na,no,1\n"), columns=roles, on_bad_rows="skip")


@pytest.mark.parametrize("part", ["site\na\nb\n", ",site\n0,a\n1,b\n"])
def test_a_repeated_header_is_found_beside_blank_blocks(ingest, save, small_blocks, part):
    path = save(part + "\n" * 2000 + part)
    data = ingest("table", path, columns={"categorical": "site"}, on_bad_rows="skip")
    assert (data.X.shape[0], data.summary["skipped_rows"]) == (4, 1)
