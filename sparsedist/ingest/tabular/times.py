"""A column of times, in any spelling that can be read in only one way."""

from contextlib import suppress
from typing import Any, NamedTuple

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


# As seconds, the years 1973 to 2286. Other numbers count days, milliseconds or something else.
_USUAL_SECONDS = 1e8, 1e10
# What %Y makes of a year of two digits lies before this.
_YEAR_1000 = -3.06e10


class Times(NamedTuple):
    seconds: Array  # since 1970, or NaN. Numbers stand as they are
    is_date: Array | bool

    def scales(self, rows: Array) -> set[str]:
        """Which of the two kinds that cannot be compared occur in these `rows`."""
        is_odd = (self.seconds < _USUAL_SECONDS[0]) | (self.seconds > _USUAL_SECONDS[1])
        masks = {"dates": self.is_date, "numbers": is_odd & np.logical_not(self.is_date)}
        return {name for name, mask in masks.items() if (rows & mask).any()}


def to_times(column: Any, time_format: str | None) -> Times:
    """No zone means UTC."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Times(_seconds(column), True)
    if is_numeric(column) and not time_format:
        return Times(to_floats(column), False)
    text = to_text(column)
    if time_format:
        seconds = _seconds(pc.strptime(text, time_format, "s", error_is_null=True))
        return Times(np.where(seconds > _YEAR_1000, seconds, np.nan), True)
    if pc.ends_with(text[:1], "UTC").true_count:  # as BigQuery writes them
        text = pc.replace_substring(text, " UTC", "Z")
    for kind in (pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return to_times(text.cast(kind), None)
    # pandas reads far more spellings than Arrow, and far more slowly.
    coded = text.dictionary_encode()
    dates = pc.if_else(
        pc.match_substring_regex(coded.dictionary, _UNAMBIGUOUS), coded.dictionary, None
    )
    dates = pc.replace_substring_regex(dates, r"^(\d+)\.(\d+)\.(\d{4})", r"\3-\2-\1")
    times = pd.to_datetime(dates.to_pandas(), format="mixed", utc=True, errors="coerce")
    numbers, rows = to_floats(to_numbers(coded.dictionary, ".", None)), coded.indices.to_numpy()
    return Times(np.fmax(_seconds(pa.array(times)), numbers)[rows], np.isnan(numbers)[rows])


def _seconds(times: Any) -> Array:
    micros = times.cast(pa.timestamp("us", getattr(times.type, "tz", None)), safe=False)
    return to_floats(micros.cast(pa.int64())) / 1e6
