"""Seemingly unrelated regressions and their search, from the textbook formulas and with no care for speed."""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy.special import ndtr, stdtr


def fit(X, Y, significance=None, rounds=1, kept=0):
    """None if singular."""
    (n, k), m = X.shape, Y.shape[1]
    if np.linalg.matrix_rank(np.c_[X, Y], tol=1e-9) < k + m:
        return None
    B = np.linalg.solve(X.T @ X, X.T @ Y)
    sigma = (Y - X @ B).T @ (Y - X @ B) / n
    b, V, free = B.T.ravel(), np.kron(sigma, np.linalg.inv(X.T @ X)), np.ones(k * m, bool)
    for _ in range(rounds if significance else 0):
        p = 2 * stdtr(n, -np.abs(b) / np.sqrt(np.where(free, np.diag(V), 1)))
        lost = free & (p > significance) & np.tile(np.arange(k) >= kept, m)
        if not lost.any():
            break
        free &= ~lost
        R, precision = np.eye(k * m)[:, free], np.linalg.inv(sigma)
        V = R @ np.linalg.inv(R.T @ np.kron(precision, X.T @ X) @ R) @ R.T
        b = V @ (X.T @ Y @ precision).T.ravel()
        residuals = Y - X @ b.reshape(m, k).T
        sigma = residuals.T @ residuals / n
    deviance = n * (m * np.log(2 * np.pi) + np.linalg.slogdet(sigma)[1] + m)
    aic, sic = deviance + 2 * free.sum(), deviance + np.log(n) * free.sum()
    return SimpleNamespace(
        coef=b.reshape(m, k), vcov=V, sigma=sigma, free=free.reshape(m, k), aic=aic, sic=sic
    )


def crps(error, sd):
    u = error / sd
    return sd * (u * (2 * ndtr(u) - 1) + 2 * np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi) - 1 / np.sqrt(np.pi))


def out_of_sample(X, Y, orders, train, **options):
    (n, k), m = X.shape, Y.shape[1]
    rows, errors, scores = int(np.floor(n * train + 0.5)), [], []
    for order in orders:
        if part := fit(X[order[:rows]], Y[order[:rows]], **options):
            x = X[order[rows:]]
            errors.append(Y[order[rows:]] - x @ part.coef.T)
            variances = np.diag(part.sigma) + np.einsum("ia,jajb,ib->ij", x, part.vcov.reshape(m, k, m, k), x)
            scores.append(crps(errors[-1], np.sqrt(variances)))
    if not errors:
        return {}, len(orders)
    pooled = {"rmse": np.sqrt(np.mean(np.vstack(errors) ** 2, 0)), "crps": np.vstack(scores).mean(0)}
    return pooled, len(orders) - len(errors)


def search(
    X, Y, sizes, pools=(), *, splits, groups=None, targets=None, intercept=False, always=(),
    metrics=("aic", "sic", "rmse", "crps"), best=10, train=0.75, **options,
):  # fmt: skip
    """Lists of (value, group, variables, free, coef) and inclusion weights, by (metric, target)."""
    (n, p), groups = X.shape, groups or [range(Y.shape[1])]
    keys = list(itertools.product(metrics, targets or range(Y.shape[1])))
    pool, every, counts = [j for j in range(p) if j not in always], {key: [] for key in keys}, [0, 0, 0]
    options["kept"] = intercept + len(always)

    def ranked(models):
        return sorted(models, key=lambda model: float(f"{model[0]:.9e}"))[:best]

    for stage, wanted in itertools.zip_longest(sizes, pools, fillvalue=0):
        own = {key: [] for key in keys}
        subsets = [each for size in stage for each in itertools.combinations(pool, size)]
        for subset, (index, group) in itertools.product(subsets, enumerate(map(list, groups))):
            variables = np.array([*always, *subset], int)
            x, y = np.c_[np.ones((n, int(intercept))), X[:, variables]], Y[:, group]
            counts[0] += 1
            if not (whole := fit(x, y, **options)):
                counts[1] += 1
                continue
            values, failed = out_of_sample(x, y, splits, train, **options)
            values |= {"aic": [whole.aic] * len(group), "sic": [whole.sic] * len(group)}
            counts[2] += failed
            for metric, target in keys:
                if target in group and metric in values:
                    j = group.index(target)
                    free, coef = variables[whole.free[j, int(intercept) :]], whole.coef[j, int(intercept) :]
                    own[metric, target].append((values[metric][j], index, variables, free, coef))
        chosen, lists = set(), [ranked(own[key]) for key in keys]
        for model in itertools.chain(*itertools.zip_longest(*lists)):
            if model and len(chosen) < wanted:
                chosen |= set(model[2]) - set(always)
        pool, every = sorted(chosen), {key: every[key] + own[key] for key in keys}
    inclusion = {key: np.zeros(p) for key in keys}
    for key, models in every.items():
        values = np.array([model[0] for model in models])
        weights = np.exp((values.min() - values) / 2) if key[0] in ("aic", "sic") else 1 / values
        for weight, model in zip(weights / weights.sum(), models, strict=True):
            inclusion[key][model[3]] += weight
    return {key: ranked(every[key]) for key in keys}, inclusion, counts
