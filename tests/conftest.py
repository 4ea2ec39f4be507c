"""Real parts for the tests: a multi-process Dask cluster and an S3 server, both on loopback."""

import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import free_port

# Set before any worker process starts, so that all of them inherit it.
_S3_PORT = free_port()
os.environ.update(
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{_S3_PORT}",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret-key",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
os.environ.pop("PREFECT_API_URL", None)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which is kept outside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def _session_client():
    from distributed import Client

    from sparsedist.engine.cluster import local_cluster

    with (
        local_cluster(n_workers=2, threads_per_worker=1, memory_limit="3GB") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(_session_client):
    """A client of two worker processes. Work goes to it only inside `with on(cluster):`."""
    _session_client.wait_for_workers(2, timeout=40)
    return _session_client


@pytest.fixture(scope="session")
def _s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=_S3_PORT, verbose=False)
    server.start()
    yield
    server.stop()


@pytest.fixture
def bucket(_s3_server):
    """The URL of an empty bucket."""
    import fsspec

    name = f"bucket-{uuid.uuid4().hex[:12]}"
    fsspec.filesystem("s3").mkdir(name)
    return f"s3://{name}"


@pytest.fixture(params=["local", "s3"])
def anywhere(request, tmp_path):
    """An empty folder, once on disk and once on S3."""
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("bucket")
