"""Read a job file, and apply a run's overrides and date."""

import copy
import datetime as dt
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from sparsedist.arrays import map_leaves
from sparsedist.errors import InputError
from sparsedist.jobs.spec import Job
from sparsedist.storage import places

JobSource = str | Mapping[str, Any]
When = dt.datetime | dt.date | str | None

_MAX_BYTES = 2**20
# YAML aliases let a small file stand for a huge job.
_MAX_VALUES = 2**19
_MESSAGES = {
    "extra_forbidden": "unknown key",
    "missing": "missing",
    "model_type": "must be a mapping, such as {key: value}",
    "string_type": "must be text: put a number or a date in quotes",
}
_YAML_HINTS = {
    "'\\t'": ". Indent with spaces",
    "undefined alias": ". Put a path that starts with * in quotes",
    "expected <block end>": ". Check the indentation, and put a path that starts with { in quotes",
    "expected ',' or '}'": ". Within { }, put a path that holds {date} in quotes",
}


def load_job(
    source: JobSource | places.Url, overrides: Mapping[str, Any] | None = None, date: When = None
) -> Job:
    """A validated job, from a file's URL or from its content as a mapping.

    Each override changes one setting, and may be nested or dotted: `{"train.model.tol": 0.1}`.
    `date`, by default now, replaces `{date}`; a time is first turned into the job's time zone.
    """
    name = "the job" if isinstance(source, Mapping) else places.redact(source)
    content = dict(source) if isinstance(source, Mapping) else _read(source)
    if not isinstance(content, dict):
        raise InputError(f"{name} must be a mapping with ingest, train or apply sections")
    content = _unshared(content, name)
    for path, value in _flattened(overrides or {}):
        _assign(content, path, copy.deepcopy(value))
    map_leaves(_refuse_credentials, content)
    try:
        day = _day(date, Job.model_validate(content).timezone)
        dated = map_leaves(lambda x: x.replace("{date}", day) if isinstance(x, str) else x, content)
        return Job.model_validate(dated)
    except ValidationError as error:
        details = describe_errors(error)
    if isinstance(train := content.get("train"), dict) and not isinstance(train.get("model"), list):
        details = details.replace("train.model.0", "train.model")
    raise InputError(f"{name} is not valid:\n{details}")


def parse_yaml(text: str | bytes, name: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError) as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it nests too deeply")
        where = f", line {mark.line + 1}" if mark else ""
        hint = next((hint for sign, hint in _YAML_HINTS.items() if sign in problem), "")
        raise InputError(f"{name}{where}: {problem}{hint}") from None
    except (ValueError, KeyError):
        raise InputError(f"{name} has an impossible date or tagged value: quote it") from None


def describe_errors(error: ValidationError, prefix: str = "") -> str:
    return "\n".join(
        f"  {'.'.join(filter(None, [prefix, *map(str, each['loc'])])) or 'job'}: "
        + _MESSAGES.get(each["type"], each["msg"].removeprefix("Value error, "))
        for each in error.errors()
    )


def _read(url: places.Url) -> Any:
    fs, path = places.locate(url)
    if not fs.isfile(path):
        raise InputError(f"there is no job file at {places.redact(url)}")
    if fs.size(path) > _MAX_BYTES:
        raise InputError(f"{places.redact(url)} is over the limit of 1 MiB for a job file")
    return parse_yaml(fs.cat_file(path), places.redact(url))


def _unshared(content: dict[str, Any], name: str) -> Any:
    """A copy in which no two keys share a value, so that an override changes one place."""
    budget = iter(range(_MAX_VALUES))

    def copied(value: Any) -> Any:
        next(budget)
        if isinstance(value, Mapping):
            return {key: copied(item) for key, item in value.items()}
        return [copied(item) for item in value] if isinstance(value, list | tuple) else value

    try:
        return copied(content)
    except (StopIteration, RecursionError):
        raise InputError(f"{name} expands to over {_MAX_VALUES:,} values") from None


def _flattened(overrides: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in overrides.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _assign(content: Any, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    try:
        for key in parents:
            if isinstance(content, dict) and content.get(key) is None:
                content[key] = {}
            content = content[int(key) if isinstance(content, list) else key]
        content[int(last) if isinstance(content, list) else last] = value
    except (IndexError, TypeError, ValueError):
        hint = "; number a list's items from 0" if isinstance(content, list) else ""
        raise InputError(f"cannot set {path}: the job has no such place{hint}") from None


def _refuse_credentials(leaf: Any) -> None:
    if isinstance(leaf, str) and re.search(r"://[^\s/@:]*:[^\s@]+@", leaf):
        raise InputError(f"{places.redact(leaf)} holds a password: put it in the environment")


def _day(date: When, zone: dt.tzinfo) -> str:
    if isinstance(date, str):
        try:
            date = dt.date.fromisoformat(date)
        except ValueError:
            raise InputError(f"the date {date!r} must be written YYYY-MM-DD") from None
    date = date or dt.datetime.now(dt.UTC)
    if isinstance(date, dt.datetime):
        date = (date.astimezone(zone) if date.tzinfo else date).date()
    return date.isoformat()
