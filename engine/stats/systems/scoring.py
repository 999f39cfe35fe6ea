"""A fitted candidate's metrics."""

import math

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.elementary import exp, polynomial
from mcstudy.numeric.interleaving import STEP, interleaved
from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.systems.candidate import Fit

METRICS = ("aic", "sic", "rmse", "crps")
AIC, SIC, RMSE, CRPS = range(4)
CHUNK = 64  # test rows at a time

# 2(φ(u) − u Φ(−u)) exp(u² / 2) in powers of (u − 4) / (u + 4): a Chebyshev fit, within 5e-15 on [0, 8.5].
_SCALED_LOSS = (
    0.04259943038711737,
    -0.14738848844390895,
    0.2207592412282275,
    -0.2006155427776216,
    0.12612528317158875,
    -0.0528563859724236,
    0.011019878627246987,
    0.001848870645981187,
    -0.0017641331239041627,
    9.78285873346265e-05,
    0.00023291517210196513,
    -3.380636791314624e-05,
    -3.6423379553184814e-05,
    6.103797539009687e-06,
    9.393449692968289e-06,
    2.7072825559572872e-06,
    2.620218884737171e-07,
)


@inline
def normal_crps(error: float, variance: float) -> float:
    """σ[u(2Φ(u) − 1) + 2φ(u) − 1/√π] with u = error / σ and σ > 0, in a form that vectorizes."""
    size, sigma = abs(error), math.sqrt(variance)
    loss = exp(-0.5 * error * error / variance) * polynomial(
        _SCALED_LOSS, (size - 4 * sigma) / (size + 4 * sigma)
    )
    return size + sigma * (loss - 1 / math.sqrt(math.pi))


@interleaved
def _replace_with_crps(i: int, errors: Floats, variances: Floats) -> None:
    variances[np.uint64(i)] = normal_crps(errors[np.uint64(i)], variances[np.uint64(i)])


@leaf_inline
def log_likelihood(fit: Fit, m: int, n: int) -> float:
    """Of the full sample, which is lane 0."""
    value = -0.5 * n * m * (math.log(2 * math.pi) + 1)
    for j in range(m):
        value -= n * math.log(fit.factor[j, j, 0])
    return value


@leaf
def held_out_sums(
    held_out: Floats,
    columns: NDArray[np.int64],
    k: int,
    m: int,
    j: int,
    fit: Fit,
    crps: bool,
    scratch: Floats,
) -> None:
    """Leave each lane's sums of e² and of CRPS, over equation j's test rows, in `scratch[:, :8]`."""
    errors, variances = scratch[0], scratch[1]
    squares = scores = splat(0.0)
    for first in range(0, held_out.shape[1], CHUNK):
        count = min(CHUNK, held_out.shape[1] - first)
        for i in range(count):
            error = load(held_out, (columns[k + j], first + i))
            for a in range(k):
                error -= load(fit.coef, (j * k + a,)) * load(held_out, (columns[a], first + i))
            squares += error * error
            store(errors, (i * LANES,), error)
            store(variances, (i * LANES,), load(fit.sigma, (j, j)))
        if crps:
            for c in range(k * m):
                for i in range(count):
                    along = splat(0.0)
                    for a in range(k):
                        along += load(fit.spread, (j * k + a, c)) * load(held_out, (columns[a], first + i))
                    store(variances, (i * LANES,), load(variances, (i * LANES,)) + along * along)
            _replace_with_crps(-(-count * LANES // STEP) * STEP, (errors, variances))
            for i in range(count):
                scores += load(variances, (i * LANES,))
    store(scratch, (0,), squares)
    store(scratch, (1,), scores)
