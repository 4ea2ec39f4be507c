"""Entry points for deployments that name a file rather than a module."""

from sparsedist.flows import apply, ingest, pipeline, train

__all__ = ["apply", "ingest", "pipeline", "train"]
