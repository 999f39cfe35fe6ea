"""Approximate inference on β, from the network linearised at its fitted weights."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dpstrf, dtrtri

from mcstudy.stats.arrays import Floats
from mcstudy.stats.coefficients import CoefficientTests
from mcstudy.stats.panel.layout import Layout, Network
from mcstudy.stats.panel.propagation import backward
from mcstudy.stats.panel.samples import NOT_IDENTIFIED, DataSetError
from mcstudy.stats.panel.tiles import by_row, within
from mcstudy.stats.panel.top_layer import NEGLIGIBLE

COVARIANCES = ("classical", "robust", "cluster")
MAX_JACOBIAN_COLUMNS, MAX_JACOBIAN_VALUES = 5_000, 250_000_000
_SLACK = 1e-9  # keeps 1 − leverage above zero
_WELL_POSED = 1e10  # a trace of A⁻¹ under this shows that no eigenvalue is near NEGLIGIBLE


@dataclass(frozen=True, eq=False)
class PanelSummary(CoefficientTests):
    """Tests and intervals refer (coef − β) / se to Student's t with `df` degrees of freedom."""

    names: tuple[str, ...]
    coef: Floats
    vcov: Floats = field(repr=False)
    df: Floats
    cov: str
    n: int
    groups: Floats
    edf: Floats  # effective number of weights
    mse: Floats
    loss: Floats
    within_r2: Floats
    epochs: NDArray[np.int64]
    converged: NDArray[np.bool_]

    def __str__(self) -> str:
        if self.coef.ndim > 1:
            return repr(self)
        lines = [
            f"{self.n} rows, {self.groups:.0f} units, {self.edf:.1f} effective weights",
            f"MSE {self.mse:.6g}, loss {self.loss:.6g}, within R² {self.within_r2:.4f}",
            f"{'converged' if self.converged else 'not converged'} after {self.epochs} epochs",
        ]
        if self.names:
            lines += [f"{self.cov} standard errors, t with {self.df:.1f} df", self.table().to_string()]
        return "\n".join(lines)


def _slopes(network: Network, weights: Floats, tiles: Floats, n: int) -> Floats:
    """∂f/∂(each hidden node before its activation), as an (n, nodes) matrix."""
    deltas, weights, ones = np.zeros_like(tiles), weights.copy(), np.ones(tiles.shape[2])
    for t, own in enumerate(deltas):
        backward(network, weights, tiles[t : t + 1], ones, 1.0, own, np.empty(len(weights)))
    return by_row(deltas, n)


