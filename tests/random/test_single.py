import numpy as np
import pytest
from scipy.stats import ks_2samp

from mcstudy.random import VectorizedGenerator

CALLS = [
    ("random", (5000,), {}),
    ("random", (5000, np.float32), {}),
    ("standard_normal", (), {"size": (50, 100), "dtype": np.float32}),
    ("normal", (np.arange(100.0), 2), {"size": (50, 100)}),
    ("normal", (np.arange(5000.0) % 3,), {}),
    ("uniform", (), {"high": 3, "size": 5000}),
    ("integers", (9,), {"size": 5000, "dtype": np.int8, "endpoint": True}),
    ("binomial", (1, 0.3, 5000), {}),
    ("vonmises", (0, 1, 5000), {}),
]


@pytest.mark.parametrize(("name", "values", "named"), CALLS)
def test_draws_have_numpys_shape_type_and_distribution(name, values, named):
    ours, again = (getattr(VectorizedGenerator(np.random.default_rng(1)), name) for _ in range(2))
    drawn, wanted = ours(*values, **named), getattr(np.random.default_rng(2), name)(*values, **named)
    assert (drawn.shape, drawn.dtype) == (wanted.shape, wanted.dtype)
    assert ks_2samp(drawn.ravel(), wanted.ravel(), method="asymp").pvalue > 1e-3
    np.testing.assert_array_equal(again(*values, **named), drawn)
    assert (ours(*values, **named) != drawn).any()
