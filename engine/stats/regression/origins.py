"""Moving the origin of a formula's variable that lies far from 0, such as a timestamp.

Centring the design's columns does not reach t in the product t:g, which is all but a multiple of g. So t
is centred before the products are formed. If the model also has the terms that this moves, such as g, the
new design is X U for some U: it gives the same fit, and U times its coefficients are those of X.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.coding import Coding
from mcstudy.stats.regression.linear import WLSFit, wls
from mcstudy.stats.regression.variables import Factor

_FAR = 1e-2  # a spread below this share of the variable's size costs a product four digits or more
_ROUNDING = 1e-13  # and one below this share is no signal


def move_origins(coding: Coding, values: list[Any], shape: tuple[int, ...]) -> tuple[Floats, Floats | None]:
    """The design, and U with a leading axis of 1, or None if no origin moved. Sets `coding.origins`."""
    coding.origins = {}
    for i in coding.model.exposed:
        numeric = not isinstance(values[i], Factor) and len(values[i][1]) == 1
        if numeric and (origin := _far_origin(values[i][0])):
            coding.origins[i] = origin
    while True:
        X = coding.assemble(values, shape)
        if not coding.origins:
            return X, None
        shift = np.eye(X.shape[-1])
        for i, origin in coding.origins.items():
            derivative = _derivative(coding, values, shape, i)
            if derivative is None:  # another origin would be another model
                del coding.origins[i]
                break
            shift -= origin * (shift @ derivative)
        else:
            if not _moves_onto_aliased(X, shift):
                return X, shift[None]
            coding.origins = {}


def _moves_onto_aliased(X: Floats, shift: Floats) -> bool:
    """Whether U would give an aliased column a coefficient, which the others would then lack."""
    rows = _finite_rows(X)
    if not rows.size:
        return False
    aliased = np.isnan(_factored(rows).coef[0])
    return bool(shift[np.ix_(aliased, ~aliased)].any())


def _finite_rows(X: Floats) -> Floats:
    rows = X.reshape(-1, X.shape[-1])
    return rows[np.isfinite(rows).all(axis=1)]


def _factored(X: Floats) -> WLSFit:
    return wls(X, np.zeros((1, len(X))))  # as a block, which neither raises nor warns


def _far_origin(values: Floats) -> float:
    """A typical value if most lie close together and far from 0; else 0."""
    sample = sorted(filter(math.isfinite, values.flat[:: values.size // 16 + 1].tolist()))
    if not sample:
        return 0.0
    origin, quarter = sample[len(sample) // 2], len(sample) // 4
    if not sample[-1 - quarter] - sample[quarter] < _FAR * abs(origin):
        return 0.0
    gaps = np.abs(values / origin - 1)
    return origin if ((gaps > _ROUNDING) & (gaps < _FAR)).any() else 0.0


def _derivative(coding: Coding, values: list[Any], shape: tuple[int, ...], i: int) -> Floats | None:
    """A, where X A is the design's derivative in factor i; None if the other terms do not span that."""
    p, own = len(coding.names), np.repeat([i in term for term in coding.model.terms], coding.widths)
    unit = [(np.ones((1, 1)), v[1]) if k == i else v for k, v in enumerate(values)]
    others = {k: origin for k, origin in coding.origins.items() if k != i}
    slopes = _finite_rows(replace(coding, origins=others).assemble(unit, shape))
    rest, wanted = slopes[:, ~own], slopes[:, own]
    if not rest.size:
        return None
    fit = _factored(rest)
    multiples = (fit._orthonormal(np.eye(rest.shape[1])) @ (fit._orthonormal(rest).mT @ wanted))[0]
    derivative = np.zeros((p, p))
    # They are whole numbers as a rule, and the origin magnifies their error.
    for candidate in (np.rint(multiples), multiples):
        if (np.abs(rest @ candidate - wanted) <= 1e-11 * np.abs(wanted).max(axis=0)).all():
            derivative[np.ix_(~own, own)] = candidate
            return derivative
    return None
