"""A model version as jobs see it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sparsedist.arrays import Array, Matrix
from sparsedist.estimator import Estimator
from sparsedist.storage.models import StoredModel, read_model, write_model
from sparsedist.storage.versions import Version


class Comparison(NamedTuple):
    """A positive loss of the new and the current version, on data that neither has learnt."""

    name: str
    new: float
    current: float


@dataclass
class Trained:
    """A chain of fitted models, most often of one, and all that is stored with it."""

    models: list[Any]
    # Numbers and short texts are reported; a list of dicts is shown as a table.
    metrics: dict[str, Any] = field(default_factory=dict)
    # Ids, a ledger, a hashing recipe: arrays and plain values, committed with the models.
    extras: dict[str, Any] = field(default_factory=dict)
    # For the gate, and not stored: how it fared, and the files to skip if it is rejected.
    comparison: Comparison | None = None
    sources: list[str] = field(default_factory=list)
    # For the report, and not stored: rows in memory, which spare its picture a read of the data.
    sample: Array | None = None

    @property
    def model(self) -> Any:
        """The last model of the chain."""
        return self.models[-1]

    @property
    def feature_names(self) -> Array | None:
        """The columns that the first model learnt, if they had names."""
        return self.extras.get("feature_names", getattr(self.models[0], "feature_names_in_", None))

    def prepare(self, X: Matrix) -> Matrix:
        """X as the last model takes it: through the transforms of those before."""
        for model in self.models[:-1]:
            X = model.transform(X)
        return X

    @classmethod
    def read(cls, version: Version) -> "Trained":
        steps, metrics, extras = read_model(version.url)
        return cls([Estimator.from_description(step) for step in steps], metrics, extras)

    def write(self, url: str) -> None:
        steps = [model.describe() for model in self.models]
        write_model(url, StoredModel(steps, self.metrics, self.extras))
