import anndata
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import sparsedist as sd
from sparsedist.errors import StoreError
from sparsedist.storage import nodes, places
from tests.support import chunked, on

X = np.random.default_rng(0).normal(size=(500, 6)).astype(np.float32)
SPARSE = scipy.sparse.random_array((500, 30), density=0.1, format="csr", rng=0)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(nodes, "CHUNK_BYTES", 4096)
    monkeypatch.setattr("sparsedist.storage.reading.CHUNK_BYTES", 4096)


@pytest.mark.parametrize(
    "array",
    [
        X,
        chunked(X, 37),
        da.from_array(X, chunks=(50, 4)),
        chunked(X, 37)[chunked(X, 37)[:, 0] > 0],
        da.zeros(5000, dtype=np.int8, chunks=700),
        np.array(["007", "7", "NA", "é"]),
        X.astype(">f4"),
        np.empty((0, 3)),
    ],
)
def test_dense_round_trip(anywhere, array):
    sd.write_zarr(array, f"{anywhere}/x.zarr")
    assert sd.read_zarr(f"{anywhere}/x.zarr").compute().tolist() == np.asarray(array).tolist()


@pytest.mark.parametrize("array", [SPARSE, chunked(SPARSE, 37), scipy.sparse.csr_array((4, 3))])
def test_sparse_round_trip(anywhere, array):
    sd.write_zarr(array, f"{anywhere}/x.zarr")
    expected = array.compute() if isinstance(array, da.Array) else array
    assert_array_equal(sd.read_zarr(f"{anywhere}/x.zarr").compute().toarray(), expected.toarray())


def test_any_fsspec_url():
    sd.write_zarr(chunked(X, 37), "memory://round/trip.zarr")
    assert_array_equal(sd.read_zarr("memory://round/trip.zarr"), X)


def test_workers_write_every_chunk(cluster, anywhere):
    with on(cluster):
        sd.write_zarr(chunked(X * (np.arange(500) < 9)[:, None], 37), f"{anywhere}/x.zarr")
        assert_array_equal(sd.read_zarr(f"{anywhere}/x.zarr")[9:].compute(), 0)


def test_csr_groups_are_those_of_anndata(tmp_path):
    sd.write_zarr(SPARSE, tmp_path / "ours")
    assert (anndata.io.read_elem(zarr.open(tmp_path / "ours", mode="r")) != SPARSE).nnz == 0
    anndata.io.write_elem(zarr.open_group(tmp_path / "theirs", zarr_format=2), "X", SPARSE)
    assert (sd.read_zarr(tmp_path / "theirs" / "X").compute() != SPARSE).nnz == 0


@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2, "chunks": (64, 2), "fill_value": 0},
        {"chunks": (8, 3), "shards": (128, 6)},
    ],
)
def test_other_peoples_arrays_keep_their_zeros_and_absent_chunks(tmp_path, layout):
    zarr.create_array(tmp_path, shape=X.shape, dtype=X.dtype, **layout)[:100] = X[:100]
    assert_array_equal(sd.read_zarr(tmp_path), np.where(np.arange(500)[:, None] < 100, X, 0))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("packing", [{"dtype": "int16", "scale_factor": 0.01, "add_offset": 1}, {}])
def test_xarray_encodings_are_decoded(tmp_path, zarr_format, packing):
    gappy = np.where(X > 2, np.nan, X)
    data = xarray.Dataset({"t": (("time", "x"), gappy)}, coords={"time": np.arange(500)})
    data.to_zarr(tmp_path, zarr_format=zarr_format, encoding={"t": packing | {"_FillValue": -9999}})
    for path in (tmp_path, tmp_path / "t"):
        assert_allclose(sd.read_zarr(path), gappy, atol=0.006)


def test_a_mistyped_path_is_named_and_not_created(tmp_path):
    with pytest.raises(StoreError, match=r"no Zarr array at .*typo"):
        sd.read_zarr(tmp_path / "typo")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("array", "chunk"), [(X, "c/2/0"), (SPARSE, "data/c/1")])
@pytest.mark.parametrize("damage", ["delete", "flip"])
def test_a_damaged_chunk_is_named(anywhere, array, chunk, damage):
    url = f"{anywhere}/x.zarr"
    sd.write_zarr(array, url)
    content = bytearray(places.read_bytes(f"{url}/{chunk}"))
    content[len(content) // 2] ^= 1
    places.write_bytes(f"{url}/{chunk}", bytes(content))
    if damage == "delete":
        places.remove(f"{url}/{chunk}")
    with pytest.raises(StoreError, match=f"chunk {chunk.removeprefix('data/')} of .*x.zarr"):
        sd.read_zarr(url).compute()


def test_a_cluster_sees_a_rewritten_store(cluster, tmp_path):
    with on(cluster):
        sd.write_zarr(X, tmp_path / "x")
        yesterday = sd.read_zarr(tmp_path / "x").persist()
        yesterday.compute()
        sd.write_zarr(X + 1, tmp_path / "x")
        assert_array_equal(sd.read_zarr(tmp_path / "x").compute(), X + 1)


@pytest.mark.parametrize("output", ["in/x.zarr", "in", "in/x.zarr/c", "in/x.zarr/new"])
def test_an_output_never_overlaps_its_input(anywhere, output):
    sd.write_zarr(X, f"{anywhere}/in/x.zarr")
    with pytest.raises(StoreError, match="choose another path"):
        sd.write_zarr(sd.read_zarr(f"{anywhere}/in/x.zarr") + 1, f"{anywhere}/{output}")
    assert_array_equal(sd.read_zarr(f"{anywhere}/in/x.zarr"), X)


@pytest.mark.parametrize("stranger", ["out", "out/notes.txt"])
def test_other_peoples_files_are_never_replaced(anywhere, stranger):
    if stranger != "out":
        sd.write_zarr(X, f"{anywhere}/out")
    places.write_bytes(f"{anywhere}/{stranger}", b"precious")
    with pytest.raises(StoreError, match="did not write"):
        sd.write_zarr(X, f"{anywhere}/out")
    assert places.read_bytes(f"{anywhere}/{stranger}") == b"precious"


def test_a_failed_write_keeps_the_previous_result(anywhere):
    def fail_late(chunk, block_id):
        return chunk if block_id[0] < 10 else 1 / 0

    sd.write_zarr(X, f"{anywhere}/out")
    with pytest.raises(ZeroDivisionError):
        sd.write_zarr(chunked(X + 1, 37).map_blocks(fail_late, dtype=X.dtype), f"{anywhere}/out")
    assert_array_equal(sd.read_zarr(f"{anywhere}/out"), X)
    sd.write_zarr(SPARSE, f"{anywhere}/out")
    assert (sd.read_zarr(f"{anywhere}/out").compute() != SPARSE).nnz == 0


def test_a_damaged_manifest_is_named(tmp_path):
    (tmp_path / ".x.sparsedist.json").write_text('{"fi')
    with pytest.raises(StoreError, match=r"\.x\.sparsedist\.json is damaged"):
        sd.write_zarr(np.ones(3), tmp_path / "x")
