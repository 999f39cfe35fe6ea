"""The log-likelihood of each family and link, row by row, in forms that stay accurate in the tails."""

import math

import numpy as np

from mcstudy.numeric.elementary import exp, expm1, log, log_positive
from mcstudy.numeric.jit import inline, leaf_reduction, merged
from mcstudy.stats.arrays import Floats

LOGIT, PROBIT, CLOGLOG, LOG = range(4)
_FACTORS = 992  # of at most 2, whose product cannot overflow

# Each link returns the mean, the log-likelihood, its derivative in η, and the expected and observed
# information. For a binomial, with a = μ'/μ and b = μ'/(1 - μ), the expected information is ab.
Terms = tuple[float, float, float, float, float]


@inline
def _logit(y: float, eta: float, odds: float) -> Terms:
    """Given the odds of the less likely outcome. The log-likelihood lacks its term -log(1 + odds)."""
    larger = 1 / (1 + odds)
    mean, rest = (larger, odds * larger) if eta > 0 else (odds * larger, larger)
    return mean, (y - (eta > 0)) * eta, y * rest - (1 - y) * mean, mean * rest, mean * rest


@inline
def _probit(y: float, eta: float) -> Terms:
    size = abs(eta)
    density, tail = exp(-size * size / 2) / math.sqrt(2 * math.pi), math.erfc(size / math.sqrt(2)) / 2
    if size < 30:
        steep, log_tail = density / tail, log_positive(tail)
    else:  # the tail underflows: Laplace's continued fraction for the hazard
        steep = size + 1 / (size + 2 / (size + 3 / (size + 4 / (size + 5 / size))))
        log_tail = -size * size / 2 - log_positive(math.sqrt(2 * math.pi) * steep)
    flat, share = density / (1 - tail), y if eta > 0 else 1 - y  # of outcomes on the likelier side
    loglik = share * log_positive(1 - tail) + (1 - share) * log_tail
    score = share * flat - (1 - share) * steep
    observed = share * flat * (flat + size) + (1 - share) * steep * (steep - size)
    return 1 - tail if eta > 0 else tail, loglik, score if eta > 0 else -score, flat * steep, observed


@inline
def _cloglog(y: float, eta: float) -> Terms:
    eta = 600.0 if eta > 600 else eta
    b = exp(eta)
    ratio = -expm1(-b) / b if b else 1.0  # μ / b
    a = exp(-b) / ratio
    loglik = y * (log_positive(ratio) + eta) - (1 - y) * b
    return ratio * b, loglik, y * a - (1 - y) * b, a * b, y * a * abs(a + b - 1) + (1 - y) * b


@inline
def _log(y: float, eta: float) -> Terms:
    mean = exp(eta)
    return mean, y * eta - mean, y - mean, mean, mean


@inline
def _weighted(terms: Terms, w: float, expected: bool) -> tuple[float, float, float, float]:
    mean, loglik, score, fisher, observed = terms
    information, floor = fisher if expected else observed, 1e-12 * abs(score) + 1e-200
    information = floor if information < floor else information  # keeps the working residual finite
    return (mean, w * loglik, w * information, score / information) if w > 0 else (mean, 0.0, w, 0.0)


@merged
def _sum_of_logs(w: Floats, odds: Floats) -> float:
    """Σ w log(1 + odds), for odds of at most 1. A run of equal weights needs only its product's logarithm."""
    total = 0.0
    for start in range(0, len(odds), _FACTORS):
        run, weights, product, unequal = odds[start : start + _FACTORS], w[start:], 1.0, 0
        for i in range(len(run)):
            product, unequal = product * (1 + run[i]), unequal + (weights[i] != weights[0])
        for i in range(len(run) if unequal else 0):
            total += weights[i] * log_positive(1 + run[i])
        total += 0.0 if unequal else weights[0] * log_positive(product)
    return total


@leaf_reduction
def evaluate(
    link: int,
    expected: bool,
    y: Floats,
    w: Floats,
    eta: Floats,
    mean: Floats,
    weight: Floats,
    residual: Floats,
) -> float:
    """Fill the means, working weights and working residuals. Returns the log-likelihood's kernel."""
    total = 0.0
    if link == LOGIT:
        # Three short loops, since one long chain of results would leave the processor waiting.
        for i in range(len(y)):
            mean[i] = exp(-abs(eta[i]))
        total -= _sum_of_logs(w, mean[: len(y)])
        for i in range(len(y)):
            mean[i], loglik, weight[i], residual[i] = _weighted(_logit(y[i], eta[i], mean[i]), w[i], expected)
            total += loglik
    elif link == PROBIT:
        for i in range(len(y)):
            mean[i], loglik, weight[i], residual[i] = _weighted(_probit(y[i], eta[i]), w[i], expected)
            total += loglik
    elif link == CLOGLOG:
        for i in range(len(y)):
            mean[i], loglik, weight[i], residual[i] = _weighted(_cloglog(y[i], eta[i]), w[i], expected)
            total += loglik
    else:
        for i in range(len(y)):
            mean[i], loglik, weight[i], residual[i] = _weighted(_log(y[i], eta[i]), w[i], expected)
            total += loglik
    return total


@leaf_reduction
def start(link: int, y: Floats, w: Floats, typical: float, eta: Floats) -> float:
    """Fill `eta` with values near each row's own best. Returns the saturated model's log-likelihood kernel.

    `typical` is the mean of y.
    """
    saturated = 0.0
    if link == LOG:
        for i in range(len(y)):
            eta[i] = log(y[i] + 0.1 * min(typical, 1.0))
            saturated += w[i] * y[i] * (log(y[i]) - 1) if y[i] > 0 else 0.0
        return saturated
    fractions = 0
    for i in range(len(y)):
        eta[i] = log_positive((w[i] * y[i] + 0.5) / (w[i] * (1 - y[i]) + 0.5))
        fractions += 0 < y[i] < 1
    for i in range(len(y) if link != LOGIT else 0):
        eta[i] = eta[i] / np.sqrt(2.5 + abs(eta[i]) / 2) - 0.4 * (link == CLOGLOG)
    for i in range(len(y) if fractions else 0):
        entropy = y[i] * log_positive(y[i]) + (1 - y[i]) * log_positive(1 - y[i])
        saturated += w[i] * entropy if 1e-300 < y[i] < 1 else 0.0
    return saturated
