"""A synthetic click log, and the real data sets."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from scipy.special import expit
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import CountVectorizer

FIELDS = 40


def click_tokens(n_rows, seed=0):
    """(n, 40) categories, Zipf-distributed in fields of 10 to a million values, and clicks."""
    rng, truth = np.random.default_rng(seed), np.random.default_rng(2010)
    tokens, scores = np.empty((FIELDS, n_rows), np.int32), np.full(n_rows, -1.7)
    for field, size in enumerate(np.geomspace(10, 1e6, FIELDS).astype(int)):
        # The floor of size^u has P(rank) ∝ 1/rank.
        tokens[field] = np.exp(rng.random(n_rows, np.float32) * np.float32(np.log(size))) - 1
        effects = truth.normal(0, 0.5, size) * (truth.random(size) < 0.15)
        scores += effects[tokens[field]]
    return tokens.T, (rng.random(n_rows) < expit(scores)).astype(np.int64)


def click_log(n_rows, seed=0, bits=20):
    """The tokens hashed into 2^bits columns as float32 CSR, and clicks. Collisions add up."""
    tokens, y = click_tokens(n_rows, seed)
    keys = np.ascontiguousarray(tokens).view(np.uint32) * np.uint32(FIELDS)
    keys += np.arange(FIELDS, dtype=np.uint32)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        keys *= np.uint32(multiplier)
        keys ^= keys >> 15
    columns = (keys >> (32 - bits)).view(np.int32)
    columns.sort(axis=1)
    indptr = np.arange(n_rows + 1, dtype=np.int32) * FIELDS
    parts = np.ones(columns.size, np.float32), columns.ravel(), indptr
    X = scipy.sparse.csr_array(parts, shape=(n_rows, 2**bits))
    X.sum_duplicates()
    return X, y


def with_constant(X):
    return _narrow(scipy.sparse.hstack([X, np.ones((X.shape[0], 1), X.dtype)], format="csr"))


def with_numbers(X, n_columns=13):
    """X after some columns of unscaled, heavy-tailed numbers, as in a real click log."""
    rng, scales = np.random.default_rng(X.shape[0]), np.geomspace(0.01, 1e4, n_columns)
    numbers = (rng.lognormal(size=(X.shape[0], n_columns)) * scales).astype(X.dtype)
    return _narrow(scipy.sparse.hstack([scipy.sparse.csr_array(numbers), X], format="csr"))


def dense_rows(n_rows, seed=0, n_features=100):
    """Normal features, of which up to ten decide the label."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    scores = X[:, :10] @ np.linspace(-1, 1, min(n_features, 10))
    return X, (rng.random(n_rows) < expit(scores)).astype(np.int64)


def held_out_loss(scores, y):
    """The mean log-loss of scores, for labels 0 and 1."""
    return float(np.logaddexp(0, (1 - 2 * y) * scores.astype(np.float64)).mean())


def write_rows(X, labels, path, *, implicit_ones=False):
    """Lines of `label column:value ...`, which is both LIBSVM's and Vowpal Wabbit's format."""
    with open(path, "wb") as file:
        for start in range(0, X.shape[0], 200_000):
            part = X[start : start + 200_000]
            cells = pc.binary_join_element_wise(*map(_text, (part.indices, part.data)), ":")
            if implicit_ones:
                cells = pc.if_else(pa.array(part.data == 1), _text(part.indices), cells)
            rows = pc.binary_join(pa.ListArray.from_arrays(part.indptr, cells), " ")
            lines = pc.binary_join_element_wise(_text(labels[start : start + 200_000]), rows, " ")
            file.write("\n".join([*lines.to_pylist(), ""]).encode())


def _text(values):
    return pa.array(values).cast(pa.string())


def adult(folder: Path):
    """Platt's a8a: training rows and labels, then test rows and labels."""
    X, y, X_test, y_test = load_svmlight_files([folder / "adult/a8a", folder / "adult/a8a.t"])
    return _narrow(X), y, _narrow(X_test), y_test


def sms_spam(folder: Path):
    """Word counts of the first 4,000 messages and of the rest."""
    lines = (folder / "sms_spam/SMSSpamCollection").read_text(encoding="utf-8").splitlines()
    labels, texts = zip(*(line.split(None, 1) for line in lines), strict=True)
    X, y = _narrow(CountVectorizer(dtype=np.float64).fit_transform(texts)), np.array(labels)
    return X[:4000], y[:4000], X[4000:], y[4000:]


def mnist_6v7(folder: Path):
    """Raw pixels and digits, for training and for testing."""

    def read(name, header):
        content = gzip.decompress((folder / f"mnist_6v7/{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    def part(name):
        pixels = read(f"{name}-images-idx3", 16).reshape(-1, 784)
        return pixels.astype(np.float32), read(f"{name}-labels-idx1", 8)

    return *part("train"), *part("t10k")


def _narrow(X):
    """liblinear takes 32-bit indices only."""
    parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return scipy.sparse.csr_array(parts, shape=X.shape)
