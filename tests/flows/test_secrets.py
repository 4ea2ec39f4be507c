from prefect.blocks.system import Secret

from sparsedist.flows.definitions import secrets_in_environment
from sparsedist.storage import places


def test_a_secret_replaces_credentials_already_in_use_for_the_run_alone(bucket, monkeypatch):
    def key_in_use():
        fs, path = places.locate(bucket)
        fs.ls(path)
        return fs.s3._request_signer._credentials.access_key

    monkeypatch.setattr(Secret, "load", lambda name: Secret(value=f"from-{name}"))
    before = key_in_use()
    with secrets_in_environment({"AWS_ACCESS_KEY_ID": "block"}):
        assert key_in_use() == "from-block"
    assert key_in_use() == before
