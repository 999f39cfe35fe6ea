"""The panel network from its definition, in plain NumPy."""

import numpy as np

ACTIVATIONS = {
    "tanh": np.tanh,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
}


def draw(seed, n=61, inputs=7, groups=5):
    """X, y, units and P: an unbalanced panel with text labels, in no order."""
    rng = np.random.default_rng(seed)
    X, P, codes = rng.normal(1, 2, (n, inputs)), rng.normal(3, 4, (n, 2)), rng.integers(groups, size=n)
    y = np.sin(X[:, 0]) + P @ [0.5, -0.25] + codes + 0.5 * rng.normal(size=n)
    return X, y, np.char.add("firm ", codes.astype(str)), P


def standardised(X):
    return (X - X.mean(0)) / X.std(0, ddof=1)


def demeaned(values, units):
    same = np.equal.outer(units, units)
    return values - same / same.sum(1) @ values


def features(weights, Xs, widths, P, activation, windows=None, masks=None):
    """[P, Z], and the top layer's weights. `windows[stack]` is (windows' columns, others, filters).

    `masks` yields a factor for each stack's inputs and then each of its layers.
    """
    activate, rest, tops = ACTIVATIONS[activation], [weights], []

    def layer(inputs, outputs):
        matrix, rest[0] = np.split(rest[0], [(inputs + 1) * outputs])
        return lambda x: activate(np.c_[x, np.ones(len(x))] @ matrix.reshape(-1, outputs))

    def masked(x):
        return x * next(masks) if masks else x

    for stack, (X, own) in enumerate(zip(Xs, widths, strict=True)):
        Z = masked(standardised(X))
        if stack in (windows or {}):
            columns, others, filters = windows[stack]
            slide = layer(len(columns[0]), filters)
            Z = np.c_[Z[:, others], masked(np.hstack([slide(Z[:, each]) for each in columns]))]
        for width in own[:-1]:
            Z = masked(layer(Z.shape[1], width)(Z))
        tops.append(Z)
    tops = [masked(layer(Z.shape[1], own[-1])(Z)) for Z, own in zip(tops, widths, strict=True)]
    return np.hstack([standardised(P), *tops]), rest[0]


def output(*arguments, **options):
    H, top = features(*arguments, **options)
    return H @ top


def differences(function, weights, step=1e-6):
    """Central differences, along the last axis."""
    steps = step * np.eye(len(weights))
    return np.stack([function(weights + h) - function(weights - h) for h in steps], axis=-1) / (2 * step)