def _hidden_layers(
    network: Network, values: Floats, slopes: Floats
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Each layer's weights, then by node its inputs with a row of ones, and its own nodes' slopes."""
    for source, inputs, target, outputs, first, _ in network.layers[:-1].tolist():
        reads = np.vstack([values[source : source + inputs], np.ones(values.shape[1])])
        yield slice(first, first + (inputs + 1) * outputs), reads, slopes[target : target + outputs]


def linearise(layout: Layout, weights: Floats, tiles: Floats, n: int, full: bool) -> tuple[Floats, float]:
    """∂f/∂θ by row, after `forward`, and the effective number of weights that it leaves out.

    Unless `full`, it covers the top layer alone. A hidden weight whose column has squared norm d then
    counts d / (d + nλ), and the sum of those is no less than their trace.
    """
    network, top = layout.network, layout.network.layers[-1]
    columns = layout.size if full else top["inputs"]
    if columns > MAX_JACOBIAN_COLUMNS or n * columns > MAX_JACOBIAN_VALUES:
        raise ValueError(
            f"a Jacobian of {n:,} rows × {columns:,} weights is past the limits of {MAX_JACOBIAN_COLUMNS:,} "
            f"weights and {MAX_JACOBIAN_VALUES:,} values" + ("; use jacobian='top'" if full else "")
        )
    values = by_row(tiles, n).T
    layers = _hidden_layers(network, values, _slopes(network, weights, tiles, n).T)
    features = values[top["source"] : top["target"]]
    if full:
        transposed, written = np.empty((layout.size, n)), 0
        transposed[layout.top :] = features
        for own, reads, slopes in layers:
            products = transposed[own].reshape(len(reads), len(slopes), n)
            if own.stop == written:  # a further window of a convolution
                products += reads[:, None] * slopes
            else:
                np.multiply(reads[:, None], slopes, out=products)
            written = own.stop
        return transposed.T, 0.0
    norms = np.zeros(layout.top)
    for own, reads, slopes in layers:
        norms[own] += (reads**2 @ slopes.T**2).ravel()
    live = np.flatnonzero(norms)
    return features.copy().T, float(np.sum(norms[live] / (norms[live] + n * network.penalties[live])))


def _inverse_root(A: Floats, linear: slice) -> tuple[NDArray[np.int32] | slice, Floats, bool]:
    """The independent columns of A, as dead or twin nodes make it singular; the triangle R, where RR′ is
    the inverse of A in those; and whether the `linear` weights are estimable all the same."""
    factor, failed = dpotrf(A.T)
    if not failed:  # pivoting would cost a copy of the Jacobian
        R = dtrtri(factor, overwrite_c=True)[0]
        if np.vdot(R.T, R.T) < _WELL_POSED:
            return slice(None), R, True
    factor, pivots, rank, _ = dpstrf(A, tol=NEGLIGIBLE)
    kept, picks = pivots[:rank] - 1, np.eye(len(A))[linear]
    R = np.triu(dtrtri(factor[:rank, :rank])[0]) if rank else np.empty((0, 0))
    return kept, R, np.allclose(picks[:, kept] @ R @ R.T @ A[kept], picks, rtol=0, atol=1e-3)


def _whiten(J: Floats, penalties: Floats, linear: slice) -> tuple[Floats, Floats, bool]:
    """JR and the `linear` rows of R, where RR′ is a generalised inverse of A = J′J + nλD; and whether those
    weights are estimable. J is overwritten."""
    A = J.T @ J
    A.flat[:: len(A) + 1] += len(J) * penalties
    scale = 1 / np.sqrt(np.maximum(A.diagonal(), len(J)))
    A *= scale
    A *= scale[:, None]
    kept, R, identified = _inverse_root(A, linear)
    R *= scale[kept, None]
    picks = np.eye(linear.stop - linear.start, len(A), linear.start)
    return dtrmm(1.0, R, J.T[kept].T, side=1, overwrite_b=True), picks[:, kept] @ R, identified


def _left_out_scores(U: Floats, residuals: Floats, units: NDArray[np.int64]) -> Floats:
    """Uᵤ′(I − UᵤUᵤ′)⁻¹rᵤ = (I − Uᵤ′Uᵤ)⁻¹Uᵤ′rᵤ for each unit u, by whichever system is smaller."""
    counts, scores, start, rank = np.bincount(units), [], 0, U.shape[1]
    places = counts[units] * len(counts) + units  # by size, so that units of one size are one batch
    if (places[1:] < places[:-1]).any():
        order = places.argsort(kind="stable")
        U, residuals = U.T.take(order, axis=1).T, residuals[order]
    for size, many in sorted(Counter(counts.tolist()).items()):
        rows, start = slice(start, start + many * size), start + many * size
        own, r = U[rows].reshape(many, size, rank), residuals[rows].reshape(many, size, 1)
        system = own @ own.mT if size <= rank else own.mT @ own
        np.subtract((1 + _SLACK) * np.eye(min(size, rank)), system, out=system)
        solve = functools.partial(np.linalg.solve, system)
        scores.append(own.mT @ solve(r) if size <= rank else solve(own.mT @ r))
    return np.concatenate(scores)[..., 0]


def linear_covariance(
    layout: Layout, J: Floats, left_out: float, residuals: Floats, units: NDArray[np.int64], cov: str
) -> tuple[Floats, float, float]:
    """The covariance of the standardised β, the effective number of weights, and the t distribution's df.

    A fitted network chose its own features, so its residuals are smaller than a linear model's with the
    same J. Leaving out a row or a unit at a time, or `inflation`, makes up for that. J is overwritten.
    """
    counts, first = np.bincount(units), layout.size - J.shape[1]
    J, groups, room = within(J.T, units).T, len(counts), len(units) - len(counts)
    linear = slice(layout.linear.start - first, layout.linear.stop - first)
    U, R, identified = _whiten(J, layout.network.penalties[first:], linear)
    edf = np.vdot(U.T, U.T) + left_out
    df = room - edf
    if df < 1 - 1e-6:
        message = (
            f"{edf:.1f} effective weights and {groups} effects leave none of {len(units)} rows for inference"
        )
        raise DataSetError(f"{message}: raise the penalty or shrink the network", NOT_IDENTIFIED)
    if not identified:
        message = "the network can reproduce a parametric term, so β is not identified"
        raise DataSetError(f"{message}: take that term out of X, or use a penalty", NOT_IDENTIFIED)
    if cov == "classical":
        inflation = max(1.0, (room - layout.parametric) / df)
        return inflation * (residuals @ residuals) / df * (R @ R.T), edf, df
    if cov == "robust":
        # The share of a variance that demeaning leaves
        kept = np.where(counts > 1, 1 - 1 / counts, 1.0)[units]
        leverage = np.einsum("ij,ij->i", U, U)
        shifts = U @ R.T * (residuals / np.sqrt(kept) / (1 + _SLACK - leverage / kept))[:, None]
    elif groups < 2:
        raise DataSetError("cov='cluster' needs two or more units; use cov='robust'", NOT_IDENTIFIED)
    else:
        shifts = _left_out_scores(U, residuals, units) @ R.T * np.sqrt((groups - 1) / groups)
    return (1 + left_out / df) ** 2 * shifts.T @ shifts, edf, df if cov == "robust" else groups - 1
