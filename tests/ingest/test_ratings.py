import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from sparsedist.errors import InputError
from sparsedist.ingest.entries import EntrySorter, pack
from sparsedist.ingest.ids import IdMap, keys_of
from sparsedist.ingest.ratings import PairOptions, read_ids, read_pairs
from sparsedist.storage import places
from sparsedist.storage.files import find_files

CLEAN = "user,item,rating\n007,é,4.5\n7,b,0\nNA,b,3.25\n7,é,2\n"
RATINGS = {("007", "é"): 4.5, ("7", "b"): 0, ("NA", "b"): 3.25, ("7", "é"): 2}
FORMS = {
    "clean": CLEAN,
    **{repr(each): CLEAN.replace(",", each) for each in (";", "\t", "|", "::", "  ", ", ")},
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "header case": CLEAN.replace("user,item", "User ,ITEM"),
    "no header": CLEAN.partition("\n")[2].rstrip(),
    "empty rows": CLEAN.replace("0\n", "0\n\n  \n,,\n") + ",,\n",
    "title": "Ratings, May,\n,,\n# exported\n" + CLEAN,
    "Excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


def ratings(data):
    assert data.X.has_canonical_format
    X = data.X.tocoo()
    pairs = zip(data.row_ids[X.row], data.column_ids[X.col], strict=True)
    return dict(zip(pairs, X.data, strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(ingest, save, form):
    assert ratings(ingest("ratings", save(FORMS[form]))) == RATINGS


@pytest.mark.parametrize("time", [None, "time"])
def test_daily_files_match_pandas(ingest, anywhere, small_blocks, time):
    random = np.random.default_rng(0)
    users = [f"{'a long name ' * (number % 2)}{number}" for number in range(1500)]
    days = [
        pd.DataFrame(
            {"user": random.choice(users[:count], 900), "item": random.integers(9, size=900)}
            | {"rating": random.integers(5, size=900), "time": random.integers(4, size=900)}
        )
        for count in (40, 1500, 1500)
    ]
    places.write_bytes(f"{anywhere}/in/1.csv.gz", gzip.compress(days[0].to_csv().encode(), mtime=0))
    job = "ratings", f"{anywhere}/in/*", f"{anywhere}/store"
    first = ingest(*job, columns={"time": time})
    places.write_bytes(f"{anywhere}/in/2.parquet", days[1].to_parquet())
    places.write_bytes(f"{anywhere}/in/3.tsv", days[2].to_csv(sep="\t").encode())
    data, rows = ingest(*job, columns={"time": time}), pd.concat(days)
    assert data.row_ids.tolist() == rows.user.unique().tolist()
    rows = rows.sort_values("time", kind="stable") if time else rows
    expected = {(row.user, str(row.item)): row.rating for row in rows.itertuples()}
    assert ratings(data) == expected
    assert data.summary["repeated_pairs"] == 2700 - len(expected)
    assert (data.summary["files_parsed"], first.summary["files_parsed"]) == (2, 1)


def test_ids_are_only_appended_to(ingest, save, tmp_path):
    ingest("ratings", save(CLEAN), tmp_path / "store")
    data = ingest("ratings", save("user,item,rating\nnew,b,4\nnew,b,5\n"), tmp_path / "store")
    assert data.row_ids.tolist() == ["007", "7", "NA", "new"]
    assert ratings(data) == {("new", "b"): 5}


@pytest.mark.parametrize("row", ["a,b,x", "a,b,", "a,b,inf", ",b,1", "a,b", "a,b,1,2", '"a,b,1'])
def test_a_bad_row_is_named_or_counted(ingest, save, small_blocks, row):
    filler = '"two\nlines",b,1\n\n' * 100
    path = save(f"{CLEAN}{filler}{row}\n{filler}")
    with pytest.raises(InputError, match=r"data\.csv, line 306:"):
        ingest("ratings", path)
    data = ingest("ratings", path, on_bad_rows="skip")
    assert ratings(data) == RATINGS | {("two\nlines", "b"): 1}
    assert (data.summary["skipped_rows"], data.summary["repeated_pairs"]) == (1, 199)


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("1000", "999"),
        ("2024-01-01T10:00:00Z", "2024-01-01T11:00:00+02:00"),
        ("2024-02-01", "2024-01-31 23:59:59.5"),
        ("01.02.2024", "31.01.2024"),
        ("2024-01-01 10:00:00 UTC", "2024-01-01 09:59:59.5 UTC"),
        ("2024-01-01 10:00", "2024-01-01T11:00:00+02:00"),
        ('"February 1, 2024 1:00 PM"', '"Thu, 01 Feb 2024 12:00:00 GMT"'),
        ("1 Feb 2024", "2024/01/31 10:00"),
    ],
)
def test_the_latest_time_wins(ingest, save, later, earlier):
    path = save(f"user,item,rating,t\na,b,5,{later}\na,b,4,{earlier}\n")
    assert ratings(ingest("ratings", path, columns={"time": "t"})) == {("a", "b"): 5}


@pytest.mark.parametrize(
    ("content", "advice", "option"),
    [
        ("user,item,rating,t\na,b,1234,01/02/2024\n", "time_format", "%d/%m/%Y"),
        ("user;item;rating;t\na;b;1,234;1\n", "thousands", ","),
        ("user,item,rating,t\né,b,1234,1\n".encode("cp1252"), "encoding", "cp1252"),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(ingest, save, content, advice, option):
    with pytest.raises(InputError, match=f"line 2.*`{advice}`"):
        ingest("ratings", save(content), columns={"time": "t"})
    data = ingest("ratings", save(content), columns={"time": "t"}, **{advice: option})
    assert data.X.data.tolist() == [1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("user,item,rating\n", "no rows"),
        ("userId,movieId,rating\n1,2,3\n", "no column 'user'.*'userId'"),
        (FORMS["gzip"][:-12], r"data\.csv is damaged"),
    ],
)
def test_unusable_files_are_named(ingest, save, content, message):
    with pytest.raises(InputError, match=message):
        ingest("ratings", save(content))


def test_pairs_and_users_keep_their_order(save):
    (pairs,) = read_pairs(find_files(str(save(CLEAN))), PairOptions())
    assert pairs.to_pydict() == {"row": ["007", "7", "NA", "7"], "column": list("ébbé")}
    for text in ("User\n007\nNA\n", "007\nNA\n"):
        (users,) = read_ids(find_files(str(save(text))), PairOptions())
        assert users.to_pydict() == {"row": ["007", "NA"]}


def test_the_tenth_day_is_later_than_the_ninth_and_a_backup_is_no_day(ingest, save):
    for name, rating in {"day9.csv": 4, "day10.csv": 5, "day10.csv~": 1}.items():
        folder = save(f"a,b,{rating}\n", name).parent
    assert ratings(ingest("ratings", folder)) == {("a", "b"): 5}


def test_integer_ids_that_a_gap_made_floats_keep_their_names(ingest, tmp_path):
    table = pa.table({"user": [12345678901.0, np.nan, 0.5], "item": [7.0] * 3, "rating": [1, 2, 3]})
    pq.write_table(table, path := tmp_path / "ratings.parquet")
    data = ingest("ratings", path, on_bad_rows="skip")
    assert ratings(data) == {("12345678901", "7"): 1, ("0.5", "7"): 3}


@given(
    st.lists(
        st.lists(st.text("0179:/ -", min_size=1, max_size=9), min_size=1, max_size=4)
        | st.lists(st.sampled_from([-1, 0, 1, 7, 17, 2**25 - 1, 2**25, 10**9]), min_size=1)
        | st.lists(st.sampled_from(["0", "7", "07", "17", str(2**25 - 1), str(2**25)]), min_size=1)
    )
)
def test_an_id_has_one_number_as_text_or_as_an_integer(pages):
    known, expected = IdMap(), {}
    for page in pages:
        numbers = known.number(ids := pa.array(page), keys_of(ids))
        assert numbers.tolist() == [expected.setdefault(str(each), len(expected)) for each in page]
    assert known.ids().to_pylist() == list(expected)


def test_rows_of_any_number_are_sorted(tmp_path, small_blocks):
    random, sorter = np.random.default_rng(0), EntrySorter(str(tmp_path))
    rows = (2 ** random.uniform(0, 21, 3000)).astype(np.int32) - 1
    columns, values = random.integers(3, size=3000) * (2**29 - 1), np.arange(3000)
    sorter.add(iter(np.array_split(pack(rows, columns, values, None), 70)))
    X = scipy.sparse.vstack([band.to_scipy() for band, _ in sorter.bands(2**21, 2**30)]).tocoo()
    expected = dict(zip(zip(rows, columns, strict=True), values, strict=True))
    assert list(zip(zip(X.row, X.col, strict=True), X.data, strict=True)) == sorted(
        expected.items()
    )
