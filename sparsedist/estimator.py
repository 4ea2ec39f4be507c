"""What every estimator shares: input checks, the fit loop, `save` and `load`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsedist import __version__
from sparsedist.arrays import Matrix
from sparsedist.engine import Accepts, FitLoop, Outcome, Rows, as_matrix
from sparsedist.errors import InputError
from sparsedist.parameters import Url, check_parameters, draw_seed
from sparsedist.registry import model_class, type_name_of
from sparsedist.storage.checkpoints import Checkpoint
from sparsedist.storage.encoding import digest
from sparsedist.storage.models import StoredModel, read_model, write_model
from sparsedist.storage.versions import VersionedStore

F = TypeVar("F", bound=Callable[..., Any])


def fitting(method: F) -> F:
    """Mark `fit` or `partial_fit`: check the parameters first, and undo a call that fails.

    So that it can be undone, the method replaces fitted attributes rather than changing them.
    """

    @wraps(method)
    def guarded(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        self.check_parameters()
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(F, guarded)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator whose parameters are checked against its `__init__` annotations.

    `save` stores the parameters and every attribute whose name ends in an underscore. These must
    be arrays, sparse matrices, scalars, or plain tuples, lists and dicts of them.
    """

    accepts: ClassVar[Accepts] = Accepts()
    n_features_in_: int

    def check_parameters(self) -> None:
        """Refuse impossible parameters. Extend this with rules that involve several."""
        check_parameters(type(self), self.get_params(deep=False))

    def save(self, url: Url) -> int:
        """Commit the model as a new version of the store at `url`, and return its number."""
        check_is_fitted(self)
        stored = StoredModel([self.describe()], metrics={}, extras={})
        store = VersionedStore(url, "model")
        draft = store.draft()
        write_model(draft.url, stored)
        return store.commit(draft).number

    def describe(self) -> dict[str, Any]:
        """The model as plain values."""
        return {
            "type": type_name_of(self),
            "parameters": self._portable_parameters(),
            "fitted": self._fitted(),
        }

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Estimator":
        model = model_class(description["type"])(**description["parameters"])
        model.__dict__.update(description["fitted"])
        return model

    def adopt(self, other: Self) -> Self:
        """Take over what `other` has learnt, for a warm start under this model's parameters."""
        self.__dict__.update(other._fitted())
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.accepts.nan
        return tags

    def _matrix(self, X: Any, *, reset: bool = False) -> Matrix:
        """X as a matrix. Record its width and column names if `reset`, else check them."""
        if not reset:
            check_is_fitted(self)
        matrix = as_matrix(X)
        # An empty frame stands for a Dask one, which would be computed to be looked at.
        named = getattr(X, "_meta", X) if hasattr(X, "columns") else matrix
        try:
            validate_data(self, named, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        return matrix

    @contextmanager
    def _loop(self, rows: Rows, *, continues: bool = False) -> Iterator[FitLoop]:
        """The fit loop. Say if the fit `continues` from the fitted attributes."""
        seed, checkpoint = draw_seed(self.random_state), None
        if (url := getattr(self, "checkpoint", None)) is not None:
            # Without a seed any one will do, so the checkpoint's own may take over.
            chosen_seed = None if self.random_state is None else seed
            start = self._fitted() if continues else None
            identity = __version__, type(self).__name__, self._portable_parameters()
            checkpoint = Checkpoint(url, digest((identity, chosen_seed, start)))
        loop = FitLoop(rows, seed, checkpoint)
        yield loop
        loop.finish()

    def _record_outcome(self, outcome: Outcome[Any], *, warn: bool = True) -> None:
        """Set `n_iter_`, `converged_` and `history_`, and `warn` of a fit that was cut short."""
        self.n_iter_, self.history_ = len(outcome.history), outcome.history
        self.converged_ = outcome.converged
        if warn and outcome.history and not outcome.converged:
            message = f"{type(self).__name__} stopped at max_iter={self.n_iter_} before converging"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _fitted(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _portable_parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self.get_params(deep=False)
        # The URL belongs to one run, and may hold a secret; a generator has no plain form.
        parameters.pop("checkpoint", None)
        if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None
        return parameters


def load(url: Url, version: int | None = None) -> Any:
    """The current model of a store, or the given version. A chain loads as a `Pipeline`."""
    stored = read_model(VersionedStore(url, "model").get(version).url)
    models = [Estimator.from_description(step) for step in stored.steps]
    if len(models) == 1:
        return models[0]
    from sklearn.pipeline import make_pipeline

    return make_pipeline(*models)
