import json

import pytest
from jsonschema import Draft202012Validator

from sparsedist.errors import InputError
from sparsedist.jobs.applying import find_action
from sparsedist.jobs.loading import load_job, parse_yaml
from sparsedist.jobs.schema import job_schema
from tests.example_data import CONFIGS


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := job_schema())
    return Draft202012Validator(schema)


def test_the_committed_schema_is_current(validator):
    committed = json.loads((CONFIGS / "job.schema.json").read_text())
    assert committed == validator.schema, "run `make schema`"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_job_fits_the_schema(validator, path):
    validator.validate(parse_yaml(path.read_text(), path.name))


def check(content):
    job = load_job(content)
    find_action(job.apply, job.train.model[-1].type)


@pytest.mark.parametrize(
    ("old", "new", "valid"),
    [
        ("train:", "trian:", False),
        ("kind: ratings", "kind: images", False),
        ("row: user", "rows: user", False),
        ("soft_impute", "softimpute", False),
        ("clip: true", "clips: true", False),
        ("clip: true", "n_components: 3", False),
        ("clip: true", "max_rank: 0", False),
        ("clip: true", "center: median", False),
        ("action: recommend", "action: recomend", False),
        ("{n: 10}", "{n: ten}", False),
        ("{n: 10}", "{n_neighbors: 10}", False),
        ("clip: true", "alpha: [2, 0.5]", True),
        ("kind: ratings", "kind: ratings\n  missing: -1", True),
        ("kind: ratings", "kind: ratings\n  missing: [-1, none]", True),
        ("kind: ratings", "kind: ratings\n  separator: tab", True),
        ("train:", "cluster: {class: a.B, memory_limit: 1GB}\ntimezone: Asia/Tokyo\ntrain:", True),
    ],
)
def test_the_schema_agrees_with_the_jobs_own_checks(validator, old, new, valid):
    text = (CONFIGS / "ratings.yaml").read_text()
    assert old in text
    content = parse_yaml(text.replace(old, new), "job")
    assert validator.is_valid(content) == valid
    if valid:
        check(content)
    else:
        with pytest.raises(InputError):
            check(content)
