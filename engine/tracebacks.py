"""Telling the user's code from libraries', so that an error names the user's own line."""

import functools
import os
import re
import sys
import sysconfig
import traceback
from pathlib import Path

from mcstudy.errors import StudyError, describe

_ENGINE = str(Path(__file__).parent) + os.sep
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, _ENGINE, "<frozen")


def is_library(file: str) -> bool:
    """Whether a file is Python's, mcstudy's or an installed package's, and so not the user's own."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return (
        is_installed
        or file.endswith((".pyx", ".pxi", ".pxd"))  # Cython's frames have paths from the library's build
        or file.startswith(_LIBRARIES)
        or f"{file}{os.sep}".startswith(_install_targets(tuple(sys.path)))
    )


@functools.lru_cache(maxsize=4)
def _install_targets(folders: tuple[str, ...]) -> tuple[str, ...]:
    """What `pip install --target` put into other folders on the path."""
    records = [
        record
        for folder in folders
        if "-packages" not in folder
        for record in Path(folder).glob("*.dist-info/RECORD")
    ]
    return tuple(
        {
            str(record.parents[1] / re.split("[,/]", line)[0]) + os.sep
            for record in records
            for line in record.read_text().splitlines()
        }
    )


def located(error: BaseException) -> str:
    """An error in the user's code as one line, with their file and line number."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    message = str(error) if isinstance(error, StudyError) else describe(error)
    return f"{frames[-1].filename}, line {frames[-1].lineno}: {message}" if frames else message


def user_traceback(error: BaseException) -> str:
    """The traceback from the user's function down."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_ENGINE):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return text.encode(errors="backslashreplace").decode()
