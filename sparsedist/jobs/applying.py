"""The apply step: run an action, and put its result in place."""

import time
from pkgutil import resolve_name

from pydantic import ValidationError

from sparsedist.errors import InputError
from sparsedist.jobs.actions import Action
from sparsedist.jobs.loading import describe_errors
from sparsedist.jobs.recipes import WITHOUT_MODEL, recipe_for
from sparsedist.jobs.results import Result
from sparsedist.jobs.source import Source
from sparsedist.jobs.spec import Apply
from sparsedist.jobs.trained import Trained
from sparsedist.registry import model_class
from sparsedist.storage.encoding import digest
from sparsedist.storage.models import read_summary
from sparsedist.storage.outputs import is_up_to_date, staged
from sparsedist.storage.versions import Version, VersionedStore


def apply(spec: Apply, input_version: int | None = None) -> Result:
    assert spec.input is not None
    began, source = time.monotonic(), Source(spec.input, input_version)
    version = VersionedStore(spec.model, "model").get(spec.version) if spec.model else None
    settings = spec.model_dump(mode="json", include={"action", "options"})
    action = find_action(spec, last_type(version) if version else None)
    inputs = [each.fingerprint for each in (source, *map(Source, action.also_reads()))]
    fingerprint = digest([settings, inputs, version and version.prefix])
    if is_up_to_date(spec.output, fingerprint):
        return Result("apply", False, f"nothing to do: {spec.output} is up to date", {})
    trained = Trained.read(version) if version else None
    if trained and trained.feature_names is not None and source.is_zarr:
        source.dataset = source.dataset.with_features(trained.feature_names)
    with staged(spec.output, fingerprint) as staging:
        figures = action.write(trained, source, staging)
    figures |= {"model version": version.number} if version else {}
    figures["seconds"] = round(time.monotonic() - began, 2)
    return Result("apply", True, f"{spec.action} wrote {spec.output}", figures)


def last_type(version: Version) -> str:
    """The type of the model that ends a stored chain."""
    return str(read_summary(version.url)["steps"][-1]["type"])


def find_action(spec: Apply, type_name: str | None) -> Action:
    """The job's action with its options, for a model of this type or for none."""
    own = recipe_for(type_name).actions(model_class(type_name)) if type_name else {}
    if spec.action not in own and (type_name or spec.action not in WITHOUT_MODEL):
        subject = f"a {type_name} model" if type_name else "a job without apply.model"
        choices = ", ".join(own or WITHOUT_MODEL)
        raise InputError(f"apply.action is {spec.action!r}, but {subject} can only do: {choices}")
    action: type[Action] = own.get(spec.action) or resolve_name(WITHOUT_MODEL[spec.action])
    try:
        found = action.model_validate(spec.options)
    except ValidationError as error:
        details = describe_errors(error, "apply.options")
        raise InputError(f"the options of {spec.action} are not valid:\n{details}") from None
    found.check_output(spec.output)
    return found
