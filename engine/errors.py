"""Errors that are the user's to fix, and the wording they share."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator

# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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
