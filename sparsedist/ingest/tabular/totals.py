"""Catch the row of sums that a spreadsheet has at its foot, which would pass for a huge sample."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.ingest.options import Column
from sparsedist.ingest.tabular.page import Page

Load = Callable[[], Page]

_TITLE = re.compile(r"(?i)\W*(grand )?(totals?|sum)\b")
# Sums are often shown rounded.
_TOLERANCE = 1e-3
# Among fewer numbers, one may be the sum of the others by chance.
_FEWEST_TERMS = 8
# A row without a title is suspect only if it outweighs so many rows above it together.
_TAIL_ROWS = 1000


def refusing_totals(
    pages: Iterable[Load], again: Callable[[], Iterable[Load]], numbers: Sequence[Column]
) -> Iterator[Load]:
    """A file's `pages`, with the last row marked bad if it adds up the columns of `numbers`.

    The file is read `again` for its sums, but only if the last page gives cause.
    """
    last, n_before = None, 0
    for load in pages:
        if last is not None:
            yield last
            n_before += 1
        last = load
    if last is not None:
        yield partial(_checked, last, lambda: islice(again(), n_before), numbers)


def _checked(load: Load, before: Callable[[], Iterable[Load]], numbers: Sequence[Column]) -> Page:
    page = load()
    names = [name for name in numbers if name in page.columns and not page.is_vector(name)]
    if not names or not page.n_rows:
        return page
    with suppress(InputError):  # whoever asks for such a column reports it
        tail = _values(page, names, max(0, page.n_rows - _TAIL_ROWS))
        last, is_titled = tail[-1], any(map(_TITLE.match, page.last_cells()))
        outweighs = np.abs(last) >= (1 - _TOLERANCE) * np.abs(tail[:-1]).sum(axis=0)
        if not (is_titled or _mostly(outweighs, last)):
            return page
        earlier = sum(_tally(_values(each(), names)) for each in before())
        sums, n_terms = earlier + _tally(_values(page, names)[:-1])
        equal = np.isclose(sums, last, rtol=_TOLERANCE, atol=0) & (last != 0)
        proof = equal & (n_terms >= (2 if is_titled else _FEWEST_TERMS))
        if proof.any() and (is_titled or _mostly(equal, last)):
            is_last = np.arange(page.n_rows) == page.n_rows - 1
            page.reject(is_last, names[proof.argmax()], "is the sum of those above: a row of sums")
    return page


def _values(page: Page, names: list[Column], start: int = 0) -> Array:
    """The columns from row `start` on, with zeros for gaps, leaving no mark on the page."""
    columns = page.columns.from_row(start)
    values = Page(columns, page.options, page.place).matrix(names, np.float64, [1] * len(names))
    return np.where(np.isfinite(values), values, 0)


def _mostly(holds: Array, row: Array) -> bool:
    """Whether something holds for at least half of a row's non-zeros."""
    return bool(row.any() and holds[row != 0].mean() >= 0.5)


def _tally(values: Array) -> Array:
    """(2, d): each column's sum, and its count of non-zeros."""
    return np.array([values.sum(axis=0), np.count_nonzero(values, axis=0)])
