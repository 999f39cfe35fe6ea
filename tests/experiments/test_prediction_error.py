import numpy as np
import pytest

import mcstudy

# The mean and SD of `mse`, from a million replications.
EXPECTED = {
    "split": (6.5160, 0.9956),
    "parametric": (5.6058, 1.0564),
    "two_level": (5.1173, 1.1155),
    "posterior": (5.1181, 1.348),
    "pairs": (6.0741, 1.4102),
    "residual": (5.4936, 0.9606),
    "x_and_residual": (5.4941, 1.0737),
    "true_conditional": (8.7574, 2.0158),
    "true_unconditional": (7.9944, 2.0660),
}


def with_random_variance(first, second):
    """`mse` is proportional to σ², so multiply `two_level`'s moments by those of σ² / its estimate."""
    mean, sd = EXPECTED["two_level"]
    return mean * first, np.sqrt((mean**2 + sd**2) * second - (mean * first) ** 2)


EXPECTED["posterior_normal"] = with_random_variance(np.exp(1 / 98), np.exp(4 / 98))
EXPECTED["posterior_gamma"] = with_random_variance(1, 1 + 2 / 98)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("study") / "r"
    return mcstudy.run("prediction_error", procedure=list(EXPECTED), replications=20_000, jobs=1, out=out)


def measure(results, procedure, name):
    return results.summary().query("procedure == @procedure and measure == @name").squeeze()


@pytest.mark.parametrize("procedure", EXPECTED)
def test_the_mean_and_spread_of_each_procedure(results, procedure):
    for name, want in zip(("mean_mse", "sd_mse"), EXPECTED[procedure], strict=True):
        got = measure(results, procedure, name)
        assert got.value == pytest.approx(want, abs=4 * got.mcse)


def test_the_training_error_of_a_split(results):
    got = measure(results, "split", "mean_training_mse")
    assert got.value == pytest.approx(6.3596, abs=4 * got.mcse)


def test_two_levels_take_their_monte_carlo_error_from_the_groups(results):
    groups = results.replications.query("procedure == 'two_level'").groupby("group").mse
    within = groups.var().mean()
    assert np.sqrt(within) == pytest.approx(1.003, abs=0.04)
    assert np.sqrt(groups.mean().var() - within / 100) == pytest.approx(0.488, abs=0.1)
    assert measure(results, "two_level", "mean_mse").mcse == pytest.approx(groups.mean().sem(), rel=0.01)
