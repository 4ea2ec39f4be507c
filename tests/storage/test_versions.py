import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
import xarray
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import sparsedist as sd
from sparsedist.errors import ConflictError, InputError, StoreError
from sparsedist.storage import places
from sparsedist.storage.encoding import decode, digest, encode
from sparsedist.storage.models import StoredModel, read_model, write_model
from sparsedist.storage.versions import VersionedStore

X = np.random.default_rng(0).normal(size=(100, 3))


class Pair(NamedTuple):
    left: object
    right: object


leaves = (
    st.none()
    | st.integers()
    | st.floats()
    | st.text()
    | st.floats(width=32).map(np.float32)
    | arrays(st.sampled_from(["f4", "i8", "?"]), st.sampled_from([(), (0,), (2, 3)]))
)
trees = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.sampled_from(["$", "a", "a.b", "a/b", 1]), inner)
    ),
    max_leaves=8,
)


@given(trees)
def test_values_survive_strict_json(value):
    stored = {}
    text = json.dumps(encode(value, stored), allow_nan=False)
    assert repr(decode(json.loads(text), stored)) == repr(value)


def test_stored_data_never_names_code_to_run():
    with pytest.raises(StoreError, match="unknown kind"):
        decode({"$": "tuple", "items": ["echo"], "of": "os:system"}, {})
    with pytest.raises(InputError, match="cannot store"):
        encode({"callback": print}, {})


def test_extras_keep_ids_and_sparse_matrices(tmp_path):
    extras = {
        "ids": np.array(["007", "7", "NA"], object),
        "seen": scipy.sparse.eye_array(3).tocsr(),
    }
    write_model(str(tmp_path), StoredModel([], {"loss": np.inf}, extras))
    assert digest(read_model(str(tmp_path))) == digest(StoredModel([], {"loss": np.inf}, extras))


def test_versions_and_rollback(anywhere):
    url = f"{anywhere}/model"
    assert [sd.GaussianMixture(k).fit(X).save(url) for k in (1, 2, 3)] == [1, 2, 3]
    assert (sd.load(url).n_components, sd.load(url, version=1).n_components) == (3, 1)
    store = VersionedStore(url)
    assert [store.rollback().number for _ in range(2)] == [2, 1]
    assert sd.load(url).n_components == 1
    with pytest.raises(StoreError, match="no version before 1"):
        store.rollback()
    with pytest.raises(StoreError, match="no version 9; its versions are 1, 2, 3"):
        sd.load(url, version=9)
    assert sd.GaussianMixture(4).fit(X).save(url) == 4


def test_a_version_is_a_plain_zarr_group(tmp_path):
    model = sd.GaussianMixture(2, covariance_type="tied").fit(X)
    model.save(tmp_path)
    group = xarray.open_zarr(VersionedStore(tmp_path).get().url, consolidated=False)
    assert_array_equal(group["means_"], model.means_)


def test_racing_commits_all_get_their_own_number(anywhere):
    store = VersionedStore(f"{anywhere}/model", "model")
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda _: store.commit(store.draft()), range(8)))
    assert sorted(version.number for version in versions) == list(range(1, 9))
    assert len({version.prefix for version in versions}) == 8


def test_the_same_run_commits_once(anywhere):
    store = VersionedStore(f"{anywhere}/model", "model")
    original, retry = store.draft(), store.draft()
    first = store.commit(original, "run", builds_on_base=True)
    assert store.commit(retry, "run", builds_on_base=True) == first
    assert store.commit(original, "run") == first
    assert len(store.log()) == 1


def test_a_run_that_built_on_a_replaced_version_is_refused(anywhere):
    store = VersionedStore(f"{anywhere}/model", "model")
    loser = store.draft()
    winner = store.commit(store.draft(), "one")
    with pytest.raises(ConflictError):
        store.commit(loser, "other", builds_on_base=True)
    assert store.current() == winner


def test_a_store_is_never_made_among_other_files(anywhere):
    places.write_bytes(f"{anywhere}/folder/notes.txt", b"precious")
    with pytest.raises(StoreError, match="holds files but is no store"):
        sd.GaussianMixture().fit(X).save(f"{anywhere}/folder")


def test_nothing_is_written_over_or_into_a_store(tmp_path):
    sd.GaussianMixture().fit(X).save(tmp_path / "model")
    for place in ("model", "model/versions/x", "."):
        with pytest.raises(StoreError, match="choose another path"):
            sd.write_zarr(X, tmp_path / place)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("versions/*/zarr.json", '"n_iter_": 2', '"n_iter_": 3', "checksum"),
        ("versions/*/zarr.json", '"format": 1', '"format": 2', "upgrade sparsedist"),
        ("log/*.json", "commit", "cOmmit", "record 1 .* damaged"),
    ],
)
def test_damage_and_later_formats_are_named(tmp_path, file, old, new, cause):
    sd.GaussianMixture().fit(X).save(tmp_path)
    [path] = tmp_path.glob(file)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(StoreError, match=cause):
        sd.load(tmp_path)


def test_a_missing_chunk_of_a_model_is_named(tmp_path):
    sd.GaussianMixture().fit(X).save(tmp_path)
    next(tmp_path.glob("versions/*/means_/c/0/0")).unlink()
    with pytest.raises(StoreError, match=r"chunk c/0/0 of .*means_"):
        sd.load(tmp_path)


def test_secrets_in_urls_are_redacted():
    text = "cannot read https://me:hunter2@host/x and s3://bucket/x?signature=hunter2"
    assert "hunter2" not in places.redact(text)


def test_the_run_that_commits_second_leaves_no_report(tmp_path):
    store = VersionedStore(tmp_path / "model", "model")
    for draft in [store.draft(), store.draft()]:
        places.write_bytes(store.report_url(draft.url), b"")
        store.commit(draft, "the same work")
    assert len(places.list_files(tmp_path / "model/reports")) == 1
