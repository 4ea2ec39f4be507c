"""What a linear model's columns mean: the ingest's recipe, and readable names."""

from typing import Any

import numpy as np

from sparsedist.ingest.features import same_features
from sparsedist.storage.datasets import Dataset


def feature_space(data: Dataset) -> dict[str, Any]:
    """All that decides which column a value of a raw file goes to."""
    return {"recipe": data.attributes.get("recipe"), "width": data.X.shape[1]}


def same_space(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether columns keep their meaning. LIBSVM files may bring more of them."""
    if old["recipe"] and new["recipe"]:
        return same_features(old["recipe"], new["recipe"]) and new["width"] >= old["width"]
    return old == new


def same_setting(old: dict[str, Any], new: dict[str, Any], *names: str) -> bool:
    """Whether two feature spaces were read alike in these respects, which leave X as it is."""
    return all((old["recipe"] or {}).get(name) == (new["recipe"] or {}).get(name) for name in names)


def names_in_use(model: Any, data: Dataset, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """The known names of the columns with a weight, which may come from files long gone."""
    names = dict(zip(earlier["columns"].tolist(), earlier["names"], strict=True)) if earlier else {}
    used = np.asarray(np.atleast_2d(model.coef_).any(axis=0))
    if (given := data.arrays.get("feature_names", data.arrays.get("column_ids"))) is not None:
        columns = np.asarray(data.arrays.get("feature_index", np.arange(len(given))))
        wanted = used[columns]
        names |= zip(columns[wanted].tolist(), np.asarray(given)[wanted].tolist(), strict=True)
    kept = sorted(column for column in names if used[column])
    texts = np.array([names[column] for column in kept], np.dtypes.StringDType())
    return {"columns": np.array(kept, np.int64), "names": texts}


def weight_table(
    model: Any, extras: dict[str, Any], most: int | None = None
) -> dict[str, list[Any]]:
    """The non-zero weights by falling magnitude, after the intercepts, which have no column."""
    coef, stored = np.atleast_2d(model.coef_), extras.get("names")
    names = dict(zip(stored["columns"].tolist(), stored["names"], strict=True)) if stored else {}
    # A LIBSVM feature is best known by its number in the file.
    base = ((extras.get("features") or {}).get("recipe") or {}).get("index_base") or 0
    vectors, columns = np.nonzero(coef)
    order = np.argsort(-np.abs(coef[vectors, columns]), kind="stable")[:most]
    vectors, columns = vectors[order], columns[order]
    table = {
        "feature": ["(intercept)"] * len(coef)
        + [names.get(column, str(column + base)) for column in columns.tolist()],
        "column": [None] * len(coef) + columns.tolist(),
        "weight": np.append(model.intercept_, coef[vectors, columns]).tolist(),
    }
    if len(coef) > 1:
        return {"class": model.classes_[np.append(np.arange(len(coef)), vectors)].tolist()} | table
    return table
