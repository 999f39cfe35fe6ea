"""Giving independent normals a covariance."""

import functools
from typing import Any

import numpy as np

from mcstudy.random.arguments import FINITE, Floats, shared_or_own, within


def correlated(normals: Floats, mean: Floats, cov: Any, tol: float) -> Floats:
    """`normals` of shape (rows, …, d) with that mean and covariance, each shared or one a row."""
    rows, width = len(normals), normals.shape[-1]
    matrix = within("cov", cov, FINITE)
    shared_or_own("cov", matrix.shape, 2, rows)
    if matrix.shape[-2:] != (width, width):
        raise ValueError(f"cov must be {width} by {width}, as mean has {width} values, not {matrix.shape}")
    root = _shared_root(matrix.tobytes(), width, tol) if matrix.ndim == 2 else _root(matrix, tol)
    # One product for each row: BLAS would round a single large product differently in another block.
    out = normals.reshape(rows, -1, width) @ root
    out += mean.reshape(-1, 1, width)
    return out.reshape(normals.shape)


@functools.lru_cache(maxsize=4)
def _shared_root(matrix: bytes, width: int, tol: float) -> Floats:
    """A study gives every block the same covariance. The key is its values, so no root can be stale."""
    return _root(np.frombuffer(matrix).reshape(width, width), tol)


def _root(cov: Floats, tol: float) -> Floats:
    """R with RᵀR = cov, from the symmetric square root of the correlations.

    That root exists for a singular matrix, unlike Cholesky's, and is unique, unlike eigenvectors, whose
    signs differ between processors. Correlations keep variables of very different scales accurate.
    """
    sd = np.sqrt(abs(np.diagonal(cov, axis1=-2, axis2=-1)))[..., None, :]
    scale = np.where(sd > 0, sd, 1.0)
    correlation = cov / scale / scale.mT
    if (abs(correlation - correlation.mT) > tol).any():
        raise ValueError("cov must be symmetric")
    values, vectors = np.linalg.eigh(correlation)
    if values.min() < -tol:
        raise ValueError(
            f"cov must be positive semidefinite, but its correlations have the eigenvalue {values.min():.3g}"
        )
    values[values < 4e-16 * cov.shape[-1] * values[..., -1:]] = 0
    return (vectors * np.sqrt(values)[..., None, :]) @ vectors.mT * sd
