import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from running import write_study

import mcstudy
from mcstudy.run.roots import Point, find_root

T_TEST = """
@study.generate(vectorized=True)
def draw(rng, n: int = 20, effect: float = 0.5):
    return rng.normal(effect, 1, n)

@study.method(vectorized=True)
def t_test(data, n):
    return {"estimate": data.mean(axis=-1), "se": data.std(axis=-1, ddof=1) / n**0.5, "df": n - 1}
"""


def power(n, effect):
    critical, law = scipy.stats.t.isf(0.025, n - 1), scipy.stats.nct(n - 1, effect * n**0.5)
    return law.sf(critical) + scipy.stats.nct.sf(critical, n - 1, -effect * n**0.5)


def test_sample_size_agrees_with_the_noncentral_t(here):
    found = mcstudy.solve(
        write_study(T_TEST), "n", (5, 300), "rejection", 0.8, effect=[0.3, 1], replications=5000
    )
    assert list(found.effect) == [0.3, 1]
    for row in found.itertuples():
        exact = scipy.optimize.brentq(lambda n, effect=row.effect: power(n, effect) - 0.8, 5, 100)
        assert row.lower < row.n < row.upper < 1.06 * row.lower
        assert abs(row.n - exact) < row.upper - row.lower


def test_the_command_solves_for_an_effect_and_says_when_the_target_is_out_of_range(cli):
    arguments = ("solve", write_study(T_TEST), "measure=rejection", "target=0.8", "replications=5000")
    code, out, _ = cli(*arguments, "effect=interval(0,2)")
    exact = scipy.optimize.brentq(lambda effect: power(20, effect) - 0.8, 0.1, 1)
    assert code == 0 and float(out.split()[3]) == pytest.approx(exact, abs=0.012) and "95% interval" in out
    code, out, _ = cli(*arguments, "n=interval(5,10)")
    assert code == 1 and "outside the range" in out


@pytest.mark.parametrize(("is_whole", "size"), [(True, 1000), (False, 200), (False, 100_000)])
def test_intervals_cover_at_their_level(is_whole, size):
    rng, covered = np.random.default_rng(5), []
    exact = ((1.96 + scipy.stats.norm.ppf(0.8)) / 0.3) ** 2

    def measure(at):
        share = rng.binomial(size, scipy.special.ndtr(0.3 * at**0.5 - 1.96)) / size
        return Point(at, share - 0.8, (share * (1 - share) / size) ** 0.5)

    for _ in range(600):
        root = find_root(measure, measure(2), measure(2000), is_whole)
        covered.append(root.lower <= exact <= root.upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=3.5 * (0.05 * 0.95 / 600) ** 0.5)
