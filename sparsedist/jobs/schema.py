"""The JSON Schema of a job file, for editors, made from the classes that check one."""

import inspect
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import Any, Literal

from pydantic import BaseModel, create_model
from pydantic.json_schema import GenerateJsonSchema

from sparsedist.ingest import READERS
from sparsedist.jobs.recipes import WITHOUT_MODEL, recipe_for
from sparsedist.jobs.spec import DEFAULT_SEED, Apply, Job, Train
from sparsedist.parameters import Natural, parameter_model
from sparsedist.registry import MODELS, model_class


def job_schema() -> dict[str, Any]:
    """`Job`, with each open part spelt out: a variant for every kind, model type and action."""
    readers = [_variant(resolve_name(path), "kind", kind) for kind, path in READERS.items()]
    model = _any_of(map(_model, MODELS))
    train: Any = create_model(
        "Train",
        __base__=Train,
        model=(model | list[model], ...),  # type: ignore[valid-type]
        options=(_any_of(recipe_for(name).Options for name in MODELS), {}),
    )
    applies = [
        _variant(Apply, "action", action, options=(_any_of(classes), {}))
        for action, classes in _actions().items()
    ]
    job = create_model(
        "Job",
        __base__=Job,
        __doc__=Job.__doc__,
        ingest=(_any_of(readers) | None, None),
        train=(train | None, None),
        apply=(_any_of(applies) | None, None),
    )
    schema = job.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect} | schema


def _model(type_name: str) -> type[BaseModel]:
    estimator: Any = model_class(type_name)
    seed = Natural | None, DEFAULT_SEED
    model = _variant(parameter_model(estimator), "type", type_name, random_state=seed)
    model.__doc__ = (inspect.getdoc(estimator) or "").partition("\n\n")[0]
    return model


def _actions() -> dict[str, list[type]]:
    classes = defaultdict(list, {name: [resolve_name(p)] for name, p in WITHOUT_MODEL.items()})
    for type_name in MODELS:
        for name, action in recipe_for(type_name).actions(model_class(type_name)).items():
            classes[name].append(action)
    return classes


def _variant(base: type[BaseModel], key: str, value: str, **fields: Any) -> type[BaseModel]:
    fields[key] = Literal[value], ...
    return create_model(f"{key}_{value}", __base__=base, __doc__=base.__doc__, **fields)


def _any_of(classes: Iterable[type]) -> Any:
    return reduce(or_, classes)


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        """A list with a validator in front also takes one item by itself."""
        inner = super().function_before_schema(schema)
        return {"anyOf": [inner, inner["items"]]} if "items" in inner else inner
