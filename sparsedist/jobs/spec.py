"""The schema of a job file."""

import re
from difflib import get_close_matches
from inspect import signature
from pkgutil import resolve_name
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from sparsedist.estimator import Estimator
from sparsedist.ingest import READERS
from sparsedist.ingest.reader import Reader
from sparsedist.jobs.recipes import recipe_for
from sparsedist.jobs.recipes.recipe import Recipe
from sparsedist.parameters import Count, NonNegative, Positive, check_parameters
from sparsedist.registry import model_class

DEFAULT_SEED = 0
Place = Annotated[str, Field(min_length=1)]
# Taken as it stands, such a path would be a new folder, and the same one every night.
_UNFILLED = re.compile(r"\$?\{(?!date\})[^{}/]*\}|(?<![^/])\$[A-Z][A-Z_0-9]*")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Model(BaseModel):
    """A model's `type`, and beside it the estimator's parameters."""

    model_config = ConfigDict(extra="allow")
    type: str

    def build(self) -> Estimator:
        estimator = model_class(self.type)
        parameters = {"random_state": DEFAULT_SEED, **(self.model_extra or {})}
        known = signature(estimator).parameters
        if unknown := next((name for name in parameters if name not in known), None):
            near = " or ".join(get_close_matches(unknown, known, n=2))
            hint = f"did you mean {near}?" if near else f"it takes {', '.join(known)}"
            raise ValueError(f"{self.type} has no parameter {unknown}; {hint}")
        check_parameters(estimator, parameters)
        return estimator(**parameters)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build().check_parameters()
        return self


class Gate(Section):
    """When a new version may become current."""

    margin: NonNegative = Field(
        default=0.05, description="How much worse its held-out loss may be."
    )
    holdout: float = Field(
        default=0.02, ge=0, le=0.5, description="The share of data never learnt."
    )


class Train(Section):
    input: Place | None = Field(None, description="A data set or Zarr. Default: ingest.output.")
    model: Annotated[
        list[Model],
        BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
        Field(min_length=1),
    ]
    output: Place
    options: dict[str, Any] = {}
    gate: Gate = Gate()
    keep: Count | None = Field(None, description="Delete all but so many newest versions.")

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.model[-1].type)

    def build(self) -> list[Estimator]:
        return [model.build() for model in self.model]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for model in self.model[:-1]:
            if not hasattr(model_class(model.type), "transform"):
                raise ValueError(f"{model.type} has no transform, so it can only end a chain")
        # Nested, so that a mistake is named by its whole path.
        create_model("Train", options=self.recipe.Options).model_validate({"options": self.options})
        return self


class Apply(Section):
    action: str
    options: dict[str, Any] = {}
    input: Place | None = Field(None, description="Default: train.input, or ingest.output.")
    model: Place | None = Field(None, description="A model store. Default: train.output.")
    version: Count | None = Field(None, description="The model's. Default: the current one.")
    output: Place


class Cluster(Section):
    """Worker processes on this machine, a running scheduler, or any Dask cluster class."""

    n_workers: Count | None = None
    threads_per_worker: Count | None = None
    memory_limit: str | Count | None = Field(None, description="For each worker.")
    address: str | None = None
    cluster_class: str | None = Field(None, alias="class")
    options: dict[str, Any] = {}
    timeout: Positive = Field(300, description="Seconds to wait for the scheduler or a worker.")

    def sizing(self) -> dict[str, Any]:
        fields = {"n_workers", "threads_per_worker", "memory_limit"}
        return self.model_dump(include=fields, exclude_none=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.address and (self.cluster_class or self.sizing()):
            raise ValueError("address joins a running cluster, so it takes no class and no sizes")
        if isinstance(self.memory_limit, str) and self.memory_limit != "auto":
            from dask.utils import parse_bytes

            parse_bytes(self.memory_limit)
        return self


def _reader(section: Any) -> Any:
    if not isinstance(section, dict):
        return section
    if not isinstance(kind := section.get("kind"), str) or kind not in READERS:
        raise ValueError(f"kind must be one of {', '.join(READERS)}")
    return resolve_name(READERS[kind]).model_validate(section)


class Job(Section):
    """The sections that are present run in order: ingest, train, apply."""

    ingest: Annotated[Reader | None, BeforeValidator(_reader)] = None
    train: Train | None = None
    apply: Apply | None = None
    cluster: Cluster | None = None
    timezone: ZoneInfo = Field(ZoneInfo("UTC"), description="The zone in which {date} is taken.")
    secrets: dict[str, str] = Field(
        {}, description="Environment variables, each with the Prefect Secret block that fills it."
    )

    @model_validator(mode="after")
    def _link_sections(self) -> Self:
        if not (self.ingest or self.train or self.apply):
            raise ValueError("a job needs at least one of ingest, train and apply")
        for section in (self.ingest, self.train, self.apply):
            if section and (unfilled := _UNFILLED.search(section.output)):
                raise ValueError(f"an output holds {unfilled[0]}, but only {{date}} is filled in")
        source = self.ingest.output if self.ingest else None
        for name, section in (("train", self.train), ("apply", self.apply)):
            if section is not None:
                source = section.input = section.input or source
                if source is None:
                    raise ValueError(f"{name}.input is missing")
        if self.apply and self.train:
            self.apply.model = self.apply.model or self.train.output
        return self
