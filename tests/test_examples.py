"""Every example job file runs, and so does every example in the manual that can run here."""

import re
import shlex
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from sparsedist.cli import app
from sparsedist.jobs.loading import load_job, parse_yaml
from sparsedist.jobs.running import STEPS, run_job
from sparsedist.jobs.schema import job_schema
from sparsedist.storage.places import list_files
from tests.example_data import CONFIGS, DATE, ROOT, blocks, write_example_data

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUNS_AFTER = {"ratings-predict": "ratings"}
EXAMPLE_JOBS = [parse_yaml(path.read_text(), path.name) for path in CONFIGS.glob("*.yaml")]


@pytest.fixture
def _beside_example_data(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    write_example_data("data")
    yield
    assert not [each for each in caplog.get_records("call") if "lacks a picture" in each.message]


@pytest.mark.usefixtures("_beside_example_data")
@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.yaml")))
def test_example_job(name):
    if name in RUNS_AFTER:
        run_job(load_job(CONFIGS / f"{RUNS_AFTER[name]}.yaml"))
    job = load_job(CONFIGS / f"{name}.yaml")
    assert all(result.changed for result in run_job(job))
    assert list_files(job.apply.output)
    assert not any(result.changed for result in run_job(job))


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(job_schema())


@pytest.mark.usefixtures("_beside_example_data")
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, validator):
    """The flows' example is run in tests/flows, and Dask's settings in tests/deploy."""
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "yaml" and "distributed" not in (job := parse_yaml(text, page.name)):
            validator.validate(job)
            if job.keys() & set(STEPS) and job not in EXAMPLE_JOBS:
                Path("job.yaml").write_text(text.replace("s3://bucket", "data/bucket"))
                assert run_job(load_job("job.yaml", date=DATE))[-1].changed
        elif language == "sh":
            for line in text.splitlines():
                run_line(shlex.split(line, comments=True))


def run_line(words):
    match words:
        case ["sparsedist", "demo" | "compile", *_]:
            pass  # These take minutes, and tests/flows runs the demo.
        case ["sparsedist", *arguments, ">", file]:
            Path(file).write_text(call(arguments))
        case ["sparsedist", *arguments]:
            call(arguments)
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def call(arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([^):#]+)[)#]", p.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not Path(page.parent, link).exists()]
