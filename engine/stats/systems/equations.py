"""`sur`: seemingly unrelated regressions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_block, as_floats, one_of, require
from mcstudy.stats.regression.inference import critical_value, two_sided_p
from mcstudy.stats.regression.inputs import check_alignment
from mcstudy.stats.systems.gls import BAD_VALUES, COLLINEAR, Estimates, System, fit_systems
from mcstudy.stats.systems.significance import critical_t, search_rounds
from mcstudy.stats.systems.tables import labels_of

if TYPE_CHECKING:
    import pandas as pd

MAX_COEFFICIENTS = 5_000


class _Design:
    """How a system's regressors are laid out. `codings` are there if it came from formulas."""

    def __init__(
        self, equations: tuple[str, ...], terms: list[tuple[str, ...]], shared: bool, codings: Any = None
    ) -> None:
        self.equations, self.terms, self.shared, self.codings = equations, terms, shared, codings
        self.sizes = [len(each) for each in terms]
        self.edges = np.array([0, *self.sizes], np.int64).cumsum()
        self.columns = np.arange(self.edges[-1], dtype=np.int64)
        if shared:
            self.columns %= max(self.sizes[0], 1)


class _Data(NamedTuple):
    design: _Design
    X: Any  # the shared matrix, or the equations' matrices side by side
    Y: Any


