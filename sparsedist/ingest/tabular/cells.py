"""Columns of any type as text or numbers. What cannot be converted becomes null."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.ingest.strings import string_parts
from sparsedist.kernels.jit import kernel

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
GAPS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N"]

# How pandas, R and spreadsheets spell the booleans that Parquet gives as true and false.
_BOOLEANS = ["True", "TRUE", "False", "FALSE"]


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, with any decimal mark."""
    return re.match(NUMBER, re.sub(r"(?<=\d)[,.\s'](?=\d)", "", cell.strip())) is not None


def is_numeric(column: Any) -> bool:
    kind = column.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))


def to_text(column: Any) -> Any:
    """Text without surrounding spaces, with accents composed (NFC), and with "" for null."""
    text = _spelled(column) if pa.types.is_floating(column.type) else column.cast(pa.string())
    text = text.fill_null("") if text.null_count else text
    # As signed bytes, both white space and all that is not ASCII lie below "!".
    data = string_parts(text)[1].view(np.int8)
    if (lowest := data.min(initial=127)) <= ord(" "):
        text = pc.utf8_trim_whitespace(text)
    return pc.utf8_normalize(text, "NFC") if lowest < 0 else text


def with_plain_booleans(text: Any) -> Any:
    """The text with each `True` or `TRUE` as `true`, and likewise `false`."""
    if not _may_have_booleans(string_parts(text)[1]):
        return text
    return pc.if_else(pc.is_in(text, pa.array(_BOOLEANS)), pc.ascii_lower(text), text)


@kernel
def _may_have_booleans(data: Array) -> bool:
    """Whether `Tru` or `Fal` stands anywhere, in either case after its first letter."""
    found = False
    for at in range(len(data) - 2):
        first, second, third = data[at], np.uint8(data[at + 1] | 32), np.uint8(data[at + 2] | 32)
        found |= (first == ord("T")) & (second == ord("r")) & (third == ord("u"))
        found |= (first == ord("F")) & (second == ord("a")) & (third == ord("l"))
    return found


def coded(column: Any) -> tuple[Any, Array] | None:
    """A few values, and which one each row has (-1 for a gap), if that is quick to tell."""
    if isinstance(column, pa.DictionaryArray):
        return column.dictionary, column.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    if pa.types.is_signed_integer(column.type) and column.null_count < len(column):
        lowest, highest = pc.min_max(column).as_py().values()
        if highest - lowest < len(column) // 2:
            codes = pc.subtract(column.cast(pa.int64()), lowest).cast(pa.int32())
            return pa.array(lowest + np.arange(highest - lowest + 1)), codes.fill_null(
                -1
            ).to_numpy()
    return None


def _spelled(column: Any) -> Any:
    """Floats as text. One gap turns a column of integers into floats, and must not rename them."""
    values = to_floats(column)
    whole = (np.abs(values) < 2**63) & (values == np.rint(values))
    digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(whole, digits, pc.if_else(np.isnan(values), None, column.cast(pa.string())))


def to_numbers(text: Any, decimal: str | None, thousands: str | None) -> Any:
    """The float64 value of each cell of trimmed text."""
    if thousands:
        mark = "[ \u00a0\u202f]" if thousands == " " else f"[{thousands}]"
        grouped = pc.match_substring_regex(text, rf"^\D?\d{{1,3}}({mark}\d{{3}})+(\D\d*)?$")
        text = pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    text = pc.replace_substring(text, "\u2212", "-")
    return pc.if_else(pc.match_substring_regex(text, NUMBER), text, None).cast(pa.float64())


def to_floats(column: Any) -> Array:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
