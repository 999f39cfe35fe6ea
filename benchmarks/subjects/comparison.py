"""A plain study whose variants cost less than handing them their data."""

from typing import Any

from mcstudy import Study

study = Study()


@study.generate
def draw(rng: Any, n: int = 20) -> dict[str, Any]:
    x = rng.normal(size=n)
    return {"x": x, "y": x + rng.normal(size=n)}


@study.method
def shrunken(data: Any, k: float = 1.0) -> dict[str, float]:
    x, y = data["x"], data["y"]
    precision = x @ x
    return {"estimate": k * (x @ y) / precision, "se": k / precision**0.5}


@study.truth
def truth() -> float:
    return 1.0
