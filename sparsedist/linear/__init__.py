"""Sparse linear models by regularised dual averaging and its relatives."""

from sparsedist.linear.classifier import SparseLinearClassifier
from sparsedist.linear.regressor import SparseLinearRegressor

__all__ = ["SparseLinearClassifier", "SparseLinearRegressor"]
