import numpy as np
import pytest

import mcstudy
from mcstudy.stats import bootstrap


def test_every_scheme_and_interval_is_near_nominal(tmp_path):
    summary = mcstudy.run(
        "bootstrap_coverage", n=200, resamples=399, level=0.9, replications=1500, jobs=1, out=tmp_path / "r"
    ).summary()
    coverage, width = (summary[summary.measure == name] for name in ("coverage", "width"))
    assert len(coverage) == 25
    assert (abs(coverage.value - 0.9) < 4 * coverage.mcse).all()
    # The slope's variance is 125 / (n E[(x − ½)² / s(x)²]), where that mean is 2 (log 6 − 85/72).
    se = np.sqrt(125 / (200 * 2 * (np.log(6) - 85 / 72)))
    assert width.value.to_numpy() == pytest.approx(2 * 1.645 * se, rel=0.03)


@pytest.mark.parametrize("vectorized_step", [False, True])
def test_a_bootstrap_passes_between_plain_and_vectorized_functions(tmp_path, vectorized_step):
    study = mcstudy.Study()

    @study.generate(vectorized=True)
    def draw(rng):
        return rng.exponential(1, 20)

    @study.step(vectorized=vectorized_step)
    def means(data, rng):
        return bootstrap(data, "mean", 99, rng)

    @study.method
    def plain(means):
        return means.interval("bca").upper

    @study.method(vectorized=True)
    def block(means):
        return means.interval("bca").upper

    rows = mcstudy.run(study, replications=30, jobs=1, out=tmp_path / "r").replications
    upper = rows.pivot(index="replication", columns="method", values="estimate")
    assert upper.plain.nunique() == 30
    np.testing.assert_allclose(upper.plain, upper.block)
