"""Tables to a dense matrix or, with categorical and text columns, to hashed sparse rows."""

import re
from collections import Counter
from itertools import chain
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import Field, model_validator

from sparsedist.errors import InputError
from sparsedist.ingest import ledger
from sparsedist.ingest.feature_names import FeatureNames
from sparsedist.ingest.features import same_features
from sparsedist.ingest.options import Column, OneOrMore, Options, TableOptions
from sparsedist.ingest.reader import Reader
from sparsedist.ingest.samples import write_samples
from sparsedist.ingest.stored import no_rows, write_texts
from sparsedist.ingest.streams import shown
from sparsedist.ingest.table_features import TableFeatures
from sparsedist.ingest.tabular import Header, Page, Wanted, cells, peek, read_header
from sparsedist.ingest.tabular.header import plain
from sparsedist.parallel import in_threads
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile

MAX_NUMBERS = 2**20
# What pandas calls the row numbers that it saves with a table.
_SAVED_INDEX = re.compile(r"Unnamed: 0|__index_level_\d+__")


class TableColumns(Options):
    """If no feature is named, every column without another role is a numeric feature."""

    id: Column | None = None
    label: Column | None = None
    weight: Column | None = None
    numeric: OneOrMore[Column] = Field(default=[])
    categorical: OneOrMore[Column] = Field(default=[])
    text: OneOrMore[Column] = Field(default=[])
    crosses: list[Annotated[list[Column], Field(min_length=2)]] = Field(default=[])
    ignore: OneOrMore[Column] = Field(default=[])

    @model_validator(mode="after")
    def _no_leaks_or_repeats(self) -> "TableColumns":
        if self.label is not None and plain(self.label) in map(plain, self.features):
            raise ValueError(f"the label {self.label!r} cannot also be a feature")
        for role in (self.numeric, self.categorical, self.text):
            if repeated := [name for name, count in Counter(role).items() if count > 1]:
                raise ValueError(f"{repeated[0]!r} is listed twice")
        return self

    @property
    def hashed(self) -> list[Column]:
        return [*self.categorical, *self.text, *(name for cross in self.crosses for name in cross)]

    @property
    def features(self) -> list[Column]:
        return [*self.numeric, *self.hashed]

    @property
    def others(self) -> list[Column]:
        return [each for each in (self.id, self.label, self.weight) if each is not None]


