"""A column of times, in any spelling that can be read in only one way."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.ingest.tabular.cells import is_numeric, to_floats, to_numbers, to_text

# The year comes first, or the month has a name, or points say that the day comes first.
_UNAMBIGUOUS = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?\.(0?\d|1[012])\.\d{4}"
    r"|([a-z]+,? )?(\d\d?\w*\.?[ -][a-z]+\.?,?[ -]|[a-z]+\.? \d\d?\w*,? )\d{4})"
    r"((T|,? )[\d:.]+( ?[AP]M)? ?(Z|UTC|GMT|[-+][\d:]+)?)?$"
)


def to_seconds(column: Any, time_format: str | None) -> Array:
    """Times as seconds since 1970, or NaN. Numbers stand as they are, and no zone means UTC."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _seconds(column)
    if is_numeric(column) and not time_format:
        return to_floats(column)
    text = to_text(column)
    if time_format:
        return _seconds(pc.strptime(text, time_format, "s", error_is_null=True))
    if pc.ends_with(text[:1], "UTC").true_count:  # as BigQuery writes them
        text = pc.replace_substring(text, " UTC", "Z")
    for kind in (pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return to_seconds(text.cast(kind), None)
    # pandas reads far more spellings than Arrow, and far more slowly.
    coded = text.dictionary_encode()
    dates = pc.if_else(
        pc.match_substring_regex(coded.dictionary, _UNAMBIGUOUS), coded.dictionary, None
    )
    dates = pc.replace_substring_regex(dates, r"^(\d+)\.(\d+)\.(\d{4})", r"\3-\2-\1")
    times = pd.to_datetime(dates.to_pandas(), format="mixed", utc=True, errors="coerce")
    seconds = np.fmax(_seconds(pa.array(times)), to_floats(to_numbers(coded.dictionary, ".", None)))
    return np.asarray(seconds[coded.indices.to_numpy()])


def _seconds(times: Any) -> Array:
    micros = times.cast(pa.timestamp("us", getattr(times.type, "tz", None)), safe=False)
    return to_floats(micros.cast(pa.int64())) / 1e6
