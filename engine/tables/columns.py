"""Giving columns of text their types."""

import unicodedata
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mcstudy.tables.raw import may_hold, with_points

_MISSING_TEXT = ("", "NA", "#N/A")
_MISSING = (*_MISSING_TEXT, "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "<NA>", ".")
_GAPS = " '’\u00a0\u202f"
# A number in any notation, with any of the signs that spreadsheets dress it in.
NUMBER_LIKE = rf"[-+−(<>]? ?[$€£¥]?-?[.,]?[0-9][0-9.,{_GAPS}]*([eE][-+]?[0-9]+)?[-%)$€£]?"
_DATE = r"[0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}"
_OTHER_MARK = {".": ",", ",": "."}


def typed_columns(
    body: pa.Table,
    rows: NDArray[np.int64],
    text: Collection[str],
    missing: tuple[str, ...] | None,
    decimal: str | None,
    sep: str | None,
    check_totals: bool,
) -> pa.Table:
    """Numbers, booleans, ISO dates or text. A column like 1.234 takes the decimal mark of the others."""
    present = {
        name: _without(body[name], ("", *(_MISSING if missing is None else missing)))
        for name in body.column_names
    }
    readings = {name: {} if name in text else _readings(column) for name, column in present.items()}
    marks = {mark for found in readings.values() if len(found) == 1 for mark in found} - {""}
    if decimal is None and sep is not None and len(marks) == 1 and sep not in marks:
        (decimal,) = marks
    typed = {}
    for name, found in readings.items():
        if len(found) > 1:
            # Files separated by semicolons, and text in a sheet, are as likely to have either mark.
            plain = not marks and sep not in (";", None) and not _holds(body[name], ",")
            if decimal is None and not plain:
                _refuse(
                    name,
                    body[name],
                    pc.not_equal(*found.values()),
                    rows,
                    "could be read two ways: give decimal='.' or ','",
                )
            typed[name] = found[decimal or "."]
        elif found:
            (typed[name],) = found.values()
        else:
            typed[name] = None if name in text else _other_type(name, present[name], rows)
        if typed[name] is None:
            typed[name] = _as_text(name, body[name], missing, rows)
    if check_totals:
        _refuse_totals(typed.values(), rows)
    return pa.table(typed)


def normalized(text: str) -> str:
    """Labels that look the same are the same: accents are composed, and spaces are plain."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())


def _matches(column: Any, pattern: str) -> Any:
    return pc.match_substring_regex(column, f"^(?:{pattern})$")


def _every(column: Any, pattern: str) -> bool:
    """Whether all values match. The first few usually settle it."""
    return not any(_any(pc.invert(_matches(part, pattern))) for part in (column[:20], column))


def _holds(column: Any, mark: str) -> bool:
    return _any(pc.match_substring(column[:20], mark)) or any(
        may_hold(chunk, mark, mark) and _any(pc.match_substring(chunk, mark)) for chunk in column.chunks
    )


def _without(column: Any, marks: tuple[str, ...]) -> Any:
    wanted = pa.array(marks, pa.string())
    short = column.filter(pc.less_equal(pc.binary_length(column), pc.max(pc.binary_length(wanted))))
    return pc.if_else(pc.is_in(column, wanted), None, column) if _any(pc.is_in(short, wanted)) else column


def _cast(column: Any, kind: Any) -> Any:
    try:
        pc.cast(column[:20], kind)  # a failing cast still visits every value
        return pc.cast(column, kind)
    except pa.ArrowInvalid:
        return None


def _notation(mark: str) -> str:
    """Digits, in groups of three or not, with this decimal mark."""
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_GAPS}][0-9]{{3}})+"
    return (
        rf"[-+−]?((?:{whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity|nan)"
    )


def _readings(column: Any) -> dict[str, Any]:
    """The column as numbers under each decimal mark that fits it, or under "" if the mark does not matter."""
    # Digits with a mark of one kind need no pattern, unless they could all be thousands.
    plain = _number(column)
    if plain is not None and (plain.type == pa.int64() or not _holds(column, ".")):
        return {"": plain}
    if plain is not None and not _every(column, _notation(",")):
        return {".": plain}
    if _holds(column[:20], ",") and not _holds(column, ".") and not _every(column, _notation(".")):
        plain = _number(with_points(column))
        if plain is not None:
            return {",": plain}
    found = {}
    for mark, other in _OTHER_MARK.items():
        if _every(column, _notation(mark)):
            digits = pc.replace_substring_regex(column, f"[{other}{_GAPS}+]", "")
            found[mark] = _number(with_points(pc.replace_substring(digits, "−", "-")))
    return {"": found["."]} if len(found) == 2 and found["."].equals(found[","]) else found


def _number(column: Any) -> Any:
    """Floats, or integers if none is missing. Whole numbers too long for either are labels, and stay text."""
    floats = _cast(column, pa.float64())
    if floats is None:
        return None
    if column.null_count == 0 and (integers := _cast(column, pa.int64())) is not None:
        return integers
    return column if (abs(floats.to_numpy()) >= 2**53).any() and _every(column, "[0-9]+") else floats


def _other_type(name: str, column: Any, rows: NDArray[np.int64]) -> Any:
    """Booleans or dates, or None for text. Text that is mostly numbers would silently become a factor."""
    if _every(column, "(?i:true|false)"):
        flags = pc.equal(pc.utf8_lower(column), "true")
        return pc.cast(flags, pa.float64()) if flags.null_count else flags
    if not any(may_hold(chunk, "0", "9") for chunk in column.chunks):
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
    return _refuse(name, column, pc.invert(fits), rows, advice)


def _as_text(name: str, column: Any, missing: tuple[str, ...] | None, rows: NDArray[np.int64]) -> Any:
    if missing is None and _any(codes := pc.equal(column, "NA")) and _every(column, "([A-Z]{2})?"):
        _refuse(name, column, codes, rows, "may be a code like the others: give missing=['NA'] or missing=[]")
    column = _without(column, ("", *(_MISSING_TEXT if missing is None else missing)))
    if not _any(pc.invert(pc.string_is_ascii(column))):
        return column
    return pa.array([cell and normalized(cell) for cell in column.to_pylist()], pa.string())


def _refuse(name: str, column: Any, wrong: Any, rows: NDArray[np.int64], reason: str) -> NoReturn:
    at = pc.index(wrong, True).as_py()
    raise ValueError(f"row {rows[at]}, column {name!r}: {column[at].as_py()[:60]!r} {reason}")


@np.errstate(all="ignore")
def _ends_in_its_sum(values: Any) -> bool:
    return bool(np.count_nonzero(values) > 3 and abs(np.nansum(values[:-1]) / values[-1] - 1) < 1e-9)


def _refuse_totals(columns: Any, rows: NDArray[np.int64]) -> None:
    """A last row without a label gives itself away by holding the sum of every column that it fills."""
    numbers = [each for each in columns if each.type in (pa.float64(), pa.int64()) and each[-1].as_py()]
    if numbers and all(_ends_in_its_sum(each.to_numpy()) for each in numbers):
        raise ValueError(
            f"row {rows[-1]} holds the sums of the rows above: give footer=1, or footer=0 if it is data"
        )
