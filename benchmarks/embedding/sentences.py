"""Real sentence embeddings: all-MiniLM-L6-v2 on SMS messages and on installed packages' docstrings.

They are made on first use, in a few minutes, and cached in pieces.
"""

import re
import sysconfig
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED_DATA

_MODEL = "Xenova/all-MiniLM-L6-v2"
_PACKAGES = "sklearn", "scipy", "numpy", "pandas", "matplotlib", "dask", "distributed", "xarray"
_CACHE = Path.home() / ".cache" / "sparsedist-benchmarks" / "sentences"
_COUNT, _PIECE, _BATCH = 20_000, 2500, 50


def embeddings() -> np.ndarray:
    """(20,000, 384) unit rows."""
    paths = [_CACHE / f"{start}.npy" for start in range(0, _COUNT, _PIECE)]
    if not all(path.exists() for path in paths):
        _CACHE.mkdir(parents=True, exist_ok=True)
        sentences = list(islice(_distinct(), _COUNT))
        for index, path in enumerate(paths):
            if not path.exists():
                np.save(path, _embed(sentences[index * _PIECE : (index + 1) * _PIECE]))
    return np.random.default_rng(0).permutation(np.concatenate([np.load(path) for path in paths]))


def _distinct() -> Iterator[str]:
    seen = set()
    for sentence in _sentences():
        if sentence.lower() not in seen:
            seen.add(sentence.lower())
            yield sentence


def _sentences() -> Iterator[str]:
    messages = (SHARED_DATA / "sms_spam" / "SMSSpamCollection").read_text(errors="replace")
    yield from (line.split(maxsplit=1)[1] for line in messages.splitlines())
    for package in _PACKAGES:
        for path in sorted(Path(sysconfig.get_path("purelib"), package).rglob("*.py")):
            if "tests" not in path.parts:
                for docstring in path.read_text().split('"""')[1::2]:
                    text = " ".join(docstring.split())
                    yield from re.findall(r"[A-Z][a-z]+ [\w ,'`()-]{15,140}\.", text)


def _embed(sentences: list[str]) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json")).compile()
    options = SessionOptions()
    options.intra_op_num_threads = 1
    model = InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"), options)
    # Batches of like length waste little on padding.
    sentences, pooled = sorted(sentences, key=len), []
    for start in range(0, len(sentences), _BATCH):
        encoded = tokenizer.encode_batch(sentences[start : start + _BATCH])
        ids, mask = np.array([[each.ids, each.attention_mask] for each in encoded]).swapaxes(0, 1)
        ids, mask = ids[:, mask.any(axis=0)], mask[:, mask.any(axis=0)]
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        pooled.append((model.run(None, inputs)[0] * mask[..., None]).sum(axis=1))
    X = np.concatenate(pooled).astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)
