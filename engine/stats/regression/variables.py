"""A table's columns as numbers or factors, and the expressions over them that formulas contain."""

import ast
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from numpy.typing import NDArray

from mcstudy.stats.arrays import Floats

_LEARNING = ("bs", "cc", "cr", "poly", "center", "scale", "standardize")  # they keep knots, means and so on
_CONSTANTS = {
    name: TRANSFORMS[name] for name in ("np", "contr", "Treatment", "Sum", "Helmert", "Poly", "Diff")
}
_ELEMENTWISE = ("abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos")
# With NumPy's ufuncs, the functions and methods whose value for a row depends on that row alone.
_BY_ROW = (
    "where",
    "clip",
    "round",
    "around",
    "astype",
    "select",
    "digitize",
    "isin",
    "interp",
    "sinc",
    "nan_to_num",
    "ones_like",
    "zeros_like",
    "asarray",
    "array",
    "float64",
    "int64",
)
_HINTS = {"offset": "; pass offset= instead", "cbind": "; write 'successes ~ ...' and pass trials="}


class Factor(NamedTuple):
    codes: NDArray[np.integer]  # positions in `levels`; -1 where missing
    levels: tuple[Any, ...]
    contrasts: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def used(self) -> "Factor":
        """Without the levels that no row has."""
        present = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if present.all():
            return self
        levels = tuple(level for level, kept in zip(self.levels, present, strict=True) if kept)
        return Factor((present.cumsum() - 1)[self.codes], levels, self.contrasts)

    def recoded(self, name: str, levels: Sequence[Any]) -> "Factor":
        known, own = {level: i for i, level in enumerate(levels)}, self.used()
        if unknown := [level for level in own.levels if level not in known]:
            raise ValueError(f"{name} has the level {unknown[0]!r}, but the model has only {list(levels)}")
        positions = np.array([known[level] for level in own.levels], dtype=int)
        return Factor(positions[own.codes], tuple(levels), self.contrasts)


Variable = Floats | Factor


def as_variable(name: str, column: Any, labels: bool = False) -> Variable:
    """Numbers if the column holds numbers and is not to be taken as `labels`; else a factor."""
    if type(column) is np.ndarray and column.dtype == float and column.ndim and not labels:
        return column
    values = column.values if isinstance(column, pd.Series) else column
    if isinstance(values, pd.Categorical):
        return Factor(values.codes, tuple(values.categories.tolist()))
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"the table has more than one column named {name!r}")
    if np.ma.isMaskedArray(values):
        values = np.array(values.tolist(), object)
    elif not isinstance(values, np.ndarray | pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim == 0:
        raise ValueError(f"{name} must have a value for each row, but is the single value {column!r}")
    if not labels:
        kind = values.dtype.kind
        if kind in "fiub":
            plain = isinstance(values, np.ndarray)
            return values.astype(float, copy=False) if plain else values.to_numpy(float, na_value=np.nan)
        if kind in "mMc":
            raise ValueError(f"{name} holds {values.dtype} values; convert them to real numbers or to text")
        numeric = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")
        if values.dtype == object and pd.api.types.infer_dtype(values) in numeric:
            return np.where(pd.isna(values), np.nan, values).astype(float)
    if values.ndim > 1:
        raise ValueError(f"the factor {name} must be one vector that all data sets share, not {values.shape}")
    codes, found = pd.factorize(values) if isinstance(values, np.ndarray) else values.factorize()
    levels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in found.tolist()]
    try:
        order = sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        raise ValueError(f"{name} mixes values of different types, such as numbers and text") from None
    positions = np.full(len(levels) + 1, -1)
    positions[order] = np.arange(len(levels))
    return Factor(positions[codes], tuple(levels[i] for i in order))


def _categorical(values: Any, contrasts: Any = None, *, levels: Sequence[Any] | None = None) -> Factor:
    factor = values if isinstance(values, Factor) else as_variable("C()", values, labels=True)
    assert isinstance(factor, Factor)
    if (factor.codes < 0).any():
        raise ValueError("it has missing values")
    if isinstance(contrasts, type):
        contrasts = contrasts()
    elif contrasts is not None and not hasattr(contrasts, "get_coding_matrix"):
        contrasts = _CONSTANTS["contr"].custom(contrasts)
    return (factor if levels is None else factor.recoded("it", levels))._replace(contrasts=contrasts)


