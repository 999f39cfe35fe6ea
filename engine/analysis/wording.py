"""What each measure is called in prose."""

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


def title(measure: str) -> str:
    of_output = re.sub("^sd_", "SD of ", re.sub("^mean_", "Mean of ", label(measure)))
    return _TITLES.get(measure, of_output)