class TableReader(Reader, TableOptions):
    """CSV, Parquet, NPY or NPZ files with a sample a row."""

    columns: TableColumns = TableColumns()
    # By default, float32 if every file's types fit it, else float64. Hashed rows are float32.
    dtype: Literal["float32", "float64"] | None = None
    label_type: Literal["number", "text"] | None = None  # by default, as most of the first ones are
    hash_bits: Annotated[int, Field(ge=1, le=30)] = 20

    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        before = previous.attributes.get("recipe", {}) if previous else {}
        features, names = self._plan(files, before)
        if self._would_round(features, files, previous):
            features = features.model_copy(update={"dtype": "float64"})
        recipe = features.model_dump(mode="json")
        previous = previous if same_features(before, recipe) else None
        settings = ledger.settings(self, recipe)
        hashed = FeatureNames(names, features.hash_bits, previous) if features.hash_bits else None
        attributes = write_samples(features, files, url, previous, settings, hashed)
        if hashed:
            hashed.write(url)
        else:
            write_texts(pa.array(names), f"{url}/column_ids")
        return attributes | {"columns": self.columns.model_dump(exclude_defaults=True)}

    def _plan(
        self, files: list[SourceFile], before: dict[str, Any]
    ) -> tuple[TableFeatures, list[str]]:
        """The recipe, from the first rows that there are, and the names of the numeric features."""
        columns = self.columns
        named = Wanted([*columns.features, *columns.others, *columns.ignore], (), columns.ignore)
        for file in files:
            if (header := read_header(file, self, named)) is None:
                continue
            header.locate(named)
            if not columns.features:
                self._require_ignored(files, header, named)
            numeric = columns.numeric if columns.features else self._the_rest(header, file, before)
            wanted = Wanted([*columns.hashed, *columns.others], numeric)
            if page := peek(file, self, wanted):
                features = self._features(page, numeric, header, before)
                return features, _numeric_names(features, header)
        raise no_rows(files)

    def _require_ignored(self, files: list[SourceFile], first: Header, named: Wanted) -> None:
        """A misspelt name would leave its column among the features. One file with it is enough."""
        for name in self.columns.ignore:
            headers = chain([first], (read_header(file, self, named) for file in files))
            if all(header is None or header.find(name) is None for header in headers):
                first.locate(Wanted([name]))  # names the columns that there are

    def _would_round(
        self, features: TableFeatures, files: list[SourceFile], previous: Dataset | None
    ) -> bool:
        """Whether float32 was chosen from the first file, and another file has wider types."""
        if self.dtype or features.hash_bits or features.dtype == "float64":
            return False
        settings = ledger.settings(self, features.model_dump(mode="json"))
        fitting = set(map(ledger.identity, ledger.held(previous, settings)))
        new = (file for file in files if ledger.identity(ledger.entry(file)) not in fitting)
        wanted = Wanted(self.columns.others, features.numeric, width=features.n_fields)
        pages = in_threads(lambda file: peek(file, self, wanted), new)
        return any(page.natural_dtype(features.numeric) == "float64" for page in pages if page)

    def _the_rest(self, header: Header, file: SourceFile, before: dict[str, Any]) -> list[Column]:
        """The columns that have no role, in the previous version's order if they are the same."""
        taken = {header.find(each) for each in (*self.columns.others, *self.columns.ignore)}
        if header.is_named and header.names[0] == 0:
            taken.add(0)  # a first column without a name holds row names
        rest = [
            name
            for at, name in enumerate(header.names)
            if at not in taken and not _SAVED_INDEX.fullmatch(str(name))
        ]
        if not rest:
            raise InputError(f"{shown(file)} has no column left for features: check `columns`")
        old: list[Column] = before.get("numeric", [])
        return old if Counter(map(plain, old)) == Counter(map(plain, rest)) else rest

    def _features(
        self, page: Page, numeric: list[Column], header: Header, before: dict[str, Any]
    ) -> TableFeatures:
        columns, widths = self.columns, page.widths(numeric)
        if sum(widths) > MAX_NUMBERS:
            raise InputError(f"rows have {sum(widths):,} numbers, and the limit is {MAX_NUMBERS:,}")
        bits = self.hash_bits if columns.hashed else None
        label_type = before.get("label_type") if before.get("label") == columns.label else None
        return TableFeatures(
            **columns.model_dump(exclude={"numeric", "ignore"}),
            kind="table",
            width=sum(widths) + (2**bits if bits else 0),
            label_type=self.label_type or label_type or _label_type(page, columns.label),
            numeric=numeric,
            widths=widths,
            hash_bits=bits,
            dtype="float32" if bits else self.dtype or page.natural_dtype(numeric),
            n_fields=None if header.is_named else len(header.names),
            reading=TableOptions(**self.model_dump(include=set(TableOptions.model_fields))),
        )


def _label_type(page: Page, label: Column | None) -> Literal["number", "text"]:
    if label is None or cells.is_numeric(page.columns[label]):
        return "number"
    labels = [each for each in page.text(label)[:1000].to_pylist() if each]
    is_code = any(re.match(r"0\d", each) for each in labels)  # 01 must not become 1
    return "text" if is_code or 2 * sum(map(cells.is_number, labels)) < len(labels) else "number"


def _numeric_names(features: TableFeatures, header: Header) -> list[str]:
    titles = [
        header.names[each] if isinstance(each, int) and each < len(header.names) else each
        for each in features.numeric
    ]
    return [
        f"{title}" if width == 1 else f"{title}[{at}]"
        for title, width in zip(titles, features.widths, strict=True)
        for at in range(width)
    ]
