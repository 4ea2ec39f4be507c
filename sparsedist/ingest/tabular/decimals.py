"""Whether points and commas in numbers mark decimals, or thousands."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from sparsedist.errors import InputError
from sparsedist.ingest.tabular.cells import NUMBER

_PROOF = r"(?m)^[-+]?(\d+{0}(\d\d?|\d{{4,}})|(0|\d{{4,}}){0}\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^-?[1-9]\d{0,2}\.\d{3}$"
_WITH_COMMAS = re.compile(r"\s*[-+]?[\d.' ]+(,\d+)+(\.\d+)?([eE][-+]?\d+)?\s*")


def decimal_mark(cells: Iterable[str]) -> str:
    """A comma only if some number proves it, as 1,234 does not, and none has a decimal point."""
    text = "\n".join(cells)
    has_comma = "," in text and re.search(_PROOF.format(","), text)
    return "," if has_comma and not re.search(_PROOF.format(r"\."), text) else "."


def commas_are_inside_numbers(lines: Iterable[str]) -> bool:
    """Whether each line with a comma could be one number."""
    return all(_WITH_COMMAS.fullmatch(line) for line in lines if "," in line)


def proves_decimal_points(cells: Any) -> bool:
    """Whether a value such as 0.5, in an Arrow array of text, settles what points mean."""
    dotted = cells.filter(pc.match_substring(cells, "."))
    others = dotted.filter(pc.invert(pc.match_substring_regex(dotted, _GROUPED)))
    return bool(pc.match_substring_regex(others, NUMBER).true_count)


def refuse_grouping_points(cells: Any, n_columns: int, separator: str, place: str) -> None:
    """Refuse a doubtful 1.234 in `cells`, which are columns of one length, one after another.

    Half of Europe writes thousands that way, in files with semicolons. Elsewhere it is doubtful
    only beside a short whole number, such as 980.
    """
    lengths = pc.binary_length(cells).to_numpy().reshape(n_columns, -1)
    suspect = lengths >= len("1.234")
    if separator != ";":
        is_whole = pc.ascii_is_decimal(cells).to_numpy(zero_copy_only=False).reshape(lengths.shape)
        suspect &= (is_whole & (lengths < 4)).any(axis=1, keepdims=True)
    suspects = cells.filter(suspect.ravel())
    doubtful = suspects.filter(pc.match_substring_regex(suspects, _GROUPED))
    if len(doubtful) and not proves_decimal_points(cells):
        raise InputError(
            f"{place}: the point in {doubtful[0]} may mark decimals or thousands: set `decimal` "
            "or `thousands` to '.'"
        )