@dataclass(frozen=True, eq=False)
class SURFit:
    """Coefficients are stacked by equation. One that is not `free` is 0, with standard error 0."""

    coef: Floats
    vcov: Floats = field(repr=False)
    free: NDArray[np.bool_]
    df: Floats = field(repr=False)  # of each coefficient's t statistic
    residuals: Floats = field(repr=False)  # (..., n, equations)
    resid_cov: Floats  # from the final residuals
    resid_cov_used: Floats = field(repr=False)  # what gave `coef` and `vcov`
    loglik: Floats
    status: NDArray[np.int64]  # 0, or why a block's row is NaN
    _design: _Design = field(repr=False)

    @property
    def equations(self) -> tuple[str, ...]:
        return self._design.equations

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"{name}_{term}"
            for name, terms in zip(self.equations, self._design.terms, strict=True)
            for term in terms
        )

    @property
    def se(self) -> Floats:
        return np.sqrt(np.diagonal(self.vcov, axis1=-2, axis2=-1))

    @property
    def statistic(self) -> Floats:
        """NaN for a coefficient that is not free."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.se

    @property
    def p_value(self) -> Floats:
        return two_sided_p(self.statistic, self.df)

    @property
    def aic(self) -> Floats:
        return -2 * self.loglik + 2 * self.free.sum(axis=-1)

    @property
    def sic(self) -> Floats:
        return -2 * self.loglik + np.log(self.residuals.shape[-2]) * self.free.sum(axis=-1)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        margin = critical_value(level, self.df) * self.se
        return self.coef - margin, self.coef + margin

    def predict(self, X: Any) -> Floats:
        """The (..., rows, equations) means at new regressors, given as they were to `sur`."""
        design = self._design
        if design.codings:
            matrices = [coding.matrix(X) for coding in design.codings]
        else:
            given = [X] * len(design.sizes) if design.shared else X
            if len(given) != len(design.sizes):
                raise ValueError(f"X must be a list of {len(design.sizes)} matrices, one for each equation")
            matrices = [_by_name(each, terms) for each, terms in zip(given, design.terms, strict=True)]
        means = [
            matrix @ coef[..., None]
            for matrix, coef in zip(matrices, np.split(self.coef, design.edges[1:-1], axis=-1), strict=True)
        ]
        return np.concatenate(np.broadcast_arrays(*means), axis=-1)

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        if self.coef.ndim > 1:
            raise ValueError(f"a table needs one fit, but this is a block of shape {self.coef.shape[:-1]}")
        return pd.DataFrame(
            {name: getattr(self, name) for name in ("coef", "se", "statistic", "p_value")}, self.names
        )


def _by_name(X: Any, terms: tuple[str, ...]) -> Floats:
    """New regressors. A DataFrame with the fitted columns may have them in any order."""
    matrix = as_floats("X", X)
    if matrix.ndim < 2 or matrix.shape[-1] != len(terms):
        raise ValueError(f"X must have {len(terms)} columns, but has shape {matrix.shape}")
    if matrix.ndim == 2:
        require("X", matrix, np.isfinite(matrix), "finite")
    labels = labels_of(X, "x", len(terms))
    reordered = labels != terms and sorted(labels) == sorted(terms)
    return matrix[..., [labels.index(term) for term in terms]] if reordered else matrix


def sur(
    X: Any,
    Y: Any,
    method: str = "fgls",
    *,
    free: ArrayLike | None = None,
    divisor: str = "n",
    significance: float | None = None,
    rounds: int = 1,
) -> SURFit:
    """Fit a system of regressions with correlated errors, by one-step feasible GLS or by "ols".

    `Y` is (..., n, m). `X` is one (..., n, k) matrix for all equations, or a list of m matrices; no intercept
    is added. `sur({"name": "y ~ x", ...}, table)` takes formulas. `free` marks the coefficients that are not
    fixed at 0. With `significance`, each of `rounds` fixes those with a larger p-value, and refits.

    >>> sur({"demand": "q ~ price + income", "supply": "q ~ price + cost"}, table).table()
    """
    fgls = one_of("method", method, ("fgls", "ols")) == "fgls"
    geomean = one_of("divisor", divisor, ("n", "geomean")) == "geomean"
    rounds = search_rounds(significance, rounds)
    design, X, Y = _read(X, Y)
    leading, (X, Y) = as_block(X=(X, 2), Y=(Y, 2))
    (n, m), size, rows = Y.shape[1:], len(design.columns), int(np.prod(leading)) if leading else 1
    if X.shape[1] != n:
        raise ValueError(f"X has {X.shape[1]} rows, but Y has {n}")
    if size > MAX_COEFFICIENTS:
        raise ValueError(f"the system has {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}")
    mask = _free_mask(free, design, n)
    critical = [
        critical_t(significance, n - k * geomean) if rounds else 0.0 for k in range(max(design.sizes) + 1)
    ]
    system = System(design.columns, design.edges, fgls, geomean, rounds, np.array(critical))
    shapes = (size,), (size, size), (m, n), (m, m), (m, m), (1,)
    out = Estimates(mask[None].repeat(rows, 0), *(np.empty((rows, *shape)) for shape in shapes))
    status = np.empty(rows, np.int64)
    in_threads(
        lambda start, stop: fit_systems(X, Y, system, out, status, start, stop),
        rows,
        2000 + 0.2 * n * size**2,
    )
    if status.any():
        if not leading:
            _explain(status[0], design, X[0], Y[0], out.coef[0])
        for values in out[1:]:
            values[status != 0] = np.nan  # type: ignore[index]
    df = np.full((rows, size), float(n))
    if geomean:
        owner = np.repeat(np.arange(m), design.sizes)
        df -= (out.free @ (owner[:, None] == np.arange(m)).astype(float))[:, owner]
    fields = (
        out.coef,
        out.vcov,
        out.free,
        df,
        out.residuals.mT,
        out.sigma,
        out.sigma_used,
        out.loglik[:, 0],
        status,
    )
    return SURFit(*(each.reshape(leading + each.shape[1:])[()] for each in fields), design)  # type: ignore[call-arg]


def _read(X: Any, Y: Any) -> _Data:
    listed = isinstance(X, list | tuple) and len(X) > 0
    if isinstance(X, Mapping | str) or (listed and isinstance(X[0], str)):
        return _from_formulas([X] if isinstance(X, str) else X, Y)
    responses = as_floats("Y", Y)
    if responses.ndim < 2 or responses.shape[-1] == 0:
        raise ValueError(f"Y must have a column for each equation, but has shape {responses.shape}")
    m, shared = responses.shape[-1], not (listed and np.ndim(X[0]) > 1)
    tables = [X] if shared else X
    if not shared and len(X) != m:
        raise ValueError(f"X lists {len(X)} matrices, but Y has {m} columns")
    matrices = [as_floats("X", each) for each in tables]
    for table, matrix in zip(tables, matrices, strict=True):
        check_alignment(table, Y=Y)
        if matrix.ndim < 2 or matrix.shape[-2] != responses.shape[-2]:
            raise ValueError(
                f"X must be a matrix with Y's {responses.shape[-2]} rows, but has shape {matrix.shape}"
            )
    terms = [labels_of(table, "x", matrix.shape[-1]) for table, matrix in zip(tables, matrices, strict=True)]
    design = _Design(labels_of(Y, "y", m), terms * m if shared else terms, shared)
    return _Data(design, matrices[0] if shared else _side_by_side(matrices), responses)


def _from_formulas(formulas: Any, table: Any) -> _Data:
    from mcstudy.stats.regression.formulas import design_from

    named = (
        formulas if isinstance(formulas, Mapping) else {f"eq{j + 1}": each for j, each in enumerate(formulas)}
    )
    if not named or not all(isinstance(each, str) for each in named.values()):
        raise ValueError(f"X must give a formula for each equation, not {formulas!r}")
    matrices, responses, _, codings = zip(
        *(design_from(each, table, {}, False) for each in named.values()), strict=True
    )
    design = _Design(tuple(map(str, named)), [tuple(coding.names) for coding in codings], False, codings)
    return _Data(design, _side_by_side(list(matrices)), _side_by_side([y[..., None] for y in responses]))


def _side_by_side(matrices: list[Floats]) -> Floats:
    shapes = {each.shape[:-1] for each in matrices}
    if len(shapes) > 1:
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"the leading axes do not match: X {[each.shape for each in matrices]}"
            ) from None
        matrices = [np.broadcast_to(each, shape + each.shape[-1:]) for each in matrices]
    return np.concatenate(matrices, axis=-1)


def _free_mask(free: ArrayLike | None, design: _Design, n: int) -> NDArray[np.bool_]:
    size, counts = len(design.columns), design.sizes
    mask = np.ones(size, bool)
    if free is not None:
        given = as_floats("free", free)
        require("free", given, (given == 0) | (given == 1), "true or false")
        by_equation = given.ndim == 2 and [given.shape[1]] * len(given) == design.sizes
        if given.shape != (size,) and not by_equation:
            raise ValueError(
                f"free has shape {given.shape}, but the equations have {design.sizes} coefficients"
            )
        mask = given.ravel() == 1
        counts = [each.sum() for each in np.split(mask, design.edges[1:-1])]
    for name, count in zip(design.equations, counts, strict=True):
        if count >= n:
            raise ValueError(f"equation {name!r} has {count} free coefficients, and needs more rows than {n}")
    return mask


def _explain(status: int, design: _Design, X: Floats, Y: Floats, coef: Floats) -> None:
    if status == BAD_VALUES:
        require("Y", Y, np.isfinite(Y), "finite")
        for j, matrix in enumerate([X] if design.shared else np.split(X, design.edges[1:-1], axis=1)):
            require("X" if design.shared else f"X[{j}]", matrix, np.isfinite(matrix), "finite")
        raise ValueError("the squares of the data overflow or underflow: rescale X and Y")
    if status == COLLINEAR:
        pairs = [
            (name, term) for name, terms in zip(design.equations, design.terms, strict=True) for term in terms
        ]
        name, term = pairs[np.isnan(coef).argmax()]
        raise ValueError(
            f"in equation {name!r}, {term!r} is zero or collinear with earlier regressors: drop it"
        )
    raise ValueError(
        "the residuals' covariance is singular, so GLS is undefined: an equation fits exactly, the responses "
        "are linearly dependent (as shares that sum to 1 are), or there are too few rows for this many equations"
    )
