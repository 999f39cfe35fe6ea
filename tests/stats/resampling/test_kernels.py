import numba
import numpy as np
import pytest

from mcstudy.random import BlockGenerator, stream_keys
from mcstudy.stats import bootstrap
from mcstudy.stats.resampling.kernels import bootstrap_means, bootstrap_medians, bootstrap_sums, bootstrap_wls

KEY = stream_keys(1, ())[0]
rng = np.random.default_rng(6)
N = 301
X, y, w = np.c_[np.ones(N), rng.normal(size=(N, 2))], rng.normal(size=N), rng.uniform(0.5, 2, N)


def lstsq(X, y, w):
    coef, _, rank, _ = np.linalg.lstsq(X * np.sqrt(w)[:, None], y * np.sqrt(w))
    return coef if rank == X.shape[1] else coef * np.nan


@pytest.mark.parametrize(
    ("resample", "data", "function"),
    [
        (bootstrap_means, y, np.mean),
        (bootstrap_medians, y.round(1), np.median),
        (bootstrap_sums, np.tile(X, 3), lambda rows: rows.sum(axis=0)),
    ],
)
def test_they_see_the_resamples_of_bootstrap(resample, data, function):
    want = bootstrap(data, function, 999, 1, axis=0).replicates
    np.testing.assert_allclose(resample(data, KEY, 999), want, atol=1e-12)
    assert np.isnan(resample(np.where(data == data.max(), np.inf, data), KEY, 9)).all()
    with pytest.raises(ValueError, match="no rows"):
        resample(data[:0], KEY, 9)


def test_wls_inside_compiled_code():
    slopes = numba.njit(lambda X, y, w, key: bootstrap_wls(X, y, w, key, 500)[:, 1])
    kept = np.arange(N) % 7 > 0
    want = bootstrap((X[kept], y[kept], w[kept]), lstsq, 500, 1).replicates
    np.testing.assert_allclose(slopes(X, y, w * kept, KEY), want[:, 1], atol=1e-12)


def test_wls_refits_what_sums_cannot_and_marks_singular_resamples():
    design = np.c_[np.ones(9), np.arange(9) < 2, np.r_[w[:8], 1e5]]
    with pytest.warns(RuntimeWarning, match="resamples failed"):
        want = bootstrap((design, y[:9], np.ones(9)), lstsq, 200, 1).replicates
    np.testing.assert_allclose(bootstrap_wls(design, y[:9], np.empty(0), KEY, 200), want, 1e-7)


def test_wls_with_bad_data():
    assert np.isnan(bootstrap_wls(X, y, -w, KEY, 9)).all()
    assert np.isnan(bootstrap_wls(X, y * np.nan, w, KEY, 9)).all()
    with pytest.raises(ValueError, match="a value for each row"):
        bootstrap_wls(X, y[1:], w, KEY, 9)


@pytest.mark.parametrize(("n", "resamples"), [(3, 7), (301, 871), (2000, 130)])
def test_a_block_of_means_sees_the_resamples_of_a_function_in_every_tile(n, resamples):
    block = np.random.default_rng(n).normal(size=(3, n))
    want = bootstrap(block, lambda rows: rows.mean(), resamples, BlockGenerator(1, 0, 3)).replicates
    got = bootstrap(block, "mean", resamples, BlockGenerator(1, 0, 3)).replicates
    np.testing.assert_allclose(got, want, atol=1e-12)
