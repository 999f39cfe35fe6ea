"""Giving columns of text their types."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcstudy.tables.layout import GAPS, NUMBER_LIKE, Body, normalized
from mcstudy.tables.options import MISSING_TEXT, Options

_DATE = r"[0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}"
_OTHER_MARK = {".": ",", ",": "."}


def typed_columns(body: Body, options: Options) -> pa.Table:
    """Numbers, booleans, ISO dates or text. A column like 1.234 takes the decimal mark of the others."""
    typed = {name: body.columns[name] for name in options.columns or body.columns}
    missing, decimal = options.missing_marks(), options.decimal
    present = {
        name: _without(column, missing) for name, column in typed.items() if column.type == pa.string()
    }
    readings = {name: {} if name in options.text else _readings(column) for name, column in present.items()}
    marks = {body.mark, *(mark for found in readings.values() if len(found) == 1 for mark in found)} - {""}
    if decimal is None and body.sep is not None and len(marks) == 1 and body.sep not in marks:
        (decimal,) = marks
    for name, found in readings.items():
        if len(found) > 1:
            # Files separated by semicolons, and text in a sheet, are as likely to have either mark.
            if decimal is None and (marks or body.sep in (";", None) or _holds(typed[name], ",")):
                reason = "could be read two ways: give decimal='.' or ','"
                _refuse(body, name, pc.match_substring_regex(present[name], "[.,]"), reason)
            typed[name] = found[decimal or "."]()
        elif found:
            typed[name] = found.popitem()[1]()
        elif name not in options.text and (other := _other_type(body, name, present[name])) is not None:
            typed[name] = other
        else:
            typed[name] = _as_text(body, name, present[name], options)
    if options.footer is None:
        _refuse_totals(body, typed.values())
    return pa.table(typed)


def may_hold(column: Any, first: str, last: str) -> bool:
    """False only if no text has a byte from `first` to `last`. Bytes are scanned far faster than cells."""
    if column.type != pa.string():
        return False
    texts = (chunk.buffers()[2] for chunk in column.chunks)
    above_first = (np.frombuffer(text, np.uint8) - np.uint8(ord(first)) for text in texts if text)
    return any(codes.min() <= ord(last) - ord(first) for codes in above_first)  # lower bytes wrap round


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())


def _matches(column: Any, pattern: str) -> Any:
    return pc.match_substring_regex(column, f"^(?:{pattern})$")


def _every(column: Any, pattern: str) -> bool:
    """Whether all values match. The first few usually settle it."""
    return not any(_any(pc.invert(_matches(part, pattern))) for part in (column[:20], column))


def _holds(column: Any, mark: str) -> bool:
    return may_hold(column, mark, mark) and any(
        _any(pc.match_substring(c, mark)) for c in (column[:20], column)
    )


def _without(column: Any, marks: tuple[str, ...]) -> Any:
    missing = pc.is_in(column, pa.array(marks, pa.string()))
    return pc.if_else(missing, None, column) if _any(missing) else column


def _cast(column: Any, kind: Any) -> Any:
    try:
        pc.cast(column[:20], kind)  # a failing cast still visits every value
        return pc.cast(column, kind)
    except pa.ArrowInvalid:
        return None


def _notation(mark: str) -> str:
    """Digits, in groups of three or not, with this decimal mark."""
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{GAPS}][0-9]{{3}})+"
    return (
        rf"[-+−]?((?:{whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity|nan)"
    )


def _readings(column: Any) -> dict[str, Callable[[], Any]]:
    """How to get numbers under each decimal mark that fits the column, or under "" if it has no mark."""
    held = [mark for mark in _OTHER_MARK if _holds(column, mark)]
    # Digits with a mark of one kind need no pattern, unless they could all be thousands.
    plain = _number(pc.replace_substring(column, ",", ".") if held == [","] else column)
    if plain is None and not may_hold(column, "0", "9"):
        return {}
    found: dict[str, Callable[[], Any]] = {} if plain is None else {"".join(held): lambda: plain}
    for mark in _OTHER_MARK if held else [""]:
        if mark not in found and _every(column, _notation(mark or ".")):
            found[mark] = partial(_ungrouped, column, mark or ".")
    return found


def _ungrouped(column: Any, mark: str) -> Any:
    digits = pc.replace_substring_regex(column, f"[{_OTHER_MARK[mark]}{GAPS}+]", "")
    return _number(pc.replace_substring(pc.replace_substring(digits, "−", "-"), ",", "."))


def _number(column: Any) -> Any:
    """Floats, or integers if none is missing. Whole numbers too long for either are labels, and stay text."""
    floats = _cast(column, pa.float64())
    if floats is None:
        return None
    if column.null_count == 0 and (integers := _cast(column, pa.int64())) is not None:
        return integers
    return column if (abs(floats.to_numpy()) >= 2**53).any() and _every(column, "[0-9]+") else floats


def _other_type(body: Body, name: str, column: Any) -> Any:
    """Booleans or dates, or None for text. Text that is mostly numbers would silently become a factor."""
    flags = _cast(column, pa.bool_())
    if flags is not None and not (_holds(column, "0") or _holds(column, "1")):
        return pc.cast(flags, pa.float64()) if flags.null_count else flags
    if not may_hold(column, "0", "9") or _mostly_starts_with_a_letter(column):
        return None
    if (dates := _cast(column, pa.timestamp("us"))) is not None:
        return dates
    numeric = _matches(column, NUMBER_LIKE)
    if 2 * pc.sum(numeric).as_py() < len(column) - column.null_count or _every(column, _DATE):
        return None
    fits = max(
        (_matches(column, _notation(mark)) for mark in _OTHER_MARK), key=lambda each: pc.sum(each).as_py()
    )
    advice = (
        f"is not a number in the column's notation: correct it, list it in missing, or give text=[{name!r}]"
    )
    return _refuse(body, name, pc.invert(fits), advice)


def _mostly_starts_with_a_letter(column: Any) -> bool:
    """As no number or date does. Comparing is many times faster than matching a pattern."""
    return (pc.mean(pc.and_(pc.greater_equal(column, "A"), pc.less(column, "{"))).as_py() or 0) > 0.5


def _as_text(body: Body, name: str, present: Any, options: Options) -> Any:
    column = body.columns[name]
    if present.null_count:
        if (
            options.missing is None
            and _every(column, "([A-Z]{2})?")
            and _any(codes := pc.equal(column, "NA"))
        ):
            _refuse(body, name, codes, "may be a code like the others: give missing=['NA'] or missing=[]")
        column = _without(column, options.missing_marks(MISSING_TEXT))
    if not may_hold(column, "\x80", "\xff"):
        return column
    labels = column.unique()
    tidy = pa.array([label and normalized(label) for label in labels.to_pylist()], pa.string())
    return column if tidy == labels else tidy.take(pc.index_in(column, labels))


def _refuse(body: Body, name: str, wrong: Any, reason: str) -> NoReturn:
    at = pc.index(wrong, True).as_py()
    raise ValueError(
        f"row {body.rows()[at]}, column {name!r}: {body.columns[name][at].as_py()[:60]!r} {reason}"
    )


def _ends_in_its_sum(column: Any) -> bool:
    is_sum = abs(pc.sum(column).as_py() / column[-1].as_py() - 2) < 1e-9
    return is_sum and int(np.count_nonzero(column.to_numpy())) > 3


def _refuse_totals(body: Body, columns: Any) -> None:
    """A last row without a label gives itself away by holding the sum of every column that it fills."""
    numbers = [each for each in columns if each.type in (pa.float64(), pa.int64()) and each[-1].as_py()]
    if numbers and all(map(_ends_in_its_sum, numbers)):
        raise ValueError(
            f"row {body.rows()[-1]} holds the sums of the rows above: "
            "give footer=1, or footer=0 if it is data"
        )
