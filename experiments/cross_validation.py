"""Resubstitution error against cross-validation, for mpg ~ . on mtcars.

Aim: show how optimistic the training error is with 11 coefficients and 32 cars, and how much a
cross-validated error owes to the luck of its splits.
Process: the table is fixed; a replication is a new draw of the splits.
Estimand: the mean squared error of predicting a new car's mpg. Its true value is unknown.
Methods: resubstitution, V-fold, leave-one-out and repeated random splits.
"""

from importlib.resources import files
from typing import Any

import numpy as np

from mcstudy import Study
from mcstudy.stats import cross_validate

study = Study()

TABLE = files("mcstudy.experiments") / "data" / "mtcars.csv"
CARS = np.loadtxt(TABLE.read_text().splitlines(), delimiter=",", skiprows=1, usecols=range(1, 12))
X, MPG = np.column_stack([np.ones(len(CARS)), CARS[:, 1:]]), CARS[:, 0]


@study.generate(vectorized=True)
def draw(rng: Any) -> tuple[Any, Any]:
    """The same cars in every replication."""
    return np.broadcast_to(X, (rng.rows, *X.shape)), np.broadcast_to(MPG, (rng.rows, *MPG.shape))


@study.method(vectorized=True)
def resubstitution(data: Any) -> Any:
    """The error on the cars that were fitted."""
    return cross_validate(data, "wls", "resubstitution").error


@study.method(vectorized=True)
def v_fold(data: Any, rng: Any, folds: int = 10) -> Any:
    """Each car is predicted from the other folds."""
    return cross_validate(data, "wls", "vfold", rng, folds=folds).error


@study.method(vectorized=True)
def leave_one_out(data: Any) -> Any:
    """Each car is predicted from the other 31."""
    return cross_validate(data, "wls", "loo").error


@study.method(vectorized=True)
def repeated_splits(data: Any, rng: Any, test_size: float = 0.25, repeats: int = 10) -> Any:
    """The average over `repeats` random test sets, each a share `test_size` of the cars."""
    return cross_validate(data, "wls", "split", rng, test_size=test_size, repeats=repeats).error
