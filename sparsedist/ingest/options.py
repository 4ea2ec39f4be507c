"""The job-file options that say how to read files, shared between the kinds."""

import codecs
import logging
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    StrictInt,
    field_validator,
)

from sparsedist.errors import InputError

T = TypeVar("T")
logger = logging.getLogger("sparsedist")

# A column's name, or its position counted from 0.
Column = Annotated[StrictInt, Field(ge=0)] | str
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class BadRowOptions(Options):
    on_bad_rows: Literal["error", "skip"] = "error"

    def report_bad(self, count: int, place: str, reason: str) -> None:
        """Stop at the first of `count` bad rows, or log that they are skipped."""
        if self.on_bad_rows == "error":
            raise InputError(f"{place}: {reason}. To leave out bad rows, set `on_bad_rows: skip`")
        logger.warning("skipped %d bad, the first at %s: %s", count, place, reason)


class TextOptions(BadRowOptions):
    encoding: str = "utf-8"  # a byte-order mark overrides it
    skip_rows: NonNegativeInt = 0  # lines to pass over at the top of each file

    @field_validator("encoding")
    @classmethod
    def _canonical_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return codecs.lookup(name).name


class TableOptions(TextOptions):
    """Those that are None are worked out from the top of each file."""

    separator: Annotated[str, Field(pattern=r"^([\t -!#-~]|::)$")] | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    header: bool | list[str] | None = None  # a list names the columns of files that have none
    quotes: bool | None = None  # whether " encloses fields, or is a character like any other
    missing: OneOrMore[float | str] = []  # values that mark a gap
    check_totals: bool = True  # whether a last row that adds up those above it is bad

    @field_validator("separator", mode="before", json_schema_input_type=str | None)
    @classmethod
    def _spelled_out(cls, separator: Any) -> Any:
        return {"\\t": "\t", "tab": "\t", "space": " "}.get(str(separator), separator)
