"""scikit-learn's sparse coder."""

from scipy.sparse import csr_array
from sklearn.decomposition import sparse_encode

from sparsedist.arrays import Array


def omp(X: Array, atoms: Array, n_nonzero_coefs: int) -> csr_array:
    return csr_array(sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=n_nonzero_coefs))
