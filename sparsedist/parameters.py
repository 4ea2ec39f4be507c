"""Check arguments against their annotations, which also give job files their schema."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import SkipJsonSchema

from sparsedist.errors import InputError

Count: TypeAlias = Annotated[int, Field(ge=1)]
Natural: TypeAlias = Annotated[int, Field(ge=0)]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction: TypeAlias = Annotated[float, Field(gt=0, lt=1)]
Seed: TypeAlias = Natural | SkipJsonSchema[np.random.RandomState | np.random.Generator] | None
Url: TypeAlias = str | SkipJsonSchema[PathLike[str]]


@cache
def parameter_model(function: Callable[..., Any]) -> type[BaseModel]:
    """A pydantic model of the annotated parameters of a function or class."""
    fields: dict[str, Any] = {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in inspect.signature(function, eval_str=True).parameters.items()
    }
    config = ConfigDict(strict=True, extra="forbid", arbitrary_types_allowed=True)
    return create_model(function.__name__, __config__=config, **fields)


def check_parameters(function: Callable[..., Any], values: Mapping[str, Any]) -> None:
    """Raise an `InputError` that names each of `values` that `function` cannot take."""
    try:
        parameter_model(function).model_validate({k: _plain(v) for k, v in values.items()})
    except ValidationError as error:
        # A union gives one complaint for each of its members.
        complaints: dict[str, list[str]] = {}
        for each in error.errors():
            complaints.setdefault(str(each["loc"][0]), []).append(each["msg"])
        lines = [
            f"{name}={values.get(name)!r:.60}: " + ", or ".join(dict.fromkeys(messages)).lower()
            for name, messages in complaints.items()
        ]
        raise InputError(f"{function.__name__} cannot take " + "; ".join(lines)) from None


def draw_seed(random_state: Seed) -> int:
    """One integer from any of the forms that `random_state` takes."""
    if random_state is None:
        return int(np.random.randint(2**31))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return int(random_state)


def _plain(value: Any) -> Any:
    """NumPy scalars as Python's own and short sequences as lists, as strict validation wants."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim <= 1):
        return value.tolist()
    if type(value) in (list, tuple, range):
        return [_plain(item) for item in value]
    return value
