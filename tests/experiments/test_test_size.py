import itertools

import numpy as np
import pytest
from scipy import stats

import mcstudy

N, M, REPLICATIONS = 10, 30, 20_000


@pytest.fixture(scope="module")
def agrees(tmp_path_factory):
    out = tmp_path_factory.mktemp("test_size") / "r"
    grid = {"effect": [0, 0.8], "sd": [0.5, 1]}
    summary = mcstudy.run("test_size", **grid, replications=REPLICATIONS, jobs=1, out=out).summary()
    rates = summary[summary["measure"] == "rejection"].set_index(["method", "effect", "sd"])

    def within_four_errors(method, effect, sd, wanted):
        row = rates.loc[method, effect, sd]
        return abs(row["value"] - wanted) < 4 * row["mcse"]

    return within_four_errors


def t_power(df, shift):
    critical = stats.t.isf(0.025, df)
    return stats.nct.sf(critical, df, shift) + stats.nct.cdf(-critical, df, shift)


@pytest.mark.parametrize("effect", [0, 0.8])
def test_t_tests_follow_the_noncentral_t(agrees, effect):
    assert agrees("one_sample_t", effect, 1, t_power(N - 1, effect * N**0.5))
    assert agrees("pooled_t", effect, 1, t_power(N + M - 2, effect / (1 / N + 1 / M) ** 0.5))


@pytest.mark.parametrize("sd", [0.5, 1])
def test_the_variance_test_follows_a_scaled_f(agrees, sd):
    law = stats.f(N - 1, M - 1)
    assert agrees("variance_f", 0, sd, law.cdf(law.ppf(0.025) * sd**2) + law.sf(law.isf(0.025) * sd**2))


def test_sizes_with_unequal_variances(agrees):
    """The difference of means is normal, so each size is an integral over the two sample variances."""
    u = (np.arange(300) + 0.5) / 300
    x, y = stats.chi2.ppf(u, N - 1)[:, None] / (N - 1), 0.25 * stats.chi2.ppf(u, M - 1) / (M - 1)
    pooled = ((N - 1) * x + (M - 1) * y) / (N + M - 2) * (1 / N + 1 / M)
    welch = x / N + y / M
    welch_df = welch**2 / ((x / N) ** 2 / (N - 1) + (y / M) ** 2 / (M - 1))
    for method, variance, df in [("pooled_t", pooled, N + M - 2), ("welch_t", welch, welch_df)]:
        size = 2 * stats.norm.sf(stats.t.isf(0.025, df) * np.sqrt(variance / (1 / N + 0.25 / M))).mean()
        assert agrees(method, 0, 0.5, size)


def tables_and_chances(total, p):
    counts = np.array(
        [(*k, total - sum(k)) for k in itertools.product(range(total + 1), repeat=3) if sum(k) <= total]
    )
    return counts, stats.multinomial.pmf(counts, total, p)


def test_chi_square_sizes_with_small_expected_counts_match_enumeration(agrees):
    p = np.array([0.1, 0.2, 0.3, 0.4])
    (x, of_x), (y, of_y) = tables_and_chances(N, p), tables_and_chances(M, p)
    assert agrees("fit", 0, 1, of_x @ (stats.chisquare(x, N * p, axis=1).pvalue <= 0.05))
    totals = x[:, None] + y
    statistic = ((M * x[:, None] - N * y) ** 2 / np.maximum(totals, 1)).sum(axis=-1) / (N * M)
    critical = stats.chi2.isf(0.05, np.arange(4))[np.count_nonzero(totals, axis=-1) - 1]
    assert agrees("association", 0, 1, of_x @ (statistic >= critical) @ of_y)
