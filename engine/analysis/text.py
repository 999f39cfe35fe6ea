"""Users' labels and messages as plain text in each medium."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcstudy.errors import printable

_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")
# pdfLaTeX has Latin letters as text, but these only as mathematics.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_MATHEMATICS = (
    {letter: "\\" + name for letter, name in _GREEK.items()}
    | {letter: "\\" + _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}
    | {digit: f"_{i}" for i, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {digit: f"^{i}" for i, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {"ε": r"\varepsilon", "ϵ": r"\epsilon", "φ": r"\varphi", "ϕ": r"\phi", "ς": r"\varsigma", "ο": "o"}
    | {"−": "-", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty", "√": r"\surd"}
    | {"ℓ": r"\ell", "⁻": "^-"}
)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # `\\` would take these as its arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
    }
    | {character: f"${code}$" for character, code in _MATHEMATICS.items()}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def label(value: Any) -> str:
    """One printable line. A null is empty, and a control character is spelled out."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if value.is_integer() and abs(float(value)) < 1e15 else f"{value:.6g}"
    return printable(str(value))


def labels(column: pd.Series) -> list[str]:
    """As `label`, with more digits where six would make different numbers look equal."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    texts = [label(value) for value in values]
    if len(set(texts)) < len(texts):
        texts = [text and label(str(value)) for text, value in zip(texts, values, strict=True)]
    return [texts[code] for code in codes]


def settings(cells: pd.DataFrame) -> list[str]:
    """Each row as `window, h=5`, without its nulls."""
    prefixes = ["" if name == "method" else f"{label(name)}=" for name in cells]
    rows = zip(*(labels(cells[name]) for name in cells), strict=True) if prefixes else [()] * len(cells)
    return [", ".join(p + entry for p, entry in zip(prefixes, row, strict=True) if entry) for row in rows]


def listing(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """The items, or their first few and the last."""
    if len(items) <= most:
        return separator.join(items)
    return f"{separator.join([*items[: most - 1], '...', items[-1]])} ({len(items):,} in all)"


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda found: "\\" + found[0], text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))  # two hyphens would become a dash


def spreadsheet(text: str) -> str:
    """An apostrophe stops a spreadsheet from running the text as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text)
    return "'" + text if is_formula else text
