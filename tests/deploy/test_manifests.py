"""Each manifest against its schema. A planted mistake shows that each check can fail."""

import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from sparsedist import __version__
from sparsedist.jobs.loading import load_job

DEPLOY = Path(__file__).parents[2] / "deploy"


def documents(path):
    return list(YAML(typ="safe").load_all(path.read_text()))


def closed(schema):
    """Kubernetes drops unknown fields of a custom resource silently; here they are errors."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


def assert_valid_until_misspelt(document, schema, key):
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(json.dumps(document).replace(f'"{key}"', '"typo"')), schema)


def test_compose_file():
    [compose] = documents(DEPLOY / "compose.yaml")
    schema = files("check_jsonschema") / "builtin_schemas" / "vendor" / "compose-spec.json"
    assert_valid_until_misspelt(compose, json.loads(schema.read_text()), "restart")
    ports = [port for service in compose["services"].values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


@pytest.mark.parametrize("resource", documents(DEPLOY / "kubernetes" / "prefect-worker.yaml"))
def test_kubernetes_resources(resource):
    kubernetes_validate.validate(resource, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(resource | {"typo": 1}, "1.33", strict=True)


def test_the_dask_operators_cluster():
    cluster = load_job(DEPLOY / "kubernetes" / "job.yaml").cluster.options["custom_cluster_spec"]
    package = Path(str(files("dask_kubernetes")))
    [definition] = documents(next(package.rglob("crds/daskcluster.yaml")))
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert_valid_until_misspelt(cluster["spec"], closed(schema), "envFrom")


def test_images_are_named_for_this_release():
    texts = [path.read_text() for path in DEPLOY.rglob("*") if path.is_file()]
    assert set(re.findall(r"sparsedist:(\d[\w.]*)", "".join(texts))) == {__version__}
