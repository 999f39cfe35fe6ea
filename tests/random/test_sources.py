import subprocess
import sys

import numpy as np
import pytest

from mcstudy.random import BlockGenerator, inside_study, resolve, stream_keys


def test_seeds_and_generators():
    assert resolve(np.int64(5)).random() == np.random.default_rng(5).random()
    assert resolve(None).random() != resolve(None).random()
    for rng in np.random.default_rng(), BlockGenerator(1, 0, 2):
        assert resolve(rng) is rng


@pytest.mark.parametrize("rng", [-1, 1.5, True, "1", np.random.RandomState(0)])
def test_anything_else_is_refused(rng):
    with pytest.raises(ValueError, match="rng must be"):
        resolve(rng)


def test_none_is_an_error_inside_a_study_only():
    with pytest.raises(ValueError, match="pass rng=rng"), inside_study():
        resolve(None)
    assert isinstance(resolve(None), np.random.Generator)


def test_keys_are_fresh_and_belong_to_their_replication():
    rng = BlockGenerator(1, 0, 5)
    keys = np.r_[stream_keys(rng, (5, 3)), stream_keys(rng, (5,)), stream_keys(0, ()), stream_keys(1, (2, 2))]
    assert keys.dtype == np.uint64
    assert len(set(keys)) == len(keys) == 25
    assert stream_keys(BlockGenerator(1, 2, 1), (1, 3)).tolist() == keys[6:9].tolist()
    with pytest.raises(ValueError, match="block of 5 replications"):
        stream_keys(rng, ())


def test_plain_studies_need_no_numba():
    code = "import sys; import mcstudy.random as r; r.resolve(1); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.Philox, np.random.MT19937])
def test_keys_are_a_generator_s_next_64_bit_integers(bits):
    ours, theirs = (np.random.Generator(bits(3)) for _ in range(2))
    assert ours.random(dtype=np.float32) == theirs.random(dtype=np.float32)  # leaves half a word unused
    for leading in (), (2, 3):
        expected = theirs.integers(2**64, size=leading, dtype=np.uint64)
        assert stream_keys(ours, leading).tolist() == expected.ravel().tolist()
    assert ours.random(dtype=np.float32) == theirs.random(dtype=np.float32)
