"""Slow, obvious twins of the dictionary kernels, and small problems to try them on."""

import numpy as np


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def random_problem(n=200, length=12, n_atoms=30, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, length)), unit(rng.normal(size=(n_atoms, length)))


def planted(n=1500, length=20, n_atoms=50, sparsity=3, noise=0.1, seed=0):
    """Signals of a few atoms each, and the atoms. The default noise is at 20 dB."""
    rng = np.random.default_rng(seed)
    atoms = unit(rng.normal(size=(n_atoms, length)))
    chosen = rng.random((n, n_atoms)).argsort(axis=1)[:, :sparsity]
    X = np.einsum("ns,nsd->nd", rng.normal(size=(n, sparsity)), atoms[chosen])
    return X + noise * X.std() * rng.normal(size=X.shape), atoms


def recovered(truth, atoms):
    return int((np.abs(truth @ atoms.T).max(axis=1) > 0.99).sum())


def wave(n, seed=0):
    """An AR(1) signal."""
    from scipy.signal import lfilter

    return lfilter([1], [1, -0.95], np.random.default_rng(seed).normal(size=n))


def snr(X, rebuilt):
    return 10 * np.log10(np.square(X).sum() / np.square(X - rebuilt).sum())


def errors(X, codes, atoms):
    return np.square(X - codes @ atoms).sum(axis=1)


def fit_on(x, atoms, support):
    """The least-squares code on a support, and its squared error."""
    code = np.zeros(len(atoms))
    code[list(support)] = np.linalg.lstsq(atoms[list(support)].T, x)[0]
    return code, np.square(x - code @ atoms).sum()


def ormp(x, atoms, size):
    support = []
    for _ in range(size):
        others = [k for k in range(len(atoms)) if k not in support]
        support.append(min(others, key=lambda k: fit_on(x, atoms, [*support, k])[1]))
    return fit_on(x, atoms, support)[0]


def matching_pursuit(x, atoms, size):
    code = np.zeros(len(atoms))
    while True:
        correlations = atoms @ (x - code @ atoms)
        k = np.abs(correlations).argmax()
        if code[k] == 0 and np.count_nonzero(code) == size:
            return code
        code[k] += correlations[k]


def focuss(x, atoms):
    code = np.ones(len(atoms))
    for power in [1] * 8 + [0.5] * 8:
        scaled = atoms.T * np.abs(code) ** (2 - power)
        code = np.linalg.solve(scaled @ atoms + 1e-8 * np.eye(len(x)), x) @ scaled
    return code


def synthesis_matrix(codes, row_length, overlap):
    """M with signal = M @ atoms.ravel(), for dense codes that place atoms every `row_length`."""
    length, n_samples = row_length * overlap, len(codes) * row_length
    matrix = np.zeros((n_samples + length, codes.shape[1], length))
    for row, k in zip(*np.nonzero(codes), strict=True):
        matrix[row * row_length + np.arange(length), k, np.arange(length)] += codes[row, k]
    return matrix[:n_samples].reshape(n_samples, -1)
