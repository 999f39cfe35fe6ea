"""R's values in tests/reference, as pytest cases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).parents[1] / "reference"


def cases(topic, *kinds, folder=FOLDER):
    """For `pytest.mark.parametrize("case", cases("linear", "lm"))`."""
    found = json.loads((folder / f"{topic}.json").read_text())["cases"]
    chosen = [pytest.param(case, id=case["id"]) for case in found if case["kind"] in kinds]
    assert chosen, f"no {kinds} in {topic}"
    return chosen


def table(case, folder=FOLDER):
    """The rows that R used, with factor levels in R's order."""
    params = case["params"]
    frame = pd.read_csv(folder / case["data"], engine="pyarrow").iloc[: params.get("head")]
    if params.get("drop_na"):
        frame = frame.dropna()
    levels = params.get("factors", {})
    return frame.astype({name: pd.CategoricalDtype(order) for name, order in levels.items()})


def assert_matches(case, field, got, want=None):
    """Compare with `case["expected"][field]` at the case's own tolerance; null must be NaN."""
    tolerance = case["tol"].get("fields", {}).get(field, case["tol"])
    want = np.array(case["expected"][field] if want is None else want, dtype=float)
    assert np.shape(got) == want.shape, f"{field}: shape {np.shape(got)}, expected {want.shape}"
    np.testing.assert_allclose(got, want, rtol=tolerance["rtol"], atol=tolerance["atol"], err_msg=field)
