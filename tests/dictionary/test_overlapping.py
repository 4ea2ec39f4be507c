from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import sparsedist as sd
from sparsedist.dictionary.coding import Coder
from sparsedist.errors import InputError
from tests.dictionary.oracles import snr, synthesis_matrix, unit, wave
from tests.support import (
    InterruptedFit,
    at_step,
    checkpoint_every_step,
    chunked,
    interrupt,
    no_compute,
    on,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def learner(**parameters):
    usual = {"n_components": 8, "block_size": 4, "n_nonzero_coefs": 1, "random_state": 0}
    return sd.OverlappingDictionaryLearning(**usual | parameters)


def with_random_atoms(overlap, **parameters):
    atoms = np.random.default_rng(0).normal(size=(8, 4 * overlap))
    return learner(overlap=overlap, dict_init=atoms, max_iter=0, **parameters).fit(wave(50))


@pytest.mark.parametrize("overlap", [1, 2, 3])
def test_a_step_over_several_blocks_is_dense_least_squares(overlap):
    signal, model = wave(4 * 403), with_random_atoms(overlap, method="mod", block_rows=64)
    codes = model.transform(signal)
    matrix = synthesis_matrix(codes.toarray(), 4, overlap)
    rebuilt = matrix @ model.components_.ravel()
    np.testing.assert_allclose(model.inverse_transform(codes), rebuilt, atol=1e-12)
    assert model.score(signal) == pytest.approx(snr(signal, rebuilt))
    expected = unit(np.linalg.lstsq(matrix, signal)[0].reshape(8, -1))
    atoms = model.set_params(max_iter=1).fit(signal).components_
    np.testing.assert_allclose(atoms, expected, atol=1e-10, rtol=0)


@given(
    st.integers(1, 2500),
    st.integers(30, 700),
    st.sampled_from([1, 2, 3, 10]),
    st.sampled_from([np.float32, np.float64]),
)
def test_codes_do_not_depend_on_chunks_or_blocks(n, chunk, overlap, dtype):
    signal, model = wave(n).astype(dtype), with_random_atoms(overlap, n_nonzero_coefs=1.5)
    whole = model.set_params(block_rows=10**6).transform(signal)
    assert whole.shape == (-(-n // 4), 8)
    assert whole.dtype == dtype
    assert 0 < whole.nnz <= 1.5 * whole.shape[0]
    with no_compute():
        lazy = model.set_params(block_rows=1).transform(chunked(signal, chunk))
        rebuilt = model.inverse_transform(lazy)
    assert (lazy.compute() != whole).nnz == 0
    np.testing.assert_array_equal(rebuilt.compute(), model.inverse_transform(whole))


@pytest.mark.parametrize("coder", get_args(Coder))
def test_every_coder_finds_atoms_that_cross_segments(coder):
    model, codes = with_random_atoms(2, coder=coder), np.zeros((64, 8))
    codes[[7, 15, 28, 39, 63], [0, 1, 2, 3, 4]] = 1
    signal = model.inverse_transform(codes)
    assert model.score(signal) > 25


def test_overlap_beats_blocks_on_held_out_ecg(shared_data):
    millivolts = (np.load(shared_data / "ecg" / "mitdb100.npz")["adc"][:, 0] - 1024) / 200
    train, test = np.split(millivolts.astype(np.float32), 2)
    blocks, overlapping = (
        learner(n_components=32, block_size=16, n_nonzero_coefs=2, overlap=overlap)
        .fit(train)
        .score(test)
        for overlap in (1, 2)
    )
    assert overlapping > blocks + 0.2


@pytest.mark.parametrize("method", ["accelerated", "mod"])
def test_the_same_bits_on_a_cluster_and_after_an_interruption(method, cluster, tmp_path):
    signal, model = wave(9001), learner(method=method, max_iter=3, block_rows=1000)
    expected = clone(model).fit(signal)
    with on(cluster):
        there = clone(model).fit(chunked(signal[:, None], 777))
    with checkpoint_every_step(), pytest.raises(InterruptedFit), at_step(4, interrupt):
        model.set_params(checkpoint=tmp_path / "checkpoint").fit(signal)
    model.fit(signal).save(tmp_path / "model")
    for other in there, model, sd.load(tmp_path / "model"):
        np.testing.assert_array_equal(other.components_, expected.components_)
        assert other.score(signal) == expected.score(signal)


@pytest.mark.parametrize("signal", [np.zeros(100), np.ones(3), np.arange(41, dtype=">i2")])
def test_short_and_plain_signals_are_learnt(signal):
    model = learner().fit(signal)
    rebuilt = model.inverse_transform(model.transform(signal))[: len(signal)]
    assert np.abs(rebuilt - signal).max() <= 0.05 * signal.max()


def test_partial_fit_improves_the_atoms():
    model = with_random_atoms(2)
    before = model.score(wave(4000))
    for seed in range(1, 9):
        model.partial_fit(wave(4000, seed))
    assert model.score(wave(4000)) > before + 3


@pytest.mark.parametrize(
    ("signal", "parameters", "message"),
    [
        (np.ones((50, 2)), {}, "1-D or one column"),
        (np.ones(0), {}, "no samples"),
        (np.array(["a"]), {}, "real numbers"),
        (chunked(np.insert(np.ones(99), 61, np.nan), 25), {}, "at sample 61"),
        (np.ones(50), {"n_nonzero_coefs": 9}, "more than the 8 atoms"),
        (np.ones(50), {"n_nonzero_coefs": 0.1}, "at least 1/8"),
        (np.ones(50), {"n_components": 2000}, "1638 atoms at most"),
    ],
)
def test_bad_input_is_refused_by_name(signal, parameters, message):
    with pytest.raises(InputError, match=message):
        learner(**parameters).fit(signal)
