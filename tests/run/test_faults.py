"""Whenever a run is stopped, the same command finishes it. MCSTUDY_KILLS=100 runs the long version."""

import contextlib
import os
import random
import resource
import shutil
import signal
import time
import warnings
from pathlib import Path

import psutil
import pytest
from running import (
    MEANS,
    assert_all_readers_agree,
    assert_same_rows,
    command,
    edit,
    rows,
    start,
    wait_for,
    write_study,
)

import mcstudy
from mcstudy.store import writer

pytestmark = pytest.mark.usefixtures("here")

KILLS = int(os.environ.get("MCSTUDY_KILLS", 6))
PACED = """
@study.method
def paced(data):
    time.sleep(0.001 * Path("slowly").exists())
    return data[0]
"""
WIDER = """
@study.method
def wider(data, k: float = 0.5):
    return {"target": [1, 2], "estimate": k * data[:2]} | ({"rare": 1} if data[0] > 3 else {})
"""


def stored(folder="results/study"):
    with warnings.catch_warnings(action="ignore", category=mcstudy.IncompleteWarning):
        return mcstudy.load(folder).replications if Path(folder, "manifest.json").exists() else []


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def assert_part_of(some, whole):
    keys = ["n", "method", "replication", "target"]
    merged = some.astype({"target": float}).merge(
        whole.astype({"target": float}), on=keys, how="left", validate="1:1"
    )
    assert merged.estimate_x.equals(merged.estimate_y)


def test_kills_at_random_moments_lose_and_alter_nothing():
    chance, kills = random.Random(2024), 0
    arguments = ("run", "study.py", "n=5,6,7", "replications=1000", "jobs=2")
    for name, bodies in (("narrow", [PACED]), ("wide", [PACED, WIDER])):
        mcstudy.run(write_study(MEANS, *bodies), n=[5, 6, 7], replications=1000, out=name)
    Path("slowly").touch()
    while kills < KILLS:
        shutil.rmtree("results", ignore_errors=True)
        for name, bodies in (("narrow", [PACED]), ("wide", [PACED, WIDER])):
            write_study(MEANS, *bodies)
            for _ in range(3):
                before, process = len(stored()), start(*arguments)
                # Time the kill from the first write, which for the extension starts the change of schema.
                manifest = Path("results/study/manifest.json")
                stamp = manifest.exists() and manifest.stat().st_mtime_ns
                wait_for(lambda m=manifest, s=stamp: m.exists() and m.stat().st_mtime_ns != s)
                time.sleep(chance.uniform(0, chance.choice([0.03, 0.3, 1.0])))
                children = psutil.Process(process.pid).children(recursive=True)
                process.send_signal(chance.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT]))
                process.communicate(timeout=60)
                kills += process.returncode != 0
                wait_for(lambda children=children: all(map(is_gone, children)), 20)
                after = stored()
                assert len(after) >= before
                assert_part_of(after, rows(name))
            assert command(*arguments).returncode == 0
            assert_same_rows("results/study", name)
        assert_all_readers_agree("results/study")


class Killed(BaseException):
    pass


@contextlib.contextmanager
def dying_at(step):
    """Stop the run at its `step`th rename, and let nothing more reach the folder. Yields those tried."""
    tried = []

    def guarded(real):
        def rename(path, target):
            tried.append(target)
            if len(tried) > step:
                raise Killed
            return real(path, target)

        return rename

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(Path, "replace", guarded(Path.replace))
        patch.setattr(Path, "rename", guarded(Path.rename))
        patch.setattr(
            writer.shutil, "rmtree", lambda *a, real=shutil.rmtree, **k: len(tried) > step or real(*a, **k)
        )
        yield tried


def test_a_death_at_every_step_of_superseding_and_changing_the_schema_is_survived():
    mcstudy.run(write_study(MEANS), replications=4, out="before")
    write_study(MEANS.replace("[cut:-cut].mean()", "[cut]"), WIDER)
    mcstudy.run("study.py", replications=4, out="fresh")
    old, swaps_cut = rows("before"), 0
    for step in range(100):
        shutil.rmtree("results", ignore_errors=True)
        shutil.copytree("before", "results/study")
        with dying_at(step) as tried:
            mcstudy.run("study.py", replications=4)
        swaps_cut += not Path("results/study/replications").exists()
        found = stored()
        assert list(found.query("method == 'mean'").estimate) == list(old.query("method == 'mean'").estimate)
        assert found.query("method == 'trimmed'").estimate.isin(old.estimate).nunique() <= 1
        mcstudy.run("study.py", replications=4)
        assert_same_rows("results/study", "fresh")
        assert len(list(Path("results/study/superseded").rglob("part-trimmed*"))) == 1
        if len(tried) <= step:
            break
    assert swaps_cut and step < 99


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_runs_edits_and_interrupts_ends_like_a_fresh_run(seed):
    chance, study = random.Random(seed), write_study("SHIFT = 0\n", MEANS.replace("(mu,", "(mu + SHIFT,"))
    edits = [
        ("SHIFT = ", "SHIFT = 1 + "),
        ("return np.sort", "return 1 + np.sort"),
        ("@study.truth", "# note\n@study.truth"),
    ]
    for _ in range(12):
        if chance.random() < 0.25:
            edit(study, *chance.choice([each for each in edits if each[0] in Path(study).read_text()]))
        if chance.random() < 0.2:
            text = Path(study).read_text()
            Path(study).write_text(text.replace(WIDER, "") if WIDER in text else text + WIDER)
        request = {"n": chance.sample([5, 6, 7], chance.randint(1, 2)), "cut": chance.choice([1, 2, [1, 2]])}
        request |= {"seed": chance.randint(1, 2), "methods": chance.choice([None, None, "mean"])}
        with dying_at(chance.choice([1000, chance.randint(0, 10)])):
            mcstudy.run(study, replications=chance.randint(1, 300), **request)
    for out in ("results/study", "fresh"):
        mcstudy.run(study, n=[5, 6, 7], cut=[1, 2], seed=[1, 2], replications=300, out=out)
    assert_same_rows("results/study", "fresh")
    assert_all_readers_agree("results/study")


def test_only_unfinished_work_is_redone_and_a_second_run_is_turned_away():
    study = write_study(
        MEANS, PACED.replace("return", "print(file=LOG, flush=True)\n    return"), "LOG = open('log', 'a')\n"
    )
    Path("slowly").touch()
    process = start("run", study, "replications=1e6", "jobs=1")
    wait_for(lambda: len(stored()) > 300)
    second, status = command("run", study), command("status", "results/study")
    assert second.returncode == 2 and "another run is writing" in second.stderr
    assert "running" in status.stdout and "of 1,000,000 (0%)" in status.stdout
    process.kill(), process.communicate()
    with pytest.warns(mcstudy.IncompleteWarning, match="finish it with: mcstudy run study.py"):
        done = len(mcstudy.load("results/study").replications.query("method == 'paced'"))
    Path("slowly").unlink(), Path("log").unlink()
    mcstudy.run(study, replications=done + 50)
    assert len(Path("log").read_text()) == 50


def test_a_full_disk_stops_the_run_cleanly():
    arguments = ("run", write_study(MEANS), "replications=20000")
    full = command(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)))
    assert (
        full.returncode == 2
        and "cannot write to results/study" in full.stderr
        and "Traceback" not in full.stderr
    )
    assert 0 < len(stored()) < 40_000
    for out in ("results/study", "fresh"):
        mcstudy.run("study.py", replications=20_000, out=out)
    assert_same_rows("results/study", "fresh")
