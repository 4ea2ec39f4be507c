import io
import re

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
from sparsedist.ingest.words import split_words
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
        ("0,1,2,3\n9,0,255,7\n4,4,0,1\n", "header or a row"),
        ("2023,2024\n15,17\n4,9\n", "header or a row"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 1: expected 3 fields and found 2"),
        ("a;b\n980;1\n1.234;2\n", "1.234 may mark decimals or thousands"),
        (npy(np.array([{}])), "holds object"),
        (npy(np.ones((9, 2)))[:-1], "cut short"),
        (pd.DataFrame({"v": [[1, 2], [3, 4], [5]]}).to_parquet(), "row 3: .* vector of 2"),
    ],
    ids=range(9),
)
def test_what_could_be_misread_is_refused(ingest, save, content, message):
    with pytest.raises(InputError, match=message):
        ingest("table", save(content))


@given(st.lists(st.text()), st.integers(0, 2**32 - 1))
def test_the_hash_is_murmur3(texts, seed):
    expected = [murmurhash3_32(text, seed, positive=True) for text in texts]
    assert hash_strings(pa.array(texts, pa.string()), seed).tolist() == expected


@given(st.lists(st.text("aZ09é _-,\n")))
def test_words_are_runs_of_letters_and_digits(texts):
    words, rows = split_words(pa.array(["cut off", *texts], pa.string())[1:])
    expected = [
        (row, word)
        for row, text in enumerate(texts)
        for word in re.findall(r"[^\W_]+", text.lower())
    ]
    assert list(zip(rows, words.to_pylist(), strict=True)) == expected


@pytest.mark.parametrize("with_words", [False, True])
def test_categories_land_alike_from_text_integers_and_dictionaries(ingest, save, with_words):
    random, n_rows = np.random.default_rng(0), 300
    frame = pd.DataFrame({f"c{at}": random.integers(-3, 9**at, n_rows) for at in range(9)})
    frame = frame.astype("Int64").mask(random.random(frame.shape) < 0.2)
    frame["c1"] = pd.Categorical(frame.c1.astype("string"), ["unused", *map(str, range(-3, 9))])
    frame["c2"] = " " + frame.c2.astype("string")
    expected = np.zeros((n_rows, 64))
    for name in frame:
        seed = murmurhash3_32(name, positive=True)
        for row, value in frame[name].dropna().items():
            expected[row, murmurhash3_32(str(value).strip(), seed, positive=True) % 64] = 1
    roles = {"categorical": list(frame), "text": ["note"] * with_words}
    for content in (frame.assign(note="!").to_csv(), frame.assign(note="!").to_parquet()):
        data = ingest("table", save(content), columns=roles, hash_bits=6)
        assert data.X.has_canonical_format
        np.testing.assert_array_equal(data.X.toarray(), expected)
    few = ingest("table", save(frame.to_parquet()), columns={"categorical": ["c0", "c1"]})
    seen = {f"{name}={value}" for name in ("c0", "c1") for value in frame[name].dropna()}
    assert set(few.feature_names) == seen


@pytest.mark.parametrize("width", [2, 8, 21])
def test_columns_become_rows(ingest, save, width):
    X = np.random.default_rng(0).normal(size=(700, width))
    frame = pd.DataFrame(X).add_prefix("x")
    np.testing.assert_array_equal(ingest("table", save(frame.to_parquet())).X, X)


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
        ("", -99, {}, lambda frame: (frame[["x", "y"]] / 8).to_csv(index=False)),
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


@pytest.mark.parametrize("text", ["a,b\n1.5,20\n2,31\n3.5,51\n", "a\n-4.25\n9.5\n1\n6.25\n"])
def test_a_totals_row_under_few_numbers_is_bad_unless_the_job_says_no(ingest, save, text):
    with pytest.raises(InputError, match=r"row of sums.*check_totals"):
        ingest("table", save(text))
    assert len(ingest("table", save(text), check_totals=False).X) == text.count("\n") - 1


@pytest.mark.parametrize("text", ["1,2,3\n" * 9 + "9,2,3\n", "1\n2\n3\n", "1\n-1\n" * 9 + "1\n1\n"])
def test_a_sum_by_chance_is_no_totals_row(ingest, save, text):
    assert len(ingest("table", save(text)).X) == text.count("\n")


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


def test_a_repeated_header_is_found_in_another_spelling(ingest, save):
    part, roles = "a,b\n", {"label": "has clicked", "categorical": "site"}
    path = save(f"has clicked,site\n{part}Has_Clicked, SITE\n{part}")
    with pytest.raises(InputError, match="line 3: the header comes again"):
        ingest("table", path, columns=roles)
    path = save(f"has clicked,site\n{part}Site,HasClicked\n{part}")
    with pytest.raises(InputError, match=r"line 3 .* another order"):
        ingest("table", path, columns=roles, on_bad_rows="skip")


@pytest.mark.parametrize(
    ("part", "options"),
    [
        ("0,1\n0.5,1.5\n7,1\n", {"header": True}),
        (",0,1\n0,0.5,1.5\n1,7,1\n", {"header": True}),
        (
            "land,2023,2024\nPeru,0.5,1.5\nChad,7,1\n",
            {"header": True, "columns": {"ignore": "land"}},
        ),
    ],
)
def test_a_repeated_header_of_numbers_is_a_bad_row(ingest, save, part, options):
    with pytest.raises(InputError, match="line 4: the header comes again"):
        ingest("table", save(part * 2), **options)
    data = ingest("table", save(part * 2), on_bad_rows="skip", **options)
    assert data.X.tolist() == [[0.5, 1.5], [7, 1]] * 2


def test_a_usual_row_that_equals_a_header_of_numbers_is_a_row(ingest, save):
    data = ingest("table", save("0,1\n0,0\n0,1\n1,1\n"), header=True)
    assert data.X.tolist() == [[0, 0], [0, 1], [1, 1]]


def test_too_wide_a_table_is_refused(ingest, save):
    for content in ("1," * 2**20 + "1\n", npy(np.ones((1, 2**20 + 1), np.uint8))):
        with pytest.raises(InputError, match=r"1,048,577 \w+, and the limit is 1,048,576"):
            ingest("table", save(content))


def test_a_single_column_of_text_may_hold_commas(ingest, save):
    data = ingest("table", save("note\nwell, well\nyes, no\n"), columns={"text": "note"})
    assert sorted(data.feature_names) == ["note:no", "note:well", "note:yes"]
