"""Start or join a job's cluster."""

import inspect
import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any

import dask
from distributed import Client
from distributed.deploy import Cluster as DaskCluster
from distributed.deploy import LocalCluster

from sparsedist.arrays import map_leaves
from sparsedist.engine.cluster import local_cluster, started
from sparsedist.errors import ClusterError, InputError
from sparsedist.jobs.spec import Cluster
from sparsedist.storage import places


class UnreachableError(ClusterError):
    """The scheduler did not answer in time; it may be restarting."""


@contextmanager
def connected(spec: Cluster) -> Iterator[Any]:
    """A default client with at least one worker. A cluster that was started is closed after."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"sparsedist.worker-wait-seconds": spec.timeout}))
        target = spec.address or stack.enter_context(_start(spec))
        options = spec.options if spec.address else {}
        try:
            client = stack.enter_context(Client(target, timeout=spec.timeout, **options))
        except OSError as error:
            place = places.redact(spec.address or "the new cluster")
            raise UnreachableError(f"cannot reach {place} within {spec.timeout:g} s") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot join the cluster: {error}") from error
        try:
            client.wait_for_workers(1, timeout=spec.timeout)
        except TimeoutError:
            raise ClusterError(f"the cluster has had no workers for {spec.timeout:g} s") from None
        yield client


def _start(spec: Cluster) -> Any:
    # A cluster that must have a name, as on Kubernetes, needs another one in each run.
    run = uuid.uuid4().hex[:8]
    options = spec.sizing() | map_leaves(
        lambda value: value.replace("{run}", run) if isinstance(value, str) else value, spec.options
    )
    cluster_class = _cluster_class(spec.cluster_class) if spec.cluster_class else LocalCluster
    try:
        inspect.signature(cluster_class).bind(**options)
    except TypeError as error:
        raise InputError(f"cluster.options do not fit {cluster_class.__name__}: {error}") from None
    if cluster_class is LocalCluster:
        return local_cluster(**{"silence_logs": logging.ERROR} | options)
    return started(cluster_class, **options)


def _cluster_class(path: str) -> Any:
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import cluster.class {path}: {error}") from None
    # Coiled's and Dask Gateway's clusters have the interface without the base class.
    is_cluster = isinstance(found, type) and (
        issubclass(found, DaskCluster) or (hasattr(found, "scale") and hasattr(found, "get_client"))
    )
    if not is_cluster:
        raise InputError(f"cluster.class {path} is not a Dask cluster class")
    return found
