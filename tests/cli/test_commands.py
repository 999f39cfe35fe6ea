import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from running import MEANS, command, edit, rows, write_study

import mcstudy

FRAGILE = """
def helper(x):
    if x > 1:
        raise ValueError("too \\x1b[31mlarge")
    return x

@study.method
def fragile(data, label: str = "it's a,b", v: list[int] = [1, 2]):
    return helper(data[0])
"""


def test_run_ends_with_a_table_and_the_folder_and_summary_repeats_it(cli):
    code, out, errors = cli("run", "-m", write_study(MEANS), "n=5,6", "replications=200")
    assert (code, errors) == (0, "") and out.endswith("Results: results/study\n")
    assert re.search(r"trimmed +-?0\.\d+ \(0\.\d+\)", out)
    assert cli("summary", "results/study")[1] in out
    wide, narrow = (
        cli("summary", "results/study", "--measures=coverage", "--format=csv", f"--level={x}")[1]
        for x in (0.999, 0.5)
    )
    assert wide != narrow and "coverage" in wide
    assert "did you mean 'bias'" in cli("summary", "results/study", "--measures=bais")[2]
    assert cli("report", "results/study")[0] == 0 and "<html" in Path("results/study/report.html").read_text()


def test_help_list_and_dry_run(cli):
    assert all(name in cli("--help")[1] for name in ("run", "replay", "merge", "solve"))
    assert re.search(r"bandwidth +Bias and variance", cli("list")[1])
    assert "cut: a whole number (default 1)" in cli("list", write_study(MEANS))[1]
    code, out, _ = cli("run", "study.py", "--dry-run", "n=5,6", "cut=1,2", "replications=1e5")
    assert code == 0 and "replications: 100000" in out and "n=6: mean × 1, trimmed × 2" in out
    assert not Path("results").exists()


def test_a_method_that_always_fails_is_shown_and_the_others_are_kept(cli):
    study = write_study(MEANS, "@study.method\ndef broken(data):\n    return data.meen()\n")
    for _ in range(2):
        code, out, errors = cli("run", study, "replications=20")
        assert code == 1 and "trimmed" in out and "every replication of broken failed" in errors
        assert f'File "{Path(study).resolve()}", line 26, in broken\n    return data.meen()' in errors
    assert rows("results/study").estimate.count() == 40


def test_status_gives_a_command_that_replays_each_failure(cli):
    cli("run", write_study(MEANS, FRAGILE), "n=5,6", "replications=100")
    frame = rows("results/study")
    _, out, _ = cli("status", "results/study")
    assert "finished" in out and "200 of 200 (100%)" in out and "\x1b" not in out
    assert f"{frame.error.count()} rows of fragile: ValueError: too" in out
    code, out, _ = cli(*shlex.split(out.splitlines()[-1])[1:])
    assert code == 1 and "in helper" in out and "Traceback" in out

    code, out, _ = cli("replay", "results/study", "replication=99", "n=6", "methods=mean")
    stored = frame[(frame.n == 6) & (frame.method == "mean") & (frame.replication == 99)]
    assert code == 0 and f"estimate={stored.estimate.item()}" in out
    assert "add n= one of 5, 6" in cli("replay", "results/study", "replication=99")[2]
    assert "no scenario with n=7" in cli("replay", "results/study", "replication=99", "n=7")[2]

    failed = frame.query("n == 5").dropna(subset="error").replication.iloc[0]
    edit("study.py", "x > 1", "x > 1.0")
    words = [
        sys.executable,
        "-m",
        "mcstudy",
        "replay",
        "results/study",
        f"replication={failed}",
        "n=5",
        "--pdb",
    ]
    session = subprocess.run(words, input="p ('x is', x)\nc\n", capture_output=True, text=True)
    assert repr(mcstudy.replay("results/study", failed, n=5)[0]) in session.stdout
    assert "helper changed since these results were made" in session.stderr


SLOW = "@study.method\ndef slow(rng):\n    time.sleep(0.01)\n    return 0\n"


def test_progress_is_plain_lines_in_a_log(here):
    done = command("run", write_study(SLOW), "replications=450", "jobs=1")
    assert re.search(r"^study: \d+% after 0:00:\d\d", done.stderr, re.MULTILINE) and "\x1b" not in done.stderr


def test_progress_is_a_bar_on_a_terminal(here):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "mcstudy", "run", write_study(SLOW), "replications=250", "jobs=1"]
    process = subprocess.Popen(words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0 and "━" in shown.decode() and " left" in shown.decode()
