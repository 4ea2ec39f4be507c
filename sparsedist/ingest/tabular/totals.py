"""Catch the row of sums that a spreadsheet has at its foot, which would pass for a huge sample."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import Column
from sparsedist.ingest.tabular.page import FOOTER_ROWS, Page

Load = Callable[[], Page]

_TITLE = re.compile(r"(?i)\W*(grand )?(totals?|sum)\b")
# Sums are often shown rounded.
_TOLERANCE = 1e-3
# 1, 2, 3 is a sum by chance. A row without a title needs this much `_evidence`.
_ENOUGH = 4
_TAIL_ROWS = 1000


def refusing_totals(
    pages: Iterable[Load], again: Callable[[], Iterable[Load]], numbers: Sequence[Column]
) -> Iterator[Load]:
    """A file's `pages`, with a last row that adds up the columns of `numbers` marked bad.

    With a title it may have a few rows below it, which are bad too. A long file is read `again`
    for its sums, but only if its end has a title or stands out.
    """
    last, n_before = None, 0
    for load in pages:
        if last is not None:
            yield last
            n_before += 1
        last = load
    if last is not None:
        yield partial(_checked, last, again, n_before, numbers)


def _checked(
    load: Load, again: Callable[[], Iterable[Load]], n_before: int, numbers: Sequence[Column]
) -> Page:
    page = load()
    names = [name for name in numbers if name in page.columns and not page.is_vector(name)]
    if not (names and page.n_rows and page.options.check_totals):
        return page
    with suppress(InputError):  # whoever asks for such a column reports it
        is_titled = any(map(_TITLE.match, page.footer_cells()))
        if n_before and not is_titled:
            tail = np.abs(_values(page, names, max(0, page.n_rows - _TAIL_ROWS)))
            if not _mostly(tail[-1] > 1.5 * tail[:-1].max(axis=0, initial=0), tail[-1]):
                return page
        values = _values(page, names)
        earlier = sum(_tally(_values(each(), names)) for each in islice(again(), n_before))
        for row in range(max(0, page.n_rows - (FOOTER_ROWS if is_titled else 1)), page.n_rows):
            column = _summed_column(values[row], values[:row], earlier, is_titled)
            if column is not None:
                complaint = (
                    "is the sum of those above: a row of sums (if not, set `check_totals: false`)"
                )
                page.reject(np.arange(page.n_rows) >= row, names[column], complaint)
                break
    return page


def _summed_column(row: Array, above: Array, earlier: Any, is_titled: bool) -> int | None:
    """If `row` is a row of sums, a column that shows it. `earlier` tallies the pages before."""
    sums, n_terms = earlier + _tally(above)
    equal = np.isclose(sums, row, rtol=_TOLERANCE, atol=0) & (row != 0) & (n_terms >= 2)
    evidence = (_evidence(row[at], above[:, at], n_terms[at]) for at in np.flatnonzero(equal))
    if equal.any() and (is_titled or (_mostly(equal, row) and sum(evidence) >= _ENOUGH)):
        return int(equal.argmax())
    return None


def _evidence(total: float, above: Array, n_terms: float) -> float:
    """How unlikely a match is: the total's digits, and its terms if it outweighs each of them."""
    if total in above:  # as when labels of 1 and −1 nearly cancel
        return 0
    n_digits = len(f"{abs(total):g}".replace(".", "").lstrip("0"))
    return n_digits + (n_terms - 1 if abs(total) > np.abs(above).max(initial=0) else 1)


def _values(page: Page, names: list[Column], start: int = 0) -> Array:
    """The columns from row `start` on, with zeros for gaps, leaving no mark on the page."""
    columns = page.columns.from_row(start)
    values = Page(columns, page.options, page.place).matrix(names, float, [1] * len(names))
    return np.where(np.isfinite(values), values, 0)


def _mostly(holds: Array, row: Array) -> bool:
    """Whether something holds for at least half of a row's non-zeros."""
    return bool(row.any() and holds[row != 0].mean() >= 0.5)


def _tally(values: Array) -> Array:
    """(2, d): each column's sum, and its count of non-zeros."""
    return np.array([values.sum(axis=0), np.count_nonzero(values, axis=0)])
