"""The train step: fit, judge, report and commit the next version of a model."""

import time
import warnings
from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from sparsedist.engine.loop import keeping_checkpoints
from sparsedist.engine.progress import timing
from sparsedist.errors import ConflictError, GateError, StoreError
from sparsedist.jobs.recipes.recipe import Training
from sparsedist.jobs.report import write_report
from sparsedist.jobs.results import Result, scalars, show
from sparsedist.jobs.retention import tidy
from sparsedist.jobs.retrying import redo_on_conflict
from sparsedist.jobs.spec import Train
from sparsedist.jobs.trained import Trained
from sparsedist.storage import places
from sparsedist.storage.datasets import Dataset, open_dataset
from sparsedist.storage.encoding import digest
from sparsedist.storage.versions import Draft, Version, VersionedStore


@redo_on_conflict
def train(spec: Train, input_version: int | None = None) -> Result:
    assert spec.input is not None
    began, recipe = time.monotonic(), spec.recipe
    data, store = open_dataset(spec.input, input_version), VersionedStore(spec.output, "model")
    draft, versions = store.draft(), store.versions()
    rejected = [version for version, action in versions.values() if action == "reject"]
    skipped = frozenset(source for version in rejected for source in version.sources)
    fingerprint = _fingerprint(spec, data, draft, skipped)
    checkpoints = f"{store.url}/checkpoints/{fingerprint}"

    # The newest version counts too: a rerun must not undo a rollback, nor retry a rejection.
    for version, action in () if recipe.incremental else reversed(versions.values()):
        decides = version == draft.base or version.number == max(versions)
        if decides and version.fingerprint == fingerprint and action != "readmit":
            places.discard(checkpoints)
            if action == "reject":
                raise _rejection(spec, version)
            return _unchanged(spec, store, version, "was trained on this input with these settings")

    previous = Trained.read(draft.base) if draft.base else None
    models = spec.build()
    for model in models:
        if getattr(model, "checkpoint", "") is None:
            model.set_params(checkpoint=checkpoints)
    options = recipe.Options.model_validate(spec.options)
    with (
        _yielding_to_a_winner(store, versions.keys()),
        keeping_checkpoints(),
        warnings.catch_warnings(),
        timing() as stages,
    ):
        # The result says so instead.
        warnings.simplefilter("ignore", ConvergenceWarning)
        trained = recipe.train(
            Training(models, data, previous, options, spec.gate.holdout, skipped)
        )
    if trained is None:
        return _unchanged(spec, store, draft.base, "has learnt all the files")

    _add_common_metrics(trained, data, time.monotonic() - began, stages)
    verdict = _verdict(spec, trained)
    try:
        trained.write(draft.url)
        write_report(store.report_url(draft.url), spec, data, trained, previous, verdict)
    except BaseException:
        places.discard(draft.url)
        raise
    version = store.commit(
        draft,
        fingerprint,
        # A version that was judged against another must not replace a third unjudged.
        builds_on_base=recipe.builds_on_previous(models) or trained.comparison is not None,
        rejection=verdict,
        sources=trained.sources if verdict else (),
    )
    places.discard(checkpoints)
    tidy(store, spec.keep)
    if version.rejection:
        raise _rejection(spec, version)
    message = f"version {version.number} of {spec.output}"
    if trained.metrics.get("converged") is False:
        message += "; the fit stopped at max_iter before converging"
    return Result("train", True, message, _where(store, version) | scalars(trained.metrics))


@contextmanager
def _yielding_to_a_winner(store: VersionedStore, known: Set[int]) -> Iterator[None]:
    """A run that commits the same work first deletes the checkpoint files that this one uses."""
    try:
        yield
    except (StoreError, FileNotFoundError) as error:
        if store.versions().keys() <= known:
            raise
        raise ConflictError("another run has committed a version meanwhile") from error


def _fingerprint(spec: Train, data: Dataset, draft: Draft, skipped: frozenset[str]) -> str:
    settings = spec.model_dump(mode="json", exclude={"input", "output", "keep"})
    history = [draft.base and draft.base.prefix, sorted(skipped)] if spec.recipe.incremental else []
    return digest([settings, data.fingerprint, history])


def _add_common_metrics(
    trained: Trained, data: Dataset, seconds: float, stages: dict[str, float]
) -> None:
    metrics = {"rows": data.X.shape[0]}
    if iterative := [model for model in trained.models if hasattr(model, "converged_")]:
        metrics["iterations"] = sum(int(model.n_iter_) for model in iterative)
        metrics["converged"] = all(model.converged_ for model in iterative)
    trained.metrics = metrics | trained.metrics | {"seconds": round(seconds, 2)}
    stages = stages | {"the rest": seconds - sum(stages.values())}
    trained.metrics["timings"] = [{"stage": k, "seconds": round(v, 2)} for k, v in stages.items()]


def _verdict(spec: Train, trained: Trained) -> str | None:
    """The quality gate: why the new version must not become current, or None."""
    if faults := spec.recipe.faults(trained):
        return f"it is not sound: {'; '.join(faults)}"
    if trained.comparison is None:
        return None
    name, new, current = trained.comparison
    if new <= current * (1 + spec.gate.margin):
        return None
    return (
        f"its {name} is {show(new)} against the current version's {show(current)}, "
        f"over the margin of {spec.gate.margin:.1%}"
    )


def _rejection(spec: Train, version: Version) -> GateError:
    return GateError(
        f"version {version.number} of {spec.output} was rejected, and the current version stays: "
        f"{version.rejection}. To use it anyway: sparsedist promote {spec.output} {version.number}"
    )


def _unchanged(spec: Train, store: VersionedStore, version: Version | None, reason: str) -> Result:
    if version is None:
        return Result("train", False, "nothing to do: there is nothing to learn", {})
    message = f"nothing to do: version {version.number} of {spec.output} {reason}"
    return Result("train", False, message, _where(store, version))


def _where(store: VersionedStore, version: Version) -> dict[str, Any]:
    return {"version": version.number, "report": store.report_url(version.url)}
