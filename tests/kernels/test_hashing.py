import numba
import numpy as np

from sparsedist.kernels.hashing import GOLDEN, scramble


def test_both_forms_give_the_published_splitmix64_sequence_for_seed_zero():
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    states = np.arange(1, 4, dtype=np.uint64) * GOLDEN
    compiled = numba.njit(lambda word: scramble(word))
    assert scramble(states).tolist() == expected
    assert [compiled(state) for state in states] == expected
