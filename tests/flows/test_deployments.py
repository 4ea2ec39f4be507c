"""The shipped deployments, on a real Prefect server and worker, with Dask and S3."""

import json
import os
from pathlib import Path

import psutil
import pytest

import sparsedist as sd
from sparsedist.storage import places
from tests.example_data import DATE, blocks, write_example_data
from tests.mixture.data import blobs

DEPLOYMENTS = Path(__file__).parents[2] / "deploy" / "prefect.yaml"
SECRET = "a-secret-from-a-block"


@pytest.fixture(scope="module")
def jobs(prefect, tmp_path_factory):
    """The folder from which the deployments read their job files."""
    folder = tmp_path_factory.mktemp("jobs")
    deploy = "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(DEPLOYMENTS)
    prefect.run(*deploy, SPARSEDIST_JOBS=str(folder))
    # Only the runs that the tests schedule are wanted, whatever the time of night.
    for deployment in prefect.post("deployments/filter"):
        assert deployment["schedules"]
        assert deployment["global_concurrency_limit"]["limit"] == 1
        prefect.post(f"deployments/{deployment['id']}/pause_deployment")
    return folder


def schedule(prefect, jobs, job, when):
    (jobs / "mixture.yaml").write_text(json.dumps(job))
    deployment = prefect.api.get("deployments/name/sparsedist-pipeline/mixture").json()
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": when}}
    return prefect.post(f"deployments/{deployment['id']}/create_flow_run", state=state)["id"]


def final_state(prefect, run):
    def ended():
        state = prefect.api.get(f"flow_runs/{run}").json()["state"]
        return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

    return prefect.wait_for(ended)


def artifacts(prefect, run):
    found = prefect.post("artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
    return {each["type"]: each for each in found}


def test_a_backfilled_run_goes_from_s3_to_s3_and_keeps_its_secrets(prefect, jobs, bucket):
    save = f"from prefect.blocks.system import Secret; Secret(value={SECRET!r}).save('s3-key')"
    prefect.run("python", "-c", save)
    sd.write_zarr(blobs(3000), f"{bucket}/2026-03-01.zarr")
    model = {"type": "gaussian_mixture", "n_components": 3, "block_rows": 500}
    job = {
        "train": {
            "input": f"{bucket}/{{date}}.zarr",
            "model": model,
            "output": f"{bucket}/my_model",
        },
        "apply": {"action": "predict", "output": f"{bucket}/labels.zarr"},
        "cluster": {"n_workers": 2, "threads_per_worker": 1},
        "secrets": {"AWS_SECRET_ACCESS_KEY": "s3-key"},
    }
    run = schedule(prefect, jobs, job, "2026-03-01T01:00:00Z")
    state = final_state(prefect, run)
    assert state["type"] == "COMPLETED", state["message"]
    assert set(sd.read_zarr(f"{bucket}/labels.zarr").compute()) == {0, 1, 2}

    shown = artifacts(prefect, run)
    assert shown["progress"]["data"] == 100
    assert "| components | 3 |" in shown["markdown"]["data"]
    # Prefect sends logs in batches, and does not wait for the last before it completes the run.
    prefect.wait_for(lambda: "train: version 1" in str(prefect.post("logs/filter")), seconds=60)
    logs = prefect.post("logs/filter")
    assert any("train: version 1" in line["message"] for line in logs)
    told = json.dumps([shown, logs, prefect.api.get(f"flow_runs/{run}").json()]).encode()
    stored = b"".join(places.read_bytes(f"{bucket}/{name}") for name in places.list_files(bucket))
    for secret in (SECRET, os.environ["AWS_SECRET_ACCESS_KEY"]):
        assert secret.encode() not in told + stored + (prefect.home / "worker.log").read_bytes()


def test_the_manuals_example_of_a_flow(prefect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_data("data")
    examples = dict(reversed(blocks("docs/jobs.md")))
    Path("job.yaml").write_text(examples["yaml"])
    prefect.run("python", "-c", examples["py"])
    assert sd.load("models/rows").n_components == 16
    assert Path(f"out/{DATE}.parquet").is_file()


@pytest.mark.faults
def test_cancelling_a_run_leaves_no_worker_behind(prefect, jobs, tmp_path):
    sd.write_zarr(blobs(3000), tmp_path / "x")
    endless = {"type": "gaussian_mixture", "tol": 0, "max_iter": 10**6, "block_rows": 500}
    job = {
        "train": {
            "input": str(tmp_path / "x"),
            "model": endless,
            "output": str(tmp_path / "model"),
        },
        "cluster": {"n_workers": 2, "threads_per_worker": 1},
    }
    before = set(psutil.Process().children(recursive=True))
    run = schedule(prefect, jobs, job, "2026-03-02T01:00:00Z")
    prefect.wait_for(lambda: "step" in str(artifacts(prefect, run).get("progress")))
    started = set(psutil.Process().children(recursive=True)) - before
    assert sum("spawn_main" in " ".join(each.cmdline()) for each in started) >= 2
    prefect.post(f"flow_runs/{run}/set_state", state={"type": "CANCELLING"})
    assert final_state(prefect, run)["type"] == "CANCELLED"
    _, alive = psutil.wait_procs(started, timeout=60)
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
