"""Every example job file, and every Python example in the manual, runs."""

import re
from pathlib import Path

import pytest

from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job
from sparsedist.storage.places import list_files
from tests.example_data import CONFIGS, write_example_data

ROOT = CONFIGS.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
RUNS_AFTER = {"ratings-predict": "ratings"}


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.yaml")))
def test_example_job(name, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    write_example_data("data")
    if name in RUNS_AFTER:
        run_job(load_job(CONFIGS / f"{RUNS_AFTER[name]}.yaml"))
    job = load_job(CONFIGS / f"{name}.yaml")
    assert all(result.changed for result in run_job(job))
    assert list_files(job.apply.output)
    assert "lacks a picture" not in caplog.text
    assert not any(result.changed for result in run_job(job))


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", sorted(filter(examples, PAGES)), ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([^):#]+)[)#]", p.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not Path(page.parent, link).exists()]
