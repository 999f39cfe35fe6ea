"""Shards and Dask give the rows of a run on one machine."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from running import MEANS, assert_all_readers_agree, assert_same_rows, edit, rows, wait_for, write_study

import mcstudy
from mcstudy import StudyError

pytestmark = pytest.mark.usefixtures("here")

BLOCKS = """
@study.method(vectorized=True)
def product(data, rng):
    return {"target": ["a", "b"], "estimate": data @ np.ones((data.shape[1], 2)) + rng.normal(size=2)}
"""


def test_merged_shards_equal_one_run_also_after_an_extension(cli):
    study = write_study(MEANS, BLOCKS)
    for count in (2, 100):
        for k in (1, 2, 3):
            mcstudy.run(study, n=[5, 6], replications=count, shard=f"{k}/3")
        code, out, _ = cli("merge", "results/study")
        assert code == 0 and "Results: results/study" in out
        whole = mcstudy.run(study, n=[5, 6], replications=count, out="whole")
        assert_same_rows("results/study", "whole")
    assert_all_readers_agree("results/study")
    merged = mcstudy.merge(*Path("results/study").glob("shard-*"), out="elsewhere").summary()
    assert merged.value.to_numpy() == pytest.approx(whole.summary().value.to_numpy(), abs=1e-10)


def test_merge_pools_rows_not_summaries():
    study = write_study(
        "@study.method\ndef m():\n    return {'estimate': float(Path('x').read_text()), 'truth': 0}\n"
    )
    for k, error in ((1, "0"), (2, "2")):
        Path("x").write_text(error)
        mcstudy.run(study, replications=4, shard=f"{k}/2")
    rmse = mcstudy.merge("results/study").summary().query("measure == 'rmse'")
    assert (rmse.value.item(), rmse["count"].item()) == (pytest.approx(2**0.5), 4)


def test_merge_reports_missing_shards_and_refuses_other_code_or_settings():
    study = write_study(MEANS)
    mcstudy.run(study, replications=8, shard="2/4")
    with pytest.raises(StudyError, match="only shards"):
        mcstudy.load("results/study")
    with pytest.raises(StudyError, match=r"missing shards: 1,3,4 \(of 4\)"):
        mcstudy.merge("results/study")
    assert len(mcstudy.merge("results/study", partial=True, out="some").replications) == 4
    with pytest.warns(mcstudy.IncompleteWarning):
        mcstudy.load("some")
    mcstudy.run(study, replications=8, shard="1/4", n=11)
    with pytest.raises(StudyError, match="differ in parameters"):
        mcstudy.merge("results/study", partial=True)
    edit(study, "(mu, 1,", "(mu, 2,")
    mcstudy.run(study, replications=8, shard="1/4")
    with pytest.raises(StudyError, match=r"different code \(draw changed\)"):
        mcstudy.merge("results/study", partial=True)


def test_dask_on_this_machine():
    study = write_study(MEANS, BLOCKS)
    mcstudy.run(study, replications=100, backend="dask", jobs=2, out="dask")
    mcstudy.run(study, replications=100, out="local")
    assert_same_rows("dask", "local")


def test_a_cluster_needs_no_shared_disk_and_survives_a_killed_worker(here):
    project, elsewhere = here / "project", here / "elsewhere"
    project.mkdir(), elsewhere.mkdir()
    (project / "helper.py").write_text("SHIFT = 3\n")
    (project / "table.txt").write_text("5" + " " * 200_000)
    write_study(MEANS, """
        import helper

        @study.method
        def remote(data, table: Path):
            if Path.cwd().name == "elsewhere":
                Path(f"{os.getppid()}.worker").touch()
                time.sleep(0.004)
            if data[0] > 3:
                os.abort()
            return data[0] + helper.SHIFT + float(table.read_text())
    """, name="project/study.py")  # fmt: skip
    request = {"table": project / "table.txt", "replications": 1500}
    mcstudy.run("project/study.py", **request, out="local")
    assert rows("local").error.count() > 0
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--host=127.0.0.1",
            "--nthreads=1",
        ]
        command += ["--no-dashboard", "--dashboard-address=127.0.0.1:0", "--no-nanny"]
        workers = [subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL) for _ in range(2)]

        def take_the_disk_away_and_kill_one():
            wait_for(lambda: list(elsewhere.glob("*.worker")))
            project.rename(here / "gone")
            wait_for((elsewhere / f"{workers[0].pid}.worker").exists)
            workers[0].kill()

        try:
            client.wait_for_workers(2)
            saboteur = threading.Thread(target=take_the_disk_away_and_kill_one)
            saboteur.start()
            backend = {"name": "dask", "address": address}
            mcstudy.run("project/study.py", **request, out="dask", backend=backend)
            saboteur.join()
            assert workers[0].wait(10) == -9
            assert_same_rows("dask", "local")
            workers[1].kill()
            wait_for(lambda: not client.nthreads())
            with pytest.raises(StudyError, match="cannot use the Dask cluster"):
                mcstudy.run(write_study(MEANS), backend=backend | {"wait": 1})
        finally:
            for worker in workers:
                worker.kill(), worker.wait()
