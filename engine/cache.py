"""Where compiled kernels and copies of study code are kept between runs."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs


@functools.cache
def cache_folder() -> Path:
    """`MCSTUDY_CACHE` or the user's cache; a temporary folder where that is read-only."""
    folder = Path(os.environ.get("MCSTUDY_CACHE") or platformdirs.user_cache_dir("mcstudy")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="mcstudy-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
