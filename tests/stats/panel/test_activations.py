import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from mcstudy.stats.panel.activations import LOGISTIC, TANH, activate


@pytest.mark.parametrize(("activation", "exact", "error"), [(TANH, np.tanh, 6e-16), (LOGISTIC, expit, 3e-16)])
def test_sigmoids_are_accurate_everywhere(activation, exact, error):
    x = np.r_[np.linspace(-50, 50, 200_001), 0, 1e-300, 1e300, -1e300, np.inf, -np.inf, np.nan]
    values = x.copy()
    activate(values, len(values), activation)
    assert_allclose(values, exact(x), rtol=0, atol=error)
