"""A model version: a plain Zarr group of arrays, with everything else in its attributes."""

from typing import Any, NamedTuple

from sparsedist.arrays import Array
from sparsedist.errors import StoreError
from sparsedist.storage import places
from sparsedist.storage.encoding import decode, digest, encode
from sparsedist.storage.nodes import MARK, check_format, create_group, guarded, open_node, read_rows
from sparsedist.storage.writing import write_array


class StoredModel(NamedTuple):
    steps: list[dict[str, Any]]  # the type, parameters and fitted attributes of each in a chain
    metrics: dict[str, Any]
    extras: dict[str, Any]  # what a job keeps with the model: ids, a ledger, a hashing recipe


def write_model(url: str, model: StoredModel) -> None:
    arrays: dict[str, Array] = {}
    steps = []
    for index, step in enumerate(model.steps):
        prefix = f"step{index}" if len(model.steps) > 1 else ""
        parameters = encode(step["parameters"], arrays, f"{prefix}.parameters")
        fitted = encode(step["fitted"], arrays, prefix)
        steps.append({"type": step["type"], "parameters": parameters, "fitted": fitted})
    content = {
        "steps": steps,
        "metrics": encode(model.metrics, arrays, "metrics"),
        "extras": encode(model.extras, arrays, "extras"),
    }
    for name, array in arrays.items():
        write_array(array, f"{url}/{name}")
    # Chunks carry their own checksums; this one covers the numbers kept in the attributes.
    create_group(url, {"model": content, "checksum": digest(content)})


def read_model(url: str) -> StoredModel:
    group, content = _open(url)
    return StoredModel(**decode(content, _Arrays(group, url)))


def read_summary(url: str) -> dict[str, Any]:
    """The steps' types and parameters and the metrics, as JSON, without reading any array."""
    content = _open(url)[1]
    steps = [{key: step[key] for key in ("type", "parameters")} for step in content["steps"]]
    return {"steps": steps, "metrics": content["metrics"]}


def _open(url: str) -> tuple[Any, Any]:
    if (group := open_node(url)) is None:
        raise StoreError(f"the model at {places.redact(url)} is missing")
    ours = group.attrs.get(MARK, {})
    check_format(ours.get("format", 0), url)
    if "model" not in ours or digest(ours["model"]) != ours.get("checksum"):
        raise StoreError(f"{places.redact(url)}/zarr.json is damaged: its checksum is wrong")
    return group, ours["model"]


class _Arrays(dict[str, Array]):
    """Reads each array of a group when it is asked for."""

    def __init__(self, group: Any, url: str) -> None:
        self._group, self._url = group, url

    def __missing__(self, name: str) -> Array:
        if (array := self._group.get(name)) is None:
            raise StoreError(f"the array {name} of {places.redact(self._url)} is missing")
        return read_rows(guarded(array))
