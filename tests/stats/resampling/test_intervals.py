import numpy as np
import pandas as pd
import pytest
from reference import FOLDER, assert_matches, cases, table

from mcstudy.stats import Bootstrap, bootstrap, jackknife

CASES = cases("bootstrap", "boot_ci")


def stored(case, centred=False):
    params, draws = case["params"], table(case)
    influence = np.array(params["influence"])
    errors = {}
    if "var" in draws:
        errors = {"estimate_se": np.sqrt(params["var_t0"]), "replicate_se": np.sqrt(draws["var"])}
    return Bootstrap.from_replicates(
        params["t0"], draws["t"], influence=influence - centred * influence.mean(), **errors
    )


def limits(result, method, case, **options):
    return [tuple(result.interval(method, level, **options)) for level in case["params"]["levels"]]


@pytest.mark.parametrize("case", CASES)
def test_intervals_match_r(case):
    result, centred = stored(case), stored(case, centred=True)
    got = {name: getattr(result, name) for name in ("bias", "se", "z0", "acceleration")}
    got |= {method: limits(result, method, case) for method in ("normal", "basic", "percentile", "bca")}
    got |= {"acceleration_centred": centred.acceleration, "bca_centred": limits(centred, "bca", case)}
    got["percentile_type7"] = limits(result, "percentile", case, interpolation="linear")
    if result.replicate_se is not None:
        got["studentized"] = limits(result, "studentized", case)
    assert got.keys() == case["expected"].keys()
    for field, value in got.items():
        assert_matches(case, field, value)


@pytest.mark.parametrize("case", CASES)
def test_jackknife_and_acceleration_of_the_original_data_match_r(case):
    origin = case["params"]["origin"]
    frame = pd.read_csv(FOLDER / origin["data"])[: origin["head"]]
    data, statistic, which = tuple(frame[name] for name in origin["columns"]), origin["statistic"], ...
    if statistic == "wls_slope":
        data, statistic, which = (np.c_[np.ones(len(frame)), data[0]], *data[1:]), "wls", (..., 1)
    result = bootstrap(data, statistic, 20, rng=1)
    assert_matches(case, "t0", np.asarray(result.estimate)[which], case["params"]["t0"])
    assert_matches(case, "jackknife", jackknife(data, statistic).values[which], case["params"]["jackknife"])
    assert_matches(case, "acceleration_centred", np.asarray(result.acceleration)[which])


@pytest.mark.parametrize("statistic", ["mean", "median", "variance", np.mean])
@pytest.mark.parametrize("method", ["bca", "percentile", "basic", "normal", "studentized"])
def test_equal_values_give_a_flagged_degenerate_interval(statistic, method):
    result = bootstrap(np.full(35, 0.1), statistic, 20, rng=1, studentize=3)
    interval = result.interval(method)
    assert interval.degenerate
    assert interval.lower == interval.upper == pytest.approx(0 if statistic == "variance" else 0.1, abs=1e-16)
    assert result.se == 0


def test_bca_without_a_replicate_below_the_estimate_gives_flagged_percentile_limits():
    result = bootstrap(np.arange(20.0), np.min, 199, rng=1)
    assert result.interval("bca").degenerate
    assert not result.interval("percentile").degenerate
    assert tuple(result.interval("bca")) == tuple(result.interval("percentile"))


def test_bca_with_more_rows_than_resamples_and_for_a_ratio_of_means():
    rng = np.random.default_rng(2)
    x, y = rng.exponential(size=1000), rng.lognormal(size=1000)
    result = bootstrap((x, y), lambda a, b: a.mean() / b.mean(), 199, rng)
    values = (x.sum() - x) / (y.sum() - y)
    gaps = values.mean() - values
    assert result.acceleration == pytest.approx((gaps**3).sum() / (6 * (gaps**2).sum() ** 1.5), rel=1e-9)
    lower, upper = result.interval("bca")
    assert 0 < lower < result.estimate < upper < 1


def test_limits_beyond_the_replicates_are_flagged_and_stay_ordered():
    replicates = np.arange(39.0)
    assert not Bootstrap.from_replicates(19, replicates).interval("percentile", 0.95).extreme
    assert Bootstrap.from_replicates(19, replicates).interval("percentile", 0.96).extreme
    past_the_pole = Bootstrap.from_replicates(37.5, replicates, influence=[1, 0, 0]).interval("bca", 1 - 1e-9)
    assert past_the_pole.extreme
    assert past_the_pole.lower < past_the_pole.upper == 38


@pytest.mark.parametrize("method", ["normal", "basic", "percentile", "bca"])
def test_failed_resamples_are_left_out(method):
    good = np.random.default_rng(0).normal(size=199)
    mixed = Bootstrap.from_replicates(0.1, np.r_[np.nan, good, np.inf], influence=[3, -1, -2])
    clean = Bootstrap.from_replicates(0.1, good, influence=[3, -1, -2])
    assert (mixed.failures, clean.failures) == (2, 0)
    np.testing.assert_allclose(mixed.interval(method), clean.interval(method), rtol=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bc",), "method must be one of .* not 'bc'"),
        (("bca", 95), "level .* not 95"),
        (("studentized",), "studentize=True"),
    ],
)
def test_bad_requests_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bootstrap([1, 2, 4], "mean", 9, rng=1).interval(*arguments)


def test_resamples_without_a_standard_error_leave_a_studentized_limit_open():
    interval = bootstrap(np.arange(30) < 2, "mean", 999, rng=1, studentize=True).interval("studentized")
    assert interval.degenerate
    assert np.isfinite(interval.lower)
    assert interval.upper == np.inf


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_standard_errors_scale_with_data_whose_squares_leave_the_range(scale):
    x = np.random.default_rng(0).normal(size=30)
    plain, scaled = (bootstrap(each, "mean", 99, 1) for each in (x, scale * x))
    np.testing.assert_allclose(scaled.se / scale, plain.replicates.std(ddof=1))
    np.testing.assert_allclose(
        np.divide(list(scaled.interval("normal")), scale), list(plain.interval("normal"))
    )
    np.testing.assert_allclose(jackknife(scale * x, "mean").se / scale, x.std(ddof=1) / np.sqrt(30))
