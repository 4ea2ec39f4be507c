"""Gaussian mixtures by map-reduce EM on sufficient statistics."""

from sparsedist.mixture.estimator import GaussianMixture

__all__ = ["GaussianMixture"]
