"""What each measure is called in prose, and what value it should have."""

import re

from mcstudy.analysis.text import label

_TITLES = {
    "mean_estimate": "Mean estimate",
    "bias": "Bias",
    "median_bias": "Median bias",
    "relative_bias_pct": "Relative bias (%)",
    "variance": "Variance",
    "empirical_se": "Empirical SE",
    "mse": "MSE",
    "rmse": "RMSE",
    "model_se": "Model SE",
    "mean_se": "Mean SE",
    "relative_error_model_se_pct": "Relative error of model SE (%)",
    "relative_precision_pct": "Gain in precision (%)",
    "coverage": "Coverage",
    "bias_eliminated_coverage": "Bias-eliminated coverage",
    "width": "Interval width",
    "rejection": "Rejection rate",
    "failure_rate": "Failure rate",
}
_SIZES = ("variance", "empirical_se", "mse", "rmse", "width", "failure_rate")
_DEVIATIONS = ("bias", "median_bias", "relative_bias_pct", "relative_error_model_se_pct")


def title(measure: str) -> str:
    of_output = re.sub("^sd_", "SD of ", re.sub("^mean_", "Mean of ", label(measure)))
    return _TITLES.get(measure, of_output)


def default_goal(measure: str, level: float) -> str | float | None:
    """The best value: "min", "max", a number to be near, or None where only the user can say."""
    goals: dict[str, str | float] = {"coverage": level, "bias_eliminated_coverage": level, "rejection": "max"}
    return (goals | dict.fromkeys(_SIZES, "min") | dict.fromkeys(_DEVIATIONS, 0.0)).get(measure)


def nominal(measure: str, level: float) -> float | None:
    """The value that a flawless method has; for rejection, when the null holds."""
    goal = {"rejection": 1 - level, "relative_precision_pct": 0.0}.get(measure, default_goal(measure, level))
    return None if isinstance(goal, str) else goal
