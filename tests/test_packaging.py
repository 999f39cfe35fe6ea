"""The wheel works away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from running import MEANS, command, write_study

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_what_a_run_and_a_report_need(here):
    for folder in ("engine", "experiments", "conf"):
        shutil.copytree(ROOT / folder, here / "source" / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, here / "source")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
    ]
    subprocess.run([*pip, "--target", "installed", "./source"], check=True)
    for folder, package in (("engine", ""), ("experiments", "experiments"), ("conf", "conf")):
        for file in filter(Path.is_file, (here / "source" / folder).rglob("*")):
            assert (
                here / "installed/mcstudy" / package / file.relative_to(here / "source" / folder)
            ).exists()
    environment = os.environ | {"PYTHONPATH": str(here / "installed")}
    study = write_study(MEANS, "import mcstudy\nassert 'installed' in Path(mcstudy.__file__).parts\n")
    for words in (["run", "bandwidth", "replications=20"], ["run", study], ["report", "results/study"]):
        done = command(*words, env=environment)
        assert done.returncode == 0, done.stderr
