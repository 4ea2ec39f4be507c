"""Sparse coding, dictionary learning by iterative least squares (ILS-DLA), and denoising."""

from sparsedist.dictionary.coding import sparse_encode
from sparsedist.dictionary.denoising import denoise
from sparsedist.dictionary.estimator import DictionaryLearning
from sparsedist.dictionary.overlapping import OverlappingDictionaryLearning

__all__ = ["DictionaryLearning", "OverlappingDictionaryLearning", "denoise", "sparse_encode"]
