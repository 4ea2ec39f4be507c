import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support import free_port


class Prefect:
    """A real Prefect server on loopback, and commands that talk to it."""

    def __init__(self, home):
        self.port, self.home = free_port(), home
        self.api = httpx.Client(base_url=f"http://127.0.0.1:{self.port}/api", timeout=60)
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_API_URL": str(self.api.base_url).rstrip("/"),
            "PREFECT_HOME": str(home),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "PREFECT_WORKER_PREFETCH_SECONDS": "1",
        }

    def run(self, *command, **env):
        done = subprocess.run(command, env=self.env | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def running(self, *command):
        with open(self.home / f"{command[1]}.log", "w") as log:
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, cwd=self.home)
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)

    def post(self, path, **body):
        response = self.api.post(path, json=body).raise_for_status()
        return response.json() if response.content else None

    def is_up(self):
        try:
            return self.api.get("health").is_success
        except httpx.TransportError:
            return False

    @staticmethod
    def wait_for(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.3)
        return found


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    server = Prefect(tmp_path_factory.mktemp("prefect"))
    where = "--host", "127.0.0.1", "--port", str(server.port)
    with server.running("prefect", "server", "start", "--no-ui", *where):
        server.wait_for(server.is_up)
        with server.running("prefect", "worker", "start", "--pool=sparsedist", "--type=process"):
            server.wait_for(lambda: server.api.get("work_pools/sparsedist").is_success)
            yield server
