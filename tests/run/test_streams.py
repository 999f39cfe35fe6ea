"""A replication's draws depend on the seed, the scenario and its number, and on nothing else."""

import random
import secrets
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from running import MEANS, assert_same_rows, command, rows, write_study

import mcstudy
from mcstudy.random.plain import PlainStream, stream_key
from mcstudy.run.blocks import Blocks

pytestmark = pytest.mark.usefixtures("here")

MIXED = """
@study.generate(vectorized=True)
def draw(rng, n: int = 40):
    return {"x": rng.normal(size=(n, 3)), "y": rng.normal(size=n)}

@study.method(vectorized=True)
def product(data, rng, h: Grid[float] = (1.0,)):
    return (data["y"] @ np.linspace(0, 1, data["y"].shape[1]) + rng.normal())[:, None] * h

@study.method
def slow(data, rng):
    time.sleep(0.004)
    return data["x"].sum() + rng.spawn(1)[0].random()
"""


def test_rows_do_not_depend_on_workers_grid_or_how_the_run_was_split():
    study = write_study(MIXED, "\n@study.method\ndef pid(data):\n    return os.getpid()\n")
    both = {"methods": ["product", "slow"], "h": [1, 2], "replications": 150}
    mcstudy.run(study, **both, n=[40, 50], jobs=1, out="one")
    many = mcstudy.run(study, h=[1, 2], n=[40, 50, 60], replications=400, jobs=2, out="two").replications
    assert many[many.method == "pid"].estimate.nunique() == 2
    assert_same_rows("one", rows("two").query("n < 60 and replication < 150 and method != 'pid'"))
    for count in (1, 20, 47, 150):
        mcstudy.run(study, **both | {"replications": count}, n=50, out="alone")
    assert_same_rows("alone", rows("one").query("n == 50"))


def test_seeds_scenarios_and_replications_share_no_data():
    found = mcstudy.run(write_study(MEANS), seed=[1, 2], mu=[0, 1e-9], methods="mean", replications=2000)
    z = found.replications.estimate * 10**0.5
    assert np.diff(np.sort(found.replications.se)).min() > 1e-13
    assert scipy.stats.kstest(z, "norm").pvalue > 0.001
    assert abs(np.corrcoef(z.to_numpy().reshape(4, -1))[np.triu_indices(4, 1)]).max() < 4 / 2000**0.5


def test_global_generators_are_distinct_reproducible_and_private():
    study = write_study("""
        import random, numba, scipy.stats

        @numba.njit
        def jitted():
            return np.random.random()

        @study.setup
        def law():
            return scipy.stats.norm()

        @study.generate
        def draw(law):
            return [np.random.normal(), random.random(), jitted(), law.rvs()]

        @study.method
        def vandal(data):
            np.random.seed(1), random.seed(1), np.seterr(all="raise"), warnings.simplefilter("error")
            return np.random.random()

        @study.method
        def victim(data):
            np.float64(1) / 0
            return {"target": list("abcde"), "estimate": [*data, np.random.random()]}
    """)
    mcstudy.run(study, replications=60, out="with")
    mcstudy.run(study, replications=25, methods="victim", out="without")
    mcstudy.run(study, replications=60, methods="victim", out="without")
    victim = rows("with").query("method == 'victim'")
    assert_same_rows("without", victim)
    assert victim.estimate.nunique() == 300
    assert victim.error.isna().all()
    assert victim.warning.str.contains("divide by zero").all()
    assert set(rows("with").query("method == 'vandal'").estimate) == {np.random.RandomState(1).random()}
    assert mcstudy.replay("with", 59) == list(victim.query("replication == 59").estimate[:4])


def test_seeding_at_import_and_in_a_method_does_not_hide_global_draws():
    study = write_study("""
        np.random.seed(1)

        @study.generate
        def draw():
            return np.random.normal()

        @study.method
        def reseeding(data):
            np.random.seed(1)
            return data
    """)
    assert mcstudy.run(study, replications=50).replications.estimate.nunique() == 50


def test_a_generator_made_without_a_seed_is_distinct_and_reproducible():
    study = write_study("""
        import random
        import tempfile

        @study.generate
        def draw():
            import scipy.stats  # makes generators of its own, in a worker's first call only

            tempfile.TemporaryDirectory().cleanup()  # and so does this
            return [make().random() for make in (np.random.default_rng, np.random.RandomState, random.Random)]

        @study.method
        def m(data):
            return {"target": list("abcd"), "estimate": [*data, np.random.default_rng().random()]}
    """)
    mcstudy.run(study, replications=60, out="once")
    for count in (25, 60):
        command("run", study, f"replications={count}", "out=twice")
    assert_same_rows("once", "twice")
    assert rows("once").estimate.nunique() == 240
    assert mcstudy.replay("once", 59) == list(rows("once").query("replication == 59").estimate[:3])
    assert np.random.bit_generator.randbits is secrets.randbits
    assert random.Random.__init__.__module__ == "random"


