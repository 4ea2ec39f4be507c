"""Matrix completion: Soft-Impute and Hard-Impute on row blocks that never become dense."""

from sparsedist.completion.hard_impute import HardImpute
from sparsedist.completion.path import soft_impute_path
from sparsedist.completion.soft_impute import SoftImpute

__all__ = ["HardImpute", "SoftImpute", "soft_impute_path"]
