"""Nested values as JSON plus named arrays, so that nothing stored is ever unpickled."""

import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from sparsedist.arrays import Array
from sparsedist.errors import InputError, StoreError


def encode(value: Any, arrays: dict[str, Array], name: str = "") -> Any:
    """The JSON form of `value`. Its arrays go into `arrays`, under names that begin with `name`.

    What JSON lacks becomes an object with a "$" key that says what it is.
    """

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, f"{name}.{index}") for index, item in enumerate(items)]

    if isinstance(value, np.generic):
        return {"$": "scalar", "dtype": value.dtype.str, "value": encode(value.item(), arrays)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        named = f"{type(value).__module__}:{type(value).__name__}"
        return {"$": "tuple", "items": each(value)} | (
            {} if type(value) is tuple else {"of": named}
        )
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item, arrays, f"{name}.{key}") for key, item in value.items()}
        return {"$": "pairs", "items": each(map(list, value.items()))}
    if scipy.sparse.issparse(value):
        csr = value.tocsr()
        parts = {"data": csr.data, "indices": csr.indices, "indptr": csr.indptr}
        return {"$": "csr", "shape": list(map(int, csr.shape)), **encode(parts, arrays, name)}
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value), arrays, name)
    raise InputError(f"cannot store {name.lstrip('.')}, a {type(value).__name__}")


def decode(tree: Any, arrays: Mapping[str, Array]) -> Any:
    """The value that `encode` turned into `tree` and `arrays`."""
    if isinstance(tree, list):
        return [decode(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    fields = {key: decode(item, arrays) for key, item in tree.items()}
    match fields.get("$"):
        case None:
            return fields
        case "scalar":
            return np.dtype(fields["dtype"]).type(fields["value"])
        case "float":
            return float(fields["value"])
        case "tuple" if "of" in fields:
            return _named_tuple(fields["of"])._make(fields["items"])
        case "tuple":
            return tuple(fields["items"])
        case "pairs":
            return dict(fields["items"])
        case "csr":
            parts = fields["data"], fields["indices"], fields["indptr"]
            return scipy.sparse.csr_array(parts, shape=tuple(fields["shape"]))
        case "array":
            return np.asarray(arrays[fields["name"]]).astype(fields["dtype"], copy=False)
        case "objects":
            return np.array(fields["items"], object)
        case unknown:
            raise StoreError(f"a stored value is of the unknown kind {unknown!r}")


def digest(value: Any, algorithm: Callable[[bytes], Any] = hashlib.sha256) -> str:
    """A hash of everything in `value`."""
    arrays: dict[str, Array] = {}
    hasher = algorithm(json.dumps(encode(value, arrays), sort_keys=True).encode())
    for _, array in sorted(arrays.items()):
        hasher.update(f"{array.shape}".encode())
        hasher.update(fixed_width(array).reshape(-1).view(np.uint8).data)
    return str(hasher.hexdigest()[:32])


def is_text(array: Any) -> bool:
    return array.dtype.kind in "OTU"


def fixed_width(array: Array) -> Array:
    """A C-contiguous array that holds its values itself, rather than pointers to strings."""
    return np.array(array.tolist(), str) if is_text(array) else np.asarray(array, order="C")


def _encode_array(array: Array, arrays: dict[str, Array], name: str) -> Any:
    if array.dtype.kind == "O" and not all(isinstance(item, str) for item in array.flat):
        if array.ndim == 0:
            raise InputError(f"cannot store {name.lstrip('.')}, a {type(array.item()).__name__}")
        return {"$": "objects", "items": encode(array.tolist(), arrays, name)}
    name = re.sub(r"[^A-Za-z0-9_.]", "_", name).lstrip("._") or "array"
    while name in arrays:
        name += "_"
    arrays[name] = array
    dtype = "T" if array.dtype.kind == "T" else array.dtype.str
    return {"$": "array", "name": name, "dtype": dtype}


def _named_tuple(path: str) -> Any:
    """A named tuple class that is loaded already: stored data never causes an import."""
    module, _, name = path.partition(":")
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not (isinstance(found, type) and issubclass(found, tuple) and hasattr(found, "_fields")):
        raise StoreError(f"a stored value is of the unknown kind {path!r}")
    return found
