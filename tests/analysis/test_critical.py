import numpy as np
import pytest
from scipy import stats

from mcstudy.analysis.critical import critical_values


@pytest.mark.parametrize("level", [0.1, 0.8, 0.95, 0.999, 0.999999])
@pytest.mark.parametrize("count", [20, 5000])
def test_critical_values_are_students(level, count):
    df = np.append(np.geomspace(0.5, 1e7, count), np.inf)
    expected = stats.t.isf((1 - level) / 2, df)
    got = critical_values(np.append(df, np.nan).repeat(2), level)
    np.testing.assert_allclose(got, np.append(expected, expected[-1]).repeat(2), rtol=1e-12)
