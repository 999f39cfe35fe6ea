"""A crash, a kill or a hang costs one row."""

from pathlib import Path

import pytest
from running import assert_same_rows, rows, write_study

import mcstudy

pytestmark = pytest.mark.usefixtures("here")

UNIFORM = """
@study.generate
def draw(rng):
    return rng.random()

@study.method
def sturdy(data):
    return data
"""


def doomed(count):
    """Code that defines DOOMED, the data of the first replications from 3 on."""
    estimates = mcstudy.run(write_study(UNIFORM), replications=3 + count, out="first").replications.estimate
    return f"DOOMED = {list(estimates[3:])}\n"


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_kind_of_death_is_recorded_on_its_row(jobs):
    study = write_study(doomed(5), UNIFORM, """
        import ctypes

        @study.method
        def fragile(data):
            if data in DOOMED:
                ends = [lambda: ctypes.string_at(0), lambda: os.kill(os.getpid(), 9), lambda: os._exit(3)]
                [*ends, sys.exit, lambda: time.sleep(600)][DOOMED.index(data)]()
            return data
    """)  # fmt: skip
    frame = mcstudy.run(study, replications=40, jobs=jobs, timeout=1).replications
    failed = frame[frame.error.notna()]
    assert set(failed.method) == {"fragile"} and list(failed.replication) == [3, 4, 5, 6, 7]
    for message, cause in zip(
        failed.error, ["SIGSEGV", "SIGKILL", "code 3", "SystemExit", "timed out"], strict=True
    ):
        assert cause in message
    wide = frame.pivot(index="replication", columns="method", values="estimate")
    assert len(wide) == 40 and (wide.fragile == wide.sturdy).sum() == 35


def test_a_hang_in_compiled_code_times_out_alone_and_compiling_does_not(capfd):
    study = write_study(doomed(1), UNIFORM, """
        import numba
        from numba.extending import overload

        def slow_to_compile():
            pass

        @overload(slow_to_compile)
        def _():
            time.sleep(1.2)
            return lambda: None

        @numba.njit
        def spin(values, doomed):
            slow_to_compile()
            for i in range(len(values)):
                while values[i] == doomed:
                    values[i - 1] = np.sin(values[i - 1]) if i else values[i - 1]
            return values

        @study.method(vectorized=True)
        def compiled(data):
            return spin(data.copy(), DOOMED[0])
    """)  # fmt: skip
    frame = mcstudy.run(study, replications=20, timeout=1, jobs=1).replications
    assert frame.dropna(subset="error")[["method", "replication", "error"]].values.tolist() == [
        ["compiled", 3, "timed out after 1 s"]
    ]
    assert frame.estimate.count() == 39


def test_a_longer_timeout_recomputes_what_timed_out_and_loses_nothing():
    nap = "@study.method\ndef nap(data, k: int = 1):\n    return time.sleep(k * (data in DOOMED)) or 0\n"
    study = write_study(doomed(1), UNIFORM, nap)
    for settings, failed in (
        ({"k": [0, 1], "timeout": 0.5}, 1),
        ({}, 1),
        ({"k": 0, "timeout": 60}, 1),
        ({"timeout": 60}, 0),
    ):
        frame = mcstudy.run(study, replications=5, **settings).replications
        assert (len(frame), frame.error.count()) == (15, failed)


def test_a_worker_killed_from_outside_costs_nothing():
    study = write_study(doomed(1), UNIFORM, """
        @study.method
        def unlucky(data):
            if data in DOOMED and not Path("killed").exists():
                Path("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return data
    """)  # fmt: skip
    mcstudy.run(study, replications=10, out="hit")
    assert Path("killed").exists()
    mcstudy.run(study, replications=10, out="missed")
    assert_same_rows("hit", "missed")


def test_the_run_gives_up_on_a_method_that_keeps_killing_workers(cli):
    study = write_study(UNIFORM, "@study.method\ndef killer(data):\n    os.abort()\n")
    code, _, errors = cli("run", study, "replications=5000")
    assert code == 1 and "gave up on killer" in errors and "SIGABRT" in errors
    counts = rows("results/study").groupby("method").agg({"estimate": "count", "error": "count"})
    assert counts.estimate["sturdy"] == 5000 and 0 < counts.error["killer"] < 20


def test_a_generator_that_is_always_killed_for_memory_is_given_up_soon(cli):
    study = write_study("""
        @study.generate(vectorized=True)
        def draw(rng, n: int = 10):
            if n > 10:
                with open("deaths", "a") as log:
                    log.write(".")
                os.kill(os.getpid(), signal.SIGKILL)
            return rng.random()

        @study.method
        def m(data):
            return data
    """)
    code, _, errors = cli("run", study, "n=10,11", "replications=100", "jobs=1")
    assert code == 1 and 'gave up on m at {"n": 11}' in errors and "out of memory" in errors
    assert len(Path("deaths").read_text()) < 10 and rows("results/study").estimate.count() == 100


def test_a_data_set_that_cannot_fit_is_refused_at_once(cli):
    study = write_study(UNIFORM.replace("rng.random()", "np.ones(10**15)"))
    code, _, errors = cli("run", study, "replications=1e9")
    assert code == 2 and "does not fit in memory" in errors and "study.py, line 11" in errors
