"""The demo, as a user runs it: Prefect's temporary server, and a two-worker cluster."""

import os
import subprocess
import sys
from pathlib import Path

import sparsedist as sd
from sparsedist.demo import PIECES


def test_the_demo_runs_every_algorithm_and_says_where_the_reports_are(tmp_path):
    command = sys.executable, "-m", "sparsedist", "demo", "out"
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    assert "lacks a picture" not in done.stderr
    assert "Stopping temporary server" not in done.stderr, "the reports have the last word"
    reports = [
        Path(line.strip()) for line in done.stdout.partition("Reports:")[2].split("\n")[1:-1]
    ]
    assert all(report.is_file() for report in reports)
    assert {report.relative_to(tmp_path / "out").parts[0] for report in reports} == set(PIECES)
    folder = tmp_path / "out" / "mixture"
    labels = sd.load(folder / "model").predict(sd.read_zarr(folder / "patches.zarr"))
    assert (labels == sd.read_zarr(folder / "labels.zarr")).all().compute()
