"""Whether points and commas in numbers mark decimals, or thousands."""

import re
from collections.abc import Iterable, Sequence

from sparsedist.errors import InputError
from sparsedist.ingest.tabular.cells import NUMBER

_PROOF = r"(?m)^[-+]?(\d+{0}(\d\d?|\d{{4,}})|(0|\d{{4,}}){0}\d+)([eE][-+]?\d+)?$"
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_WITH_COMMAS = re.compile(r"\s*[-+]?[\d.' ]+(,\d+)+(\.\d+)?([eE][-+]?\d+)?\s*")


def decimal_mark(cells: Iterable[str]) -> str:
    """A comma only if some number proves it, as 1,234 does not, and none has a decimal point."""
    text = "\n".join(cells)
    has_comma = "," in text and re.search(_PROOF.format(","), text)
    return "," if has_comma and not re.search(_PROOF.format(r"\."), text) else "."


def commas_are_inside_numbers(lines: Iterable[str]) -> bool:
    """Whether each line with a comma could be one number."""
    return all(_WITH_COMMAS.fullmatch(line) for line in lines if "," in line)


def proves_decimal_points(columns: Iterable[Sequence[str]], separator: str, place: str) -> bool:
    """Whether a value such as 0.5 settles what points mean. If none does, refuse a doubtful 1.234.

    Half of Europe writes thousands that way, in files with semicolons. Elsewhere it is doubtful
    only beside a short whole number, such as 980.
    """
    doubtful: list[str] = []
    for column in columns:
        dotted = [cell for cell in column if "." in cell and re.match(NUMBER, cell)]
        if not all(map(_GROUPED.fullmatch, dotted)):
            return True
        if separator == ";" or any(cell.isdigit() and len(cell) < 4 for cell in column):
            doubtful += dotted[:1]
    if doubtful:
        raise InputError(
            f"{place}: the point in {doubtful[0]} may mark decimals or thousands: set `decimal` "
            "or `thousands` to '.'"
        )
    return False
