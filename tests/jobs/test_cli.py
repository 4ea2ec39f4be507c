import json
import subprocess
import sys
from pathlib import Path

import pytest

from sparsedist.cli import main


@pytest.fixture
def command(job, monkeypatch, capsys):
    Path("job.yaml").write_text(json.dumps(job))

    def call(line):
        monkeypatch.setattr(sys, "argv", ["sparsedist", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or capsys.readouterr().out

    return call


def test_a_days_work(command):
    assert "Ready to train, apply" in command("check job.yaml")
    assert not Path("model").exists()
    assert "train: version 1 of model" in command("run job.yaml")
    assert "version 2" in command("run job.yaml --set train.model.n_components=[3,4]")
    assert "was rejected" in command("run job.yaml --set train.model.n_components=1")
    store = json.loads(command("inspect model --json"))
    assert [each["status"] for each in store["versions"]] == ["stored", "current", "rejected"]
    assert store["versions"][1]["steps"][0]["parameters"]["n_components"] == [3, 4]
    assert store["url"] in command("inspect model")
    assert Path(command("report model").strip()).is_file()
    assert "Version 1 is now current" in command("rollback model")
    assert "try the input of version 3" in command("readmit model 3")
    assert "Version 3 is now current" in command("promote model 3")
    assert "Version 2 is now current" in command("rollback model --to 2")


def test_a_remote_report_opens_from_a_copy(command, monkeypatch, tmp_path):
    store, opened = f"memory://{tmp_path.name}/model", []
    command(f"run job.yaml --set train.output={store}")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("typer.launch", opened.append)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    command(f"report {store}")
    assert "Accepted" in Path(*opened).read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run typo.yaml", "Error: there is no job file at typo.yaml"),
        ("run job.yaml --date tomorrow", "must be written YYYY-MM-DD"),
        ("run job.yaml --set train", "lacks a value"),
        ("run job.yaml --set train.input={date}.zarr --date 2026-01-02", "at 2026-01-02.zarr"),
        ("inspect x.zarr", "no committed store"),
        ("rollback nowhere", "no committed store"),
    ],
)
def test_a_mistake_is_one_message(command, line, message):
    assert message in command(line)


@pytest.mark.parametrize(
    ("code", "heavy"),
    [("import sparsedist.cli", "numpy"), ("import sparsedist.jobs.running", "prefect")],
)
def test_imports_stay_light(code, heavy):
    subprocess.run(
        [sys.executable, "-c", f"{code}, sys; assert {heavy!r} not in sys.modules"], check=True
    )
