"""Errors that are the user's to fix, and the wording they share."""

import contextlib
import difflib
import functools
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ENGINE = str(Path(__file__).parent) + os.sep
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, _ENGINE, "<frozen")


class StudyError(ValueError):
    """Bad input, a faulty study or an unusable results folder. The message says what to do."""


class IncompleteWarning(UserWarning):
    """The results lack replications that were asked for, or a method failed in all of them."""


@contextlib.contextmanager
def as_study_error(prefix: str = "") -> Iterator[None]:
    """The analysis raises ValueError for a bad measure, level or format."""
    try:
        yield
    except ValueError as error:
        raise StudyError(f"{prefix}{error}") from None


def printable(text: str, lines: bool = False) -> str:
    """With control characters spelled out, so that a terminal shows users' text and does not obey it."""
    return _INVISIBLE.sub(
        lambda found: found[0] if lines and found[0] in "\n\t" else ascii(found[0])[1:-1], text
    )


def unknown(kind: str, name: object, known: Iterable[str], place: str = "") -> StudyError:
    options = sorted(set(known))
    folded = {option.lower(): option for option in options}
    nearest = difflib.get_close_matches(str(name).lower(), folded, n=1, cutoff=0.5)
    if nearest:
        advice = f"did you mean {folded[nearest[0]]!r}?"
    else:
        advice = f"choose from {', '.join(options[:30])}" if options else "there are none"
    return StudyError(f"unknown {kind} {name!r}{place and ' for ' + place}; {advice}")


def describe(error: BaseException) -> str:
    """An exception or warning as one storable line."""
    text = " ".join(str(error).split())[:500].encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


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
