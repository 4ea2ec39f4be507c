"""Match the columns that a job names with those that a file has."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sparsedist.errors import InputError
from sparsedist.ingest.options import Column


class Wanted(NamedTuple):
    """The columns to read from each file."""

    texts: Sequence[Column] = ()
    numbers: Sequence[Column] = ()
    optional: Sequence[Column] = ()  # those of the above that a file may lack
    implied: Sequence[str] = ()  # names for the first columns of a file without a header
    width: int | None = None  # the columns that a file without a header must have

    @property
    def columns(self) -> list[Column]:
        return list(dict.fromkeys((*self.texts, *self.numbers)))

    @property
    def required_names(self) -> list[str]:
        return [
            each for each in self.columns if isinstance(each, str) and each not in self.optional
        ]


@lru_cache(2**16)
def plain(name: Column) -> Column:
    """A name without what spellings differ in, so that `User ID` is `user_id`."""
    if isinstance(name, int):
        return name
    return re.sub(r"^#|[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


class Header:
    """A file's columns. One without a name goes by its position."""

    def __init__(self, names: Sequence[Column], place: str) -> None:
        self.names, self._place = list(names), place
        self._positions: dict[Column, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._positions[plain(name)].append(position)

    @property
    def is_named(self) -> bool:
        return any(isinstance(name, str) for name in self.names)

    def find(self, column: Column) -> int | None:
        """The column's position, or None if the file lacks it."""
        if isinstance(column, int):
            # YAML reads a name such as 2024 as a number.
            return column if column < len(self.names) else self.find(str(column))
        alike = self._positions.get(plain(column), [])
        found = [position for position in alike if self.names[position] == column] or alike
        if len(found) > 1:
            raise InputError(f"{self._place} has {len(found)} columns named {column!r}")
        return found[0] if found else None

    def locate(self, wanted: Wanted) -> dict[Column, int]:
        """The position of each wanted column that is present."""
        if not self.is_named and wanted.width not in (None, len(self.names)):
            raise InputError(f"{self._place} has {len(self.names)} columns, not {wanted.width}")
        found = {column: self.find(column) for column in wanted.columns}
        for column, position in found.items():
            if position is None and column not in wanted.optional:
                raise InputError(f"{self._place} has no column {column!r}. {self._advice()}")
        return {column: position for column, position in found.items() if position is not None}

    def _advice(self) -> str:
        if not self.is_named:
            return (
                f"It has {len(self.names)} columns and seems to have no header. If it has one, "
                "give its names in `columns`. If not, give `columns` as positions from 0, or the "
                "names as `header: [...]`. Or set `separator`"
            )
        names = ", ".join(repr(name)[:40] for name in self.names[:20])
        return (
            f"Its columns are {names}{', ...' * (len(self.names) > 20)}: "
            "check `columns`, or set `separator`, `skip_rows` or `header`"
        )