HOLDER = """
class Holder:
    def __init__(self, rng):
        self.rng = rng
"""


@pytest.mark.parametrize(
    ("definition", "draw"),
    [
        ("own = np.random.default_rng(1)", "own.random()"),
        ("own = np.random.default_rng()", "own.random()"),
        ("own = [Holder(np.random.RandomState(1))]", "own[0].rng.rand()"),
        ("def own(rng=np.random.default_rng(1)): return rng.random()", "own()"),
        ("class own: rng = np.random.default_rng(1)", "own.rng.random()"),
        ("", "__import__('helper').own.random()\n    import helper"),
    ],
)
def test_a_generator_that_would_repeat_its_draws_is_refused(definition, draw):
    Path("helper.py").write_text("import numpy\nown = numpy.random.default_rng()")
    study = write_study(HOLDER, f"{definition}\n@study.method\ndef m():\n    return {draw}")
    with pytest.raises(mcstudy.StudyError, match="variable `own`"):
        mcstudy.run(study, replications=1)


def test_designs_drawn_at_import_are_the_same_in_every_process():
    Path("helper.py").write_text("import numpy\nX = numpy.random.default_rng().random()")
    study = write_study("""
        from scipy.stats import qmc

        X = [np.random.RandomState(42).rand(), np.random.default_rng().random()]
        X.append(qmc.LatinHypercube(1).random(8).mean())

        @study.method
        def m():
            import helper

            return {"target": list("abcd"), "estimate": [*X, helper.X]}
    """)
    for count in (2, 4):
        assert command("run", study, f"replications={count}").returncode == 0
    values = rows("results/study").estimate
    assert values.count() == 16 and values.nunique() == 4 and values[0] == np.random.RandomState(42).rand()


def test_generators_in_a_setups_result_give_every_call_draws_of_its_own():
    study = write_study(HOLDER, """
        import random

        @study.setup
        def process(rng):
            return rng, Holder(rng), Holder(np.random.RandomState(1)), Holder(random.Random(1))

        @study.method
        def m(process):
            draws = [process[0].random(), *(holder.rng.random() for holder in process[1:])]
            return {"target": list("abcd"), "estimate": draws}
    """)  # fmt: skip
    mcstudy.run(study, replications=30, out="once")
    for count in (7, 30):
        mcstudy.run(study, replications=count, out="twice")
    assert_same_rows("once", "twice")
    assert rows("once").estimate.nunique() == 120


def test_a_setup_depends_only_on_its_own_parameters_and_group():
    study = write_study("""
        @study.setup(every="inner")
        def outer(rng, inner: int = 7):
            return rng.normal()

        @study.generate(vectorized=True)
        def draw(rng, outer, noise: float = 0.0):
            return {"outer": outer + 0 * rng.random(), "y": rng.normal(outer, noise)}

        @study.method
        def level(data):
            return {"estimate": data["y"], "outer_value": data["outer"]}

        @study.truth
        def truth(outer):
            return outer
    """)
    found = mcstudy.run(study, noise=[0.1, 0.2], replications=700)
    frame = found.replications
    assert (frame.group == frame.replication // 7).all()
    assert (frame.truth == frame.outer_value).all()
    assert (frame.groupby("group").outer_value.nunique() == 1).all()
    assert frame.outer_value.nunique() == 100
    mcse = found.summary().query("measure == 'mean_estimate' and noise == 0.1").mcse.item()
    assert mcse == pytest.approx(frame.query("noise == 0.1").groupby("group").estimate.mean().sem())


def test_a_plain_stream_is_numpys_philox_at_that_counter():
    stream = PlainStream(stream_key(1, "{}", "data"))
    stream.at(3).integers(10, dtype=np.uint32)
    fresh = np.random.Generator(np.random.Philox(key=stream_key(1, "{}", "data"), counter=[0, 0, 10**7, 0]))
    assert type(stream.at(0)) is np.random.Generator
    assert np.array_equal(stream.at(10**7).normal(size=9), fresh.normal(size=9))


@pytest.mark.parametrize("group", [None, 1, 10, 50, 5000])
@pytest.mark.parametrize(("limit", "late"), [(1, None), (7, 7), (7, 100), (13, 61), (20, None), (251, None)])
def test_blocks_tile_the_replications(limit, late, group):
    around = [Blocks(limit, group, late).around(replication) for replication in range(6000)]
    for replication, block in enumerate(around[:5500]):
        assert replication in block and len(block) <= (late if late and replication >= 256 * limit else limit)
        assert around[block.start] == around[block[-1]] == block
        assert group is None or block.start // group == block[-1] // group
