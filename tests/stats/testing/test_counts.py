import numpy as np
import pandas as pd
import pytest
from reference import assert_matches, cases, table
from scipy import stats

from mcstudy.stats import chi_square_association, chi_square_fit, count_table
from mcstudy.stats.testing import status


@pytest.mark.parametrize("case", cases("tests", "chisq_fit", "chisq_association"))
def test_against_r(case):
    params, data = case["params"], table(case)
    observed = count_table(data[params["x"]], data.get(params.get("y")))
    if "prob" in params:
        test = chi_square_fit(observed, params["prob"])
    else:
        test = chi_square_association(observed, correct=params["correct"])
    assert_matches(case, "observed", observed)
    assert_matches(case, "expected_counts", test.expected)
    for field in ("statistic", "df", "p_value"):
        assert_matches(case, field, getattr(test, field))
    assert test.small_expected == (np.min(case["expected"]["expected_counts"]) < 5)


def test_sparse_tables_are_tested_without_their_empty_rows_and_columns():
    tables = np.random.default_rng(0).poisson(0.5, (150, 3, 3))
    got = chi_square_association(tables)
    assert {1, 2, 4} <= set(got.df) and (got.status == status.TOO_FEW).any()
    for each, p_value in zip(tables, got.p_value, strict=True):
        kept = each[each.any(axis=1)][:, each.any(axis=0)]
        wanted = stats.chi2_contingency(kept).pvalue if min(kept.shape) > 1 else np.nan
        assert p_value == pytest.approx(wanted, nan_ok=True, abs=1e-7)


def test_fit_in_a_block():
    counts = np.random.default_rng(0).poisson(9.0, (2, 5, 6)).astype(float)
    wanted = stats.chisquare(counts, ddof=1, axis=-1).pvalue
    counts[1, 2, 0], wanted[1, 2] = np.nan, np.nan
    np.testing.assert_allclose(chi_square_fit(counts, estimated=1).p_value, wanted, rtol=1e-10)


def test_impossible_categories_and_an_expected_count_of_five():
    assert chi_square_fit([4, 6, 0], [0.5, 0.5, 0]).p_value == chi_square_fit([4, 6]).p_value
    assert chi_square_fit([4, 6, 1], [0.5, 0.5, 0]).p_value == 0
    assert not any(chi_square_fit([5] * k).small_expected for k in range(2, 60))


def test_counting_a_block():
    rng = np.random.default_rng(0)
    x, y = rng.integers(3, size=(4, 50)).astype(float), rng.random(50) < 0.5
    wanted = np.array(
        [[[np.sum((row == i) & (y == j)) for j in (0, 1)] for i in range(3)] for row in x], float
    )
    x[2, 7], wanted[2] = 0.5, np.nan
    np.testing.assert_array_equal(count_table(x, y, levels=(range(3), [False, True])), wanted)
    np.testing.assert_array_equal(count_table(x, y, levels=([2, 1, 0], [0, 1])), wanted[:, ::-1])
    np.testing.assert_array_equal(count_table(x, levels=range(3)), wanted.sum(axis=-1))


def test_a_categorical_keeps_its_levels():
    assert count_table(pd.Series(["a", "c", "a"], dtype=pd.CategoricalDtype(["c", "b", "a"]))).tolist() == [
        1,
        0,
        2,
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chi_square_fit([0.2, 0.8]), r"observed must be counts, but observed\[0\] is 0.2"),
        (lambda: chi_square_fit([2, 8], [0.5, 0.6]), "p must sum to 1, not 1.1"),
        (lambda: chi_square_fit([2, 8], [1.5, -0.5]), r"p\[0\] is 1.5"),
        (lambda: chi_square_fit([2, 8], [1]), "2 categories, but p has 1"),
        (lambda: chi_square_fit([2, 8], estimated=1), "two more categories"),
        (lambda: chi_square_fit([0, 0]), "needs an observation"),
        (lambda: chi_square_association([[1, -2], [3, 4]]), r"table\[0, 1\] is -2"),
        (lambda: chi_square_association([[1, 0], [3, 0]]), "two columns that are not empty"),
        (lambda: count_table([1, np.nan]), r"x\[1\] is nan"),
        (lambda: count_table(["a", "b"], levels=["a"]), r"x\[1\] is b"),
        (lambda: count_table([[1, 2]]), "levels must be given"),
        (lambda: count_table([1, 2], [1]), "x has 2 values, but y has 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("values", [[0, 1, 2], [1, 4, 60_000], [-1, 0, 3], [0, 5, 2**40]])
def test_whole_numbers_are_counted_by_the_values_that_occur(values):
    x = np.take(values, [2, 0, 2, 1, 2, 0])
    np.testing.assert_array_equal(count_table(x, [7, 7, 9, 9, 9, 7]), [[2, 0], [0, 1], [1, 2]])
