"""The code in the README and the manual runs.

A block whose first line is `# name.py` or `# name.yaml` is saved under that name. Other `python` blocks
of a page run in one namespace, and `sh` and `console` blocks run their `mcstudy` commands. Of the `bash`
blocks, only the array script runs.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from running import MEANS, rows, write_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUN = ("python", "sh", "console")


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind in RUN for kind, _ in BLOCK.findall(page.read_text()))],
    ids=name_of,
)
def test_the_code_runs(page, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    matplotlib.use("Agg")
    namespace = {"__name__": "__main__"}
    for kind, code in BLOCK.findall(page.read_text()):
        if file := re.match(r"# (\w+\.(py|yaml))\n", code):
            Path(file[1]).write_text(code)
        elif kind == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif kind in RUN:
            for line in re.findall(r"^(?:\$ )?mcstudy (.*)", code, re.MULTILINE):
                status, out, errors = cli(*shlex.split(line, comments=True))
                assert status == 0, errors
                assert kind != "console" or out.split() == code.partition("\n")[2].split()


def test_the_array_script_runs_its_shard(here):
    (script,) = (
        code for _, code in BLOCK.findall((ROOT / "docs/clusters.md").read_text()) if "#SBATCH" in code
    )
    write_study(MEANS, name="my_study.py")
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/activate").write_text(f'mcstudy() {{ {shlex.quote(sys.executable)} -m mcstudy "$@"; }}')
    slurm = {"SLURM_ARRAY_TASK_ID": "3", "SLURM_CPUS_PER_TASK": "1"}
    subprocess.run(["bash", "-ec", script.replace("1e6", "200")], env=os.environ | slurm, check=True)
    assert set(rows("results/my_study/shard-3-of-20").replication) == set(range(20, 30))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                link
            )
