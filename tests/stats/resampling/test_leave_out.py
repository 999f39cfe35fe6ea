import numpy as np
import pytest

from mcstudy.stats import bootstrap, jackknife, wls

rng = np.random.default_rng(6)
x = rng.lognormal(size=25)
X, clusters = np.c_[np.ones(25), rng.normal(size=25)], rng.integers(6, size=25)


def test_the_standard_error_of_a_mean_and_the_bias_of_a_plug_in_variance():
    mean = jackknife(x, "mean")
    assert mean.se == pytest.approx(x.std(ddof=1) / 5)
    np.testing.assert_allclose(mean.influence, x - x.mean())
    variance = jackknife(x, np.var)
    assert variance.estimate - variance.bias == pytest.approx(x.var(ddof=1))


@pytest.mark.parametrize("n", [2, 3, 24, 25])
def test_medians(n):
    np.testing.assert_allclose(
        jackknife(x[:n], "median").values, [np.median(np.delete(x[:n], i)) for i in range(n)]
    )


def test_clusters_are_left_out_whole():
    want = [wls(X[clusters != each], x[clusters != each]).coef for each in np.unique(clusters)]
    np.testing.assert_allclose(jackknife((X, x), "wls", clusters=clusters).values, want)


def test_strata_give_the_two_sample_formulas():
    second = np.arange(25) >= 10

    def difference(values, second):
        return values[~second].mean() - values[second].mean()

    result = jackknife((x, second), difference, strata=second)
    assert result.se == pytest.approx(np.sqrt(x[:10].var(ddof=1) / 10 + x[10:].var(ddof=1) / 15))
    shares = np.r_[(x[:10] - x[:10].mean()) / 10, (x[10:].mean() - x[10:]) / 15]
    got = bootstrap((x, second), difference, 9, 1, strata=second).acceleration
    assert got == pytest.approx((shares**3).sum() / (6 * (shares**2).sum() ** 1.5))


def test_a_row_that_the_fit_rests_on_is_named_and_in_a_block_fails_alone():
    lone = np.c_[np.ones(25), np.arange(25) == 7]
    with pytest.raises(ValueError, match="without unit 7"):
        jackknife((lone, x), "wls")
    block = jackknife((np.stack([lone, X]), x), "wls")
    assert np.isnan(block.se[0]).all()
    np.testing.assert_array_equal(block.se[1], jackknife((X, x), "wls").se)


@pytest.mark.parametrize("statistic", ["mean", "median", "sd", "correlation", "wls"])
def test_built_ins_reach_a_million_rows(statistic):
    values = np.random.default_rng(1).normal(size=(2, 10**6))
    data = {"correlation": tuple(values), "wls": (values[0, :, None], values[1])}.get(statistic, values[0])
    want = {"sd": np.sqrt(0.5), "median": np.sqrt(np.pi / 2)}.get(statistic, 1) / 1000
    result = bootstrap(data, statistic, 40, 1)
    assert result.se == pytest.approx(want, rel=0.45)
    assert abs(result.acceleration) < 1e-3


def test_one_cluster_is_refused():
    with pytest.raises(ValueError, match="at least 2 clusters"):
        jackknife(x, "median", clusters=np.ones(25))
