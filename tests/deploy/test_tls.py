import dask
import pytest
import trustme

import sparsedist as sd
from sparsedist.engine.cluster import local_cluster
from sparsedist.errors import SparsedistError
from sparsedist.jobs.loading import load_job, parse_yaml
from sparsedist.jobs.running import run_job
from tests.example_data import blocks
from tests.mixture.data import blobs


def tls_settings(folder):
    """The settings of docs/deployment.md, for a new certificate authority."""
    folder.mkdir()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(folder / "key-and-certificate.pem")
    [text] = (text for _, text in blocks("docs/deployment.md") if "require-encryption" in text)
    settings = parse_yaml(text.replace("/etc/dask", str(folder)), "deployment.md")
    return dask.config.merge(dask.config.config, settings)


def test_a_job_joins_a_tls_cluster_only_with_its_certificate(tmp_path):
    sd.write_zarr(blobs(), tmp_path / "x")
    model = {"type": "gaussian_mixture", "block_rows": 200}
    train = {"input": str(tmp_path / "x"), "model": model, "output": str(tmp_path / "model")}
    with dask.config.set(tls_settings(tmp_path / "ours")), local_cluster(n_workers=1) as cluster:
        assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
        job = {"train": train, "cluster": {"address": cluster.scheduler_address, "timeout": 5}}
        with dask.config.set(tls_settings(tmp_path / "other")), pytest.raises(SparsedistError):
            run_job(load_job(job))
        assert run_job(load_job(job))[0].changed
