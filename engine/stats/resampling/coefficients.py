"""The coefficients of weighted least squares as a statistic."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.draws import gather
from mcstudy.stats.resampling.refits import SMALLEST_PIVOT, fits_a_table, refit, row_terms
from mcstudy.stats.resampling.sample import Sample
from mcstudy.stats.resampling.schemes import BLOCK_SCHEMES, Draw, NewErrors, Scheme, Simulated, Tile
from mcstudy.stats.resampling.statistic import Statistic
from mcstudy.stats.resampling.sums import Terms, sums_of_others
from mcstudy.stats.resampling.whitening import Whitened


class Coefficients(Statistic):
    """With `cov`, the coefficients are followed by their standard errors. `shift` is the `Problem`'s."""

    def __init__(
        self, p: int, labels: tuple[str, ...] | None, shift: Floats | None, cov: str | None = None
    ) -> None:
        self.shape, self.labels, self.shift, self.cov = (p,), labels, shift, cov

    def _fit(self, sample: Sample) -> Whitened:
        return sample.fit.unshifted(self.shift)

    def with_se(self, formula: str | None, scheme: str, clustered: bool) -> Statistic | None:
        from mcstudy.stats.regression.robust import covariance_name

        if formula is None and scheme in BLOCK_SCHEMES:
            return None
        robust = "HC1" if scheme in ("pairs", "wild") and not clustered else None
        return Coefficients(self.size, self.labels, self.shift, covariance_name(formula or robust, clustered))

    def direct(self, sample: Sample) -> Floats:
        from mcstudy.stats.regression.linear import wls

        X, y, *weights = sample.arrays
        clusters = sample.clusters if self.cov else None
        fit = wls(X, y, weights[0] if weights else None, self.cov, cluster=clusters)
        if self.shift is not None:
            fit = replace(fit, _shift=self.shift)._unshifted()
        return np.hstack([fit.coef, fit.se]) if self.cov else fit.coef

    def estimate(self, sample: Sample) -> Floats:
        """From the fit that the resamples need anyway, where that is sure."""
        fit = self._fit(sample)
        if self.cov is None:
            return fit.coef
        if sample.clusters is not None:
            return self.direct(sample)
        se = np.sqrt(np.square(fit.residuals[:, None]) @ self._variance_shares(fit))[:, 0]
        values, sure = np.hstack([fit.coef, se]), (np.isfinite(se) | fit.aliased) & (fit.df[:, None] > 0)
        return values if sure.all() else np.where(sure.all(1, keepdims=True), values, self.direct(sample))

    def replicates(self, scheme: Scheme) -> Floats | None:
        if isinstance(scheme, Simulated):
            return None
        sample = scheme.sample
        fixed = isinstance(scheme, NewErrors) and not scheme.moves_rows
        if fixed and (self.cov is None or sample.clusters is None):
            return self._with_fixed_design(scheme)
        if self.cov in (None, "classical") and fits_a_table(sample.n, self.size):
            return self._with_drawn_rows(scheme)
        return None

    def _room(self, scheme: Scheme) -> Floats:
        return np.empty((len(scheme.sample), self.size * (2 if self.cov else 1), scheme.resamples))

    def _with_drawn_rows(self, scheme: Scheme) -> Floats:
        fit, p, out = self._fit(scheme.sample), self.size, self._room(scheme)
        terms, df = Terms(scheme.sample.by_unit(row_terms(fit.basis, fit.residuals))), fit.df

        def solve(tile: Tile, draw: Draw) -> None:
            part = tile.data_sets
            sums = terms.sums(part, draw.indices)
            if draw.errors is not None:
                for j in range(p):
                    column = gather(fit.basis[part, :, j], draw.indices)
                    sums[..., terms.width - 1 - p + j] = np.vecdot(column, draw.errors)
                sums[..., terms.width - 1] = np.vecdot(draw.errors, draw.errors)
            refit(sums, fit.coef[part], fit.transform[part], df[part], tile.resamples.start, out[part])

        scheme.each_tile(solve)
        return out

    def _with_fixed_design(self, scheme: Scheme) -> Floats:
        """The coefficients are linear in the errors, and their variances in the squared residuals."""
        fit, p, out = self._fit(scheme.sample), self.size, self._room(scheme)
        sensitivity = fit.sensitivity
        shares = self._variance_shares(fit) if self.cov else None

        def project(tile: Tile, draw: Draw) -> None:
            part, errors = tile.data_sets, draw.errors
            out[part, :p, tile.resamples] = fit.coef[part, :, None] + (errors @ sensitivity[part]).mT
            if shares is not None:
                errors -= errors @ fit.basis[part] @ fit.basis[part].mT
                out[part, p:, tile.resamples] = np.sqrt(np.square(errors, out=errors) @ shares[part]).mT

        scheme.each_tile(project)
        return out

    def _variance_shares(self, fit: Whitened) -> Floats:
        """What each row's squared residual adds to each coefficient's variance."""
        squares, n = np.square(fit.sensitivity), fit.residuals.shape[1]
        if self.cov == "classical":
            squares = squares.sum(axis=1, keepdims=True).repeat(n, axis=1) / fit.df[:, None, None]
        elif self.cov == "HC1":
            squares *= n / fit.df[:, None, None]
        elif self.cov != "HC0":
            squares /= _clear_of_one(fit.leverage)[..., None] ** (1 if self.cov == "HC2" else 2)
        return np.where(fit.aliased[:, None], np.nan, squares)

    def changes(self, sample: Sample) -> Floats | None:
        fit = self._fit(sample)
        origin = fit.coef * 0
        if sample.clusters is None:
            left_out = fit.residuals / _clear_of_one(fit.leverage)
            return origin[..., None] - fit.sensitivity.mT * left_out[:, None]
        if not fits_a_table(sample.n, self.size):
            return None
        sums = np.ascontiguousarray(sums_of_others(sample.by_unit(row_terms(fit.basis, fit.residuals)).mT).mT)
        out = np.empty((len(sample), self.size, sample.units))
        refit(sums, origin, fit.transform, fit.df, 0, out)
        return out


def _clear_of_one(leverage: Floats) -> Floats:
    """1 − leverage, or NaN where dividing by it would be inaccurate."""
    return np.where(1 - leverage > SMALLEST_PIVOT, 1 - leverage, np.nan)
