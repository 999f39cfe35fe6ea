"""What formulaic makes of a formula: its terms, and how each codes its factors. Both are cached."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from mcstudy.stats.regression.variables import Expression, compile_expression

# A product of factors, each by its position in `Model.factors` and whether it drops a level.
Product = tuple[tuple[int, bool], ...]


class Model(NamedTuple):
    response: Expression
    factors: tuple[Expression, ...]
    terms: tuple[tuple[int, ...], ...]  # positions in `factors`; the intercept has none
    labels: tuple[str, ...]  # of the terms, as a formula would spell them
    predictors: tuple[str, ...]  # the columns that the right side reads
    exposed: tuple[
        int, ...
    ]  # the factors that centring the design misses: in a product, or with no intercept

    def with_terms(self, labels: Sequence[str]) -> str:
        """The formula with only these terms."""
        right = list(labels) if () in self.terms else ["0", *labels]
        return f"{spelled(self.response)} ~ {' + '.join(right) or '1'}"


@functools.lru_cache(maxsize=512)
def parse(formula: str, others: tuple[str, ...] = ()) -> Model:
    """`others` are the columns that a dot may stand for."""
    try:
        parsed = Formula.from_spec(formula, context={"__formulaic_variables_available__": list(others)})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"cannot read the formula {formula!r}: {str(error).splitlines()[0]}") from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula) and len(right)):
        raise ValueError(f"a formula must read 'response ~ terms', not {formula!r}")
    if len(left) != 1 or len(left[0].factors) != 1:
        raise ValueError(f"{formula!r} must have one response; put arithmetic inside I(...)")
    response, terms = _expression(left[0].factors[0]), []
    positions: dict[Factor, int] = {}
    for term in right:
        own = [] if term.degree == 0 else term.factors
        if len(own) != 1 or own[0].expr != response.text:  # as in R, the response is no predictor
            terms.append(tuple(positions.setdefault(factor, len(positions)) for factor in own))
    factors = tuple(map(_expression, positions))
    labels = tuple(":".join(spelled(factors[i]) for i in term) or "1" for term in terms)
    predictors = tuple(dict.fromkeys(column for factor in factors for column in factor.columns))
    exposed = sorted({i for term in terms if len(term) > 1 or () not in terms for i in term})
    return Model(response, factors, tuple(terms), labels, predictors, tuple(exposed))


def spelled(expression: Expression) -> str:
    text = expression.text
    return text if expression.code or text.isidentifier() else f"`{text}`"


def _expression(factor: Factor) -> Expression:
    if factor.eval_method is Factor.EvalMethod.LITERAL:
        raise ValueError(f"{factor.expr} is not a variable; put arithmetic inside I(...)")
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return Expression(factor.expr, (factor.expr,))
    return compile_expression(factor.expr)


@functools.lru_cache(maxsize=512)
def products(terms: tuple[tuple[int, ...], ...], categorical: tuple[bool, ...]) -> list[list[Product]]:
    """For each term, the products that give it no redundant column. Only the kinds of factor matter."""
    if not any(categorical):
        return [[tuple((i, False) for i in term)] for term in terms]
    table = pd.DataFrame({f"f{i}": ["a", "b"] if kind else [0.0, 1.0] for i, kind in enumerate(categorical)})
    one = [Factor("1", eval_method="literal")]
    stand_ins = [Term([Factor(f"f{i}", eval_method="lookup") for i in term] or one) for term in terms]
    structure = SimpleFormula(stand_ins, _ordering="none").get_model_matrix(table).model_spec.structure
    return [
        [tuple((int(f.factor.expr[1:]), f.reduced) for f in part.factors) for part in term.scoped_terms]
        for term in structure
    ]
