"""What every reader has in common."""

from abc import abstractmethod
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt

from sparsedist.storage.datasets import Dataset
from sparsedist.storage.files import SourceFile, find_files


class Reader(BaseModel):
    """The `ingest` section of a job file. A subclass adds the options of its kind as fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: str
    source: str | list[str]
    output: str
    keep: PositiveInt | None = None  # how many versions to keep; by default, all

    def files(self) -> list[SourceFile]:
        """The files to read. A job asks once, so files that arrive later wait for the next run."""
        return find_files(self.source)

    @abstractmethod
    def write(self, files: list[SourceFile], url: str, previous: Dataset | None) -> dict[str, Any]:
        """Write `{url}/X` and any arrays beside it, and return JSON attributes to keep with them.

        `previous` is the store's current version. Numbers under the key "summary" are reported.
        """
