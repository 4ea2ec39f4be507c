"""Every model type, by the name that job files and stored models use for it."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sparsedist.errors import InputError

if TYPE_CHECKING:
    from sparsedist.estimator import Estimator

# Import paths rather than classes, so that a job loads only the algorithm it runs.
MODELS = {
    "gaussian_mixture": "sparsedist.mixture:GaussianMixture",
    "soft_impute": "sparsedist.completion:SoftImpute",
    "hard_impute": "sparsedist.completion:HardImpute",
    "dictionary": "sparsedist.dictionary:DictionaryLearning",
    "overlapping_dictionary": "sparsedist.dictionary:OverlappingDictionaryLearning",
    "npe": "sparsedist.embedding:NPE",
    "sparse_linear_classifier": "sparsedist.linear:SparseLinearClassifier",
    "sparse_linear_regressor": "sparsedist.linear:SparseLinearRegressor",
}


def model_class(type_name: str) -> "type[Estimator]":
    """The estimator registered under `type_name`."""
    if type_name not in MODELS:
        raise InputError(f"unknown model type {type_name!r}; choose from {', '.join(MODELS)}")
    found: type[Estimator] = resolve_name(MODELS[type_name])
    return found


def type_name_of(model: "Estimator") -> str:
    """The name under which the model's class is registered."""
    for type_name, path in MODELS.items():
        if path.endswith(f":{type(model).__name__}") and model_class(type_name) is type(model):
            return type_name
    raise InputError(f"{type(model).__name__} is not listed in sparsedist.registry.MODELS")
