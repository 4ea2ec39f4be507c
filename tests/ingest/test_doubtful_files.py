"""Files that could be read in two ways give the right values, or name the option that decides."""

import pytest

from sparsedist.errors import InputError
from sparsedist.ingest.ratings import PairOptions, read_ids, read_pairs
from sparsedist.storage.files import find_files

TIMED = {"columns": {"time": "time"}, "header": ["user", "item", "rating", "time"]}


@pytest.mark.parametrize(
    "content",
    [
        "day;n\n31.01.2024;1.234\n01.02.2024;980\n",
        "day;n\n1.2;1.234\n1.3;980\n",
        "day|n\nx|980\ny|1.234\n",
        "day;n\nx;2.500\ny;1.234\n",
        "day\tn\n" + "x\t980\n" * 150 + "y\t1.234\n",
    ],
    ids=range(5),
)
def test_a_point_that_may_mark_thousands_needs_an_option(ingest, save, content):
    options = {"columns": {"id": "day"}}
    with pytest.raises(InputError, match="may mark decimals or thousands"):
        ingest("table", save(content), **options)
    assert 1234 in ingest("table", save(content), thousands=".", **options).X
    assert 1.234 in ingest("table", save(content), decimal=".", **options).X


def test_a_round_thousand_far_down_a_file_needs_an_option_too(ingest, save):
    path = save("a\tn\n" + "7\t980\n" * 150 + "8\t2.000\n")
    with pytest.raises(InputError, match=r"2\.000 may mark decimals or thousands"):
        ingest("table", path)
    assert ingest("table", path, thousands=".").X[-1].tolist() == [8, 2000]


def test_points_are_not_doubted_in_ids_or_beside_a_plain_fraction(ingest, save):
    ratings = ingest("ratings", save("user\titem\trating\na\t1.234\t4\nb\t980\t5\n"))
    assert ratings.column_ids.tolist() == ["1.234", "980"]
    assert ingest("table", save("a;b\n1.234;0.5\n980;2\n")).X.tolist() == [[1.234, 0.5], [980, 2]]


@pytest.mark.parametrize("kind", ["table", "signal"])
@pytest.mark.parametrize("header", ["", "x\n"])
def test_one_column_of_decimal_commas(ingest, save, kind, header):
    data = ingest(kind, save(f"{header}1,5\n2,25\n-3,75\n"), decimal=",")
    assert data.X.ravel().tolist() == [1.5, 2.25, -3.75]


def test_a_misspelt_column_to_ignore_is_refused_unless_another_file_has_it(ingest, save):
    first = save("a,b,target\n1,2,0\n3,5,1\n")
    with pytest.raises(InputError, match=r"no column 'traget'.*'target'"):
        ingest("table", first, columns={"ignore": ["traget"]})
    second = save("a,b,target,note\n7,4,0,x\n", "more.csv")
    assert ingest("table", [first, second], columns={"ignore": ["note"]}).X.shape == (3, 3)


@pytest.mark.parametrize("footer", ["Source: me,,\n", "Average,21.25,2\n,,\nSource: me,,\n"])
@pytest.mark.parametrize("role", ["id", "ignore"])
def test_a_totals_row_is_found_above_a_footer(ingest, save, footer, role):
    path = save(f"name,a,b\nx,12.5,1\ny,20.25,4\nz,31,1\nTotal,63.75,6\n{footer}")
    with pytest.raises(InputError, match=r"line 5: .* a row of sums"):
        ingest("table", path, columns={role: "name"})
    data = ingest("table", path, columns={role: "name"}, on_bad_rows="skip")
    assert data.X.tolist() == [[12.5, 1], [20.25, 4], [31, 1]]


@pytest.mark.parametrize("first", ["12.5O", "#DIV/0!"])
def test_a_spoilt_first_value_is_not_dropped_as_a_header(ingest, save, first):
    with pytest.raises(InputError, match="line 1 could be a header or a row"):
        ingest("signal", save(f"{first}\n2.5\n3.5\n1\n"))


@pytest.mark.parametrize("number", ["20240131", "45631", "1706659200000"])
def test_dates_cannot_be_compared_with_other_numbers(ingest, save, tmp_path, number):
    dated, numbered = "a,x,2,2024-01-02\n", f"a,x,1,{number}\n"
    with pytest.raises(InputError, match="both dates and numbers"):
        ingest("ratings", save(dated + numbered), **TIMED)
    days = [save(dated, "1.csv"), save(numbered, "2.csv")]
    ingest("ratings", days[:1], tmp_path / "daily", **TIMED)
    with pytest.raises(InputError, match=r"2\.csv: .* both dates and numbers"):
        ingest("ratings", days, tmp_path / "daily", **TIMED)


def test_dates_can_be_compared_with_seconds(ingest, save):
    assert ingest("ratings", save("a,x,1,1706659200\na,x,2,2024-01-02\n"), **TIMED).X[0, 0] == 1


def test_a_time_format_needs_codes_and_whole_years(ingest, save):
    path = save("a,x,2,01/01/2024\na,x,1,31/01/24\n")
    with pytest.raises(InputError, match="line 2: '31/01/24'"):
        ingest("ratings", path, time_format="%d/%m/%Y", **TIMED)
    with pytest.raises(ValueError, match="such as %d/%m/%Y"):
        ingest("ratings", path, time_format="DD/MM/YYYY", **TIMED)


def ids_in(path, read=read_ids, **options):
    pages = read(find_files(str(path)), PairOptions(**options))
    return [each for page in pages for each in page["row"].to_pylist()]


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("Ann Lee\nBo Li\n", "id with spaces", {"separator": "tab"}, ["Ann Lee", "Bo Li"]),
        ("user 12\nuser 13\n", "id with spaces", {"separator": "tab"}, ["user 12", "user 13"]),
        ("user_id\nann\n", "header or an id", {"columns": {"row": "user_id"}}, ["ann"]),
        ("client\nu2\nu3\n", "header or an id", {"header": False}, ["client", "u2", "u3"]),
        ("0,a\n1,b\n2,c\n", "row numbers", {"columns": {"row": 1}}, ["a", "b", "c"]),
    ],
)
def test_a_doubtful_file_of_users(save, content, message, options, expected):
    with pytest.raises(InputError, match=message):
        ids_in(save(content))
    assert ids_in(save(content), **options) == expected


def test_row_numbers_are_not_taken_for_users(ingest, save):
    path = save("0,11,21,4.5\n1,11,22,3\n2,12,21,1\n")
    with pytest.raises(InputError, match="row numbers"):
        ingest("ratings", path)
    with pytest.raises(InputError, match="row numbers"):
        ids_in(path, read_pairs)
    data = ingest("ratings", path, columns={"row": 1, "column": 2, "value": 3})
    assert data.X.toarray().tolist() == [[4.5, 3], [1, 0]]
