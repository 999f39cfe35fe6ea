"""Inputs that would be misread are refused by every family of functions."""

import numpy as np
import pandas as pd
import pytest

from mcstudy import stats

X = pd.Series([0.1, 0.2, 0.3, 0.4])
PAIRED = [
    lambda x, y: stats.kernel_smooth(x, y, 0.2, 1),
    stats.lowess,
    stats.stratum_means,
    lambda x, y: stats.t_test(x, y, paired=True),
]


@pytest.mark.parametrize("function", [*PAIRED, stats.chi_square_fit, stats.count_table])
def test_series_in_different_orders(function):
    with pytest.raises(ValueError, match="different index"):
        function(X, X[::-1])


@pytest.mark.parametrize("column", [X.to_frame(), np.array(X)[:, None]])
@pytest.mark.parametrize("function", [*PAIRED[:2], stats.t_test, stats.variance_test])
def test_columns_and_tables(function, column):
    with pytest.raises(ValueError, match="one flat column"):
        function(column, column)