_FUNCTIONS = {"I": lambda values: values, "C": _categorical, **{f: getattr(np, f) for f in _ELEMENTWISE}}


class Expression(NamedTuple):
    """One factor of a formula: a column's name, or Python code over columns."""

    text: str
    columns: tuple[str, ...]
    code: CodeType | None = None
    learns: bool = False
    pools: bool = False  # it mixes rows, as np.median does, and keeps no state

    def evaluate(self, variables: Mapping[str, Variable], state: dict[int, dict[str, Any]]) -> Any:
        """`state` is filled by a fit, so that a prediction is transformed in the same way."""
        assert self.code is not None
        scope = {
            "__builtins__": {"__import__": __import__},  # an array's methods import their code
            "_factor": variables.get,
            "_number": _number,
            "_values": lambda name: _plain(variables[name]),
        }
        if self.learns:
            calls = iter(range(len(self.text)))
            scope |= {name: functools.partial(_learn, TRANSFORMS[name], state, calls) for name in _LEARNING}
        try:
            with np.errstate(all="ignore"):  # the fit reports a value that is not finite
                return eval(self.code, {**scope, **_CONSTANTS, **_FUNCTIONS})
        except Exception as error:
            raise ValueError(f"cannot evaluate {self.text}: {error}") from error


def _plain(variable: Variable) -> Any:
    return np.array(variable.levels)[variable.codes] if isinstance(variable, Factor) else variable


def _number(value: Any) -> Any:
    """NumPy adds booleans as a logical or; a formula counts them, as R does."""
    return value.astype(float) if getattr(value, "dtype", None) == np.bool_ else value


def _learn(
    transform: Callable[..., Any], state: dict[int, Any], calls: Iterator[int], *args: Any, **options: Any
) -> Any:
    return transform(*args, **options, _state=state.setdefault(next(calls), {}))


def compile_expression(text: str) -> Expression:
    quoted = re.sub("`([^`]*)`", lambda match: f"Q({match[1]!r})", text)
    finder = _ColumnFinder()
    tree = ast.fix_missing_locations(finder.visit(ast.parse(quoted, mode="eval")))
    return Expression(
        text, tuple(finder.columns), compile(tree, "<formula>", "eval"), finder.learns, _pools(tree)
    )


def _pools(node: ast.AST) -> bool:
    """Whether a row's value may depend on other rows, in a tree from `_ColumnFinder`."""
    if not any(getattr(part, "id", None) == "_values" for part in ast.walk(node)):
        return False
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _pools(node.args[0]) if node.args else False  # the rest are options, such as knots
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        function = getattr(np, node.func.attr, None)
        if node.func.attr not in _BY_ROW and not (isinstance(function, np.ufunc) and not function.signature):
            return True
    elif isinstance(node, ast.Subscript) or isinstance(getattr(node, "op", None), ast.MatMult):
        return True
    return any(map(_pools, ast.iter_child_nodes(node)))


class _ColumnFinder(ast.NodeTransformer):
    """Turns each column's name into a look-up, so that a column may share its name with a function."""

    def __init__(self) -> None:
        self.columns: list[str] = []
        self.learns = False

    def _look_up(self, name: str) -> ast.expr:
        self.columns.append(name)
        return ast.Call(ast.Name("_values", ast.Load()), [ast.Constant(name)], [])

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._look_up(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node if getattr(node.value, "id", None) in _CONSTANTS else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = ast.Call(ast.Name("_number", ast.Load()), [node.left], [])
        return node

    def visit_BitXor(self, node: ast.BitXor) -> ast.AST:
        raise ValueError("inside a function, write a power as x**2, not x^2")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        name = node.func.id
        if name == "Q":
            return self._look_up(ast.literal_eval(node.args[0]))
        if name not in (*_FUNCTIONS, *_LEARNING, *_CONSTANTS):
            raise ValueError(f"formulas have no function {name}(){_HINTS.get(name, '')}")
        self.learns |= name in _LEARNING
        for i, argument in enumerate(node.args):
            is_contrast = name == "C" and i > 0 and getattr(argument, "id", None) in _CONSTANTS
            node.args[i] = argument if is_contrast else self.visit(argument)
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        look_up = getattr(node.args[0], "func", None) if name == "C" and node.args else None
        if isinstance(look_up, ast.Name) and look_up.id == "_values":
            look_up.id = "_factor"  # keeps a categorical column's order of levels
        return node
