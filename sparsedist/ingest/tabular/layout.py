"""How a delimited file is laid out, judged from its first lines and the columns that are wanted.

Lines are passed over only if they are comments or stand above a header. Where there is no header,
an odd first line is a bad row like any other, so nothing is dropped unseen.

No library serves here. `csv.Sniffer` and DuckDB's `sniff_csv` both lose the separator to one short
or empty row, and split `1,5;2,5` at its commas; DuckDB also drops an odd first row in silence.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from sparsedist.errors import InputError
from sparsedist.ingest.options import Column, TableOptions
from sparsedist.ingest.tabular import decimals
from sparsedist.ingest.tabular.cells import GAPS, is_number
from sparsedist.ingest.tabular.header import Header, Wanted, plain

MAX_COLUMNS = 2**20
# Commas come late, since they also stand inside numbers and sentences.
_SEPARATORS = ("\t", ";", "|", "::", ",", " ")
_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 2000
_SAMPLE_BYTES = 2**20
# A slip of the finger, or a spreadsheet's error.
_SPOILT_NUMBER = re.compile(r"[-+]?\d*[.,]\d+\S|#[A-Z/0]+[!?]")
_DIGIT = re.compile(r"\d")


class Layout(NamedTuple):
    separator: str
    header: Header
    width: int  # the fields of a row, with any empty ones at its end
    n_lines: int  # above the first row
    decimal: str
    padded: bool  # whether a space follows each separator
    doubts_points: bool  # whether nothing so far shows that points mark decimals


class _Record(NamedTuple):
    cells: list[str]
    end: int  # the lines up to and including its own


def find_layout(top: bytes, options: TableOptions, wanted: Wanted, place: str) -> Layout | None:
    """The layout of a file that begins with `top`, or None if that is blank."""
    sample = top[: top.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode(errors="replace")
    lines = sample.split("\n", 10 * _SAMPLE_ROWS)[:-1]
    may_be_named = options.header is None or options.header is True
    names = {plain(name) for name in wanted.required_names if may_be_named}
    # A file of one column has no separator, and is read as if it had tabs.
    present = [each for each in _SEPARATORS if each[0] in sample or (each, len(names)) == ("\t", 1)]
    if "," in (options.decimal, options.thousands) and decimals.commas_are_inside_numbers(lines):
        present = [each for each in present if each != ","]
    separators = [options.separator] if options.separator else present
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\r?', lines[0])):
        separators, lines[0] = [options.separator or hint[1]], ""
    separator, records, at = _split(lines, separators, names, options.separator or "\t")
    if not records:
        return None
    if (width := _usual_width(records)) > MAX_COLUMNS:
        raise InputError(f"{place} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    if separator == " " and not options.separator and len(wanted.implied) == 1:
        _refuse_ids_with_spaces(records, at, place)
    if at is None:
        at = _header_by_content(records, options, place) if may_be_named else None
    rows = records[at + 1 :] if at is not None else _without_comments(records)
    if at is None and not rows:
        return None
    if at is not None:
        given, n_lines = _names(records[at].cells), records[at].end
    else:
        given, n_lines = [], ([0] + [each.end for each in records])[len(records) - len(rows)]
    if isinstance(options.header, list):
        given = list(options.header)
        # Some of the files may have that very header.
        if [plain(cell) for cell in rows[0].cells] == [plain(name) for name in given]:
            n_lines = rows.pop(0).end
    width = _usual_width(rows) or len(given)
    used = max((_length(each.cells) for each in rows if len(each.cells) == width), default=0)
    if not given:
        given = list(range(used))
        if wanted.implied and (options.header is False or used == 1 or _numeric_columns(rows)):
            given[: len(wanted.implied)] = wanted.implied[:used]
            _refuse_doubtful_order(rows, wanted, options, place)
    elif used > len(given) or width < len(given):
        width = len(given)  # so the rows that differ from the header are the bad ones
    first_row = lines[rows[0].end - 1] if rows else ""
    padded = separator != " " and f"{separator} " in first_row
    stated = options.decimal or ("," if options.thousands == "." else None)
    decimal = stated or decimals.decimal_mark(cell for each in rows for cell in each.cells)
    header = Header(given, place)
    doubts = separator != "," and decimal == "." and not (options.decimal or options.thousands)
    doubts = doubts and _leaves_points_open(rows, header, wanted, separator, place)
    return Layout(separator, header, width, n_lines, decimal, padded, doubts)


def _leaves_points_open(
    rows: list[_Record], header: Header, wanted: Wanted, separator: str, place: str
) -> bool:
    """Whether the wanted numbers of the rows further down must show what their points mean."""
    if not (places := [at for at in map(header.find, wanted.numbers) if at is not None]):
        return False
    texts = [each.cells[at] if at < len(each.cells) else "" for at in places for each in rows]
    cells = pa.array(texts, pa.string())
    decimals.refuse_grouping_points(cells, len(places), separator, place)
    return not decimals.proves_decimal_points(cells)


def _split(
    lines: list[str], separators: list[str], names: set[Column], otherwise: str
) -> tuple[str, list[_Record], int | None]:
    """The separator, the records, and which of those holds all of `names`."""
    tried = []
    for separator in separators:
        records = _records(lines, separator)
        width = _usual_width(records)
        if (width > 1 or separator != " ") and (at := _header_by_names(records, names)) is not None:
            return separator, records, at
        share = sum(len(each.cells) == width for each in records) / max(1, len(records))
        tried.append((share if width > 1 else 0, separator, records))
    # Spaces are in any title or date, so they separate only where nothing else does.
    fitting = [each for each in tried if each[0] >= 0.5]
    if not fitting:  # a single column, or a separator that was given
        records = _records(lines, otherwise)
        return otherwise, records, _header_by_names(records, names)
    fitting = [each for each in fitting if each[1] != " "] or fitting
    best = max(share for share, _, _ in fitting)
    _, separator, records = next(each for each in fitting if each[0] >= 0.8 * best)
    return separator, records, None


def _records(lines: list[str], separator: str) -> list[_Record]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    texts = (line.replace(separator, separator[0]).replace("\r", "") for line in lines)
    reader = csv.reader(texts, delimiter=separator[0], skipinitialspace=True)
    records, n_cells = [], 0
    with suppress(csv.Error):  # a field too long for a sample, as a wrong separator gives
        for cells in islice(filter(lambda cells: "".join(cells).strip(), reader), _SAMPLE_ROWS):
            records.append(_Record(list(map(str.strip, cells)), reader.line_num))
            if (n_cells := n_cells + len(cells)) > _SAMPLE_CELLS and len(records) > 10:
                break
    return records


def _header_by_names(records: list[_Record], names: set[Column]) -> int | None:
    wide = ((at, each.cells) for at, each in enumerate(records) if len(each.cells) >= len(names))
    return next((at for at, cells in wide if names and names <= set(map(plain, cells))), None)


def _header_by_content(records: list[_Record], options: TableOptions, place: str) -> int | None:
    """The fullest record above the first one that has numbers where the others do."""
    numeric, width = _numeric_columns(records), _usual_width(records)
    gaps = {*GAPS, *options.missing}

    def measures(record: _Record) -> list[str]:
        return [record.cells[at] for at in numeric if at < len(record.cells)]

    above = []
    for at, record in enumerate(records if numeric else ()):
        cells = measures(record)
        words = sum(cell not in gaps and not is_number(cell) for cell in cells)
        if len(record.cells) == width and any(map(is_number, cells)) and 2 * words <= len(cells):
            break
        if words and len(cells) == len(numeric):
            above.append(at)
    if above:
        best = max(above, key=lambda at: _fullness(records[at], width))
        if not options.header and all(map(_SPOILT_NUMBER.fullmatch, measures(records[best]))):
            raise _header_or_row(records[best], place)
        return best
    if options.header:
        return records.index((_without_comments(records) or records)[0])
    if _counts_up([measures(each) for each in records]):
        raise _header_or_row(records[0], place)
    return None


def _header_or_row(record: _Record, place: str) -> InputError:
    return InputError(
        f"{place}, line {record.end} could be a header or a row: set `header` to true or false"
    )


def _refuse_ids_with_spaces(records: list[_Record], header_at: int | None, place: str) -> None:
    """For a file of which one column of ids is wanted, and which only spaces could separate."""
    if header_at is None or any(map(is_number, records[header_at].cells)):
        raise InputError(
            f"{place}, line {records[0].end} could be one id with spaces or several columns: set "
            "`separator` to tab for the first, or to space"
        )


def _refuse_doubtful_order(
    rows: list[_Record], wanted: Wanted, options: TableOptions, place: str
) -> None:
    """For a file without the wanted names, whose first columns are about to be taken for them."""
    if not set(wanted.implied) <= set(wanted.required_names):
        return
    first, *others = cells = [each.cells[0] for each in rows]
    has_more = _usual_width(rows) > len(wanted.implied)
    if has_more and len(cells) > 2 and cells == list(map(str, range(len(cells)))):
        raise InputError(
            f"{place} has no header, and its first column may be row numbers: give `columns` as "
            "positions from 0"
        )
    if options.header is None and len(wanted.implied) == 1 and not _DIGIT.search(first):
        is_like_a_name = str(plain(wanted.implied[0])) in str(plain(first)) or plain(first) == "id"
        if is_like_a_name or (others and all(map(_DIGIT.search, others))):
            raise InputError(
                f"{place}, line {rows[0].end} could be a header or an id: name {first!r} in "
                "`columns`, or set `header: false`"
            )


def _fullness(record: _Record, width: int) -> tuple[int, bool]:
    filled = sum(map(bool, record.cells[1:width]))  # an index column has no name
    return filled, not record.cells[0].startswith("#")


def _counts_up(rows: list[list[str]]) -> bool:
    """Whether the first row is 0, 1, 2... or a run of years, unlike those below it."""
    first = [int(cell) for cell in rows[0] if cell.isascii() and cell.isdigit()]
    if len(first) < max(2, len(rows[0])) or not (first[0] == 0 or 1900 <= first[0] <= 2100):
        return False
    below = [cell for row in rows[1:] for cell in row]
    # A short count from 0 is a likely row among whole numbers, and so is a year among years.
    is_odd = len(first) > 3 or any("." in cell for cell in below)
    is_odd |= first[0] > 0 and not any(re.fullmatch(r"(19|20)\d\d", cell) for cell in below)
    return is_odd and first == list(range(first[0], first[0] + len(first)))


def _numeric_columns(records: list[_Record]) -> list[int]:
    width = _usual_width(records)
    rows = [each.cells for each in records if len(each.cells) == width]
    return [
        at
        for at, column in enumerate(zip(*rows[len(rows) // 2 :][:10], strict=True))
        if 2 * sum(map(is_number, column)) >= max(1, sum(cell not in GAPS for cell in column))
    ]


def _without_comments(records: list[_Record]) -> list[_Record]:
    width = _usual_width(records)
    for at, (cells, _) in enumerate(records):
        # A row may begin with an id such as #12.
        if not re.match(r"#($|[\s#])" if len(cells) == width else "#", cells[0]):
            return records[at:]
    return []


def _usual_width(records: list[_Record]) -> int:
    widths = Counter(len(each.cells) for each in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _names(cells: list[str]) -> list[Column]:
    return [cell or at for at, cell in enumerate(cells[: _length(cells)])]


def _length(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return len(cells) if cells[-1] else max(at for at, cell in enumerate(cells, 1) if cell)
