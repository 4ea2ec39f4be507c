"""Prefect flows over jobs. Each takes `(job, overrides=None, date=None)`."""

import os

# Prefect reads these when it is imported, or when it starts a temporary server for us. That
# server must not report to outside hosts, and on a small machine it starts slowly.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")

from sparsedist.flows.definitions import apply, ingest, pipeline, train

__all__ = ["apply", "ingest", "pipeline", "train"]
