"""What a method and the truth may return, checked and brought into one shape."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.rows import MEASURED_OUTPUTS
from mcstudy.study.values import SCALARS
from mcstudy.truth import SimulatedTruth

Label = str | int | float | None
_NUMERIC = (*MEASURED_OUTPUTS, "truth")
_SHARED_BY_TARGETS = ("df", "truth")


class BadOutput(Exception):
    """Completes the sentence "<function> returned ..."."""


@dataclass(frozen=True)
class Outputs:
    """Arrays of shape (replications, variants, targets), float64 or, for text, object."""

    labels: tuple[Label, ...]
    targeted: dict[str, NDArray[Any]]
    untargeted: dict[str, NDArray[Any]]  # the last axis has length 1

    def of_variant(self, position: int) -> "Outputs":
        one = slice(position, position + 1)
        targeted, untargeted = (
            {name: a[:, one] for name, a in own.items()} for own in (self.targeted, self.untargeted)
        )
        return Outputs(self.labels, targeted, untargeted)

    @property
    def row_labels(self) -> tuple[Label, ...]:
        return (*self.labels, None) if self.untargeted or not self.labels else self.labels


def block_outputs(value: Any, rows: int, grid: tuple[int, ...]) -> Outputs:
    """Check a block's outputs; `grid` holds the lengths of the method's Grid parameters."""
    mapping = _as_mapping(value)
    labels = _labels(mapping["target"]) if "target" in mapping else ()
    arrays = {name: _array(name, item) for name, item in mapping.items() if name != "target"}
    if "target" in mapping and not labels:  # as when a selection picks nothing
        arrays = {name: array for name, array in arrays.items() if array.size}
    full, variants = (rows, *grid), math.prod(grid)
    by_target = {name for name, array in arrays.items() if labels and array.ndim > len(full)}
    if labels and not by_target:
        raise BadOutput(f"{len(labels)} targets, but no output with a last axis for them")
    outputs = Outputs(labels, {}, {})
    for name, array in arrays.items():
        targeted = name in by_target or (name in _SHARED_BY_TARGETS and "estimate" in by_target)
        if grid and "estimate" in by_target and name in _NUMERIC and array.ndim == 2:
            raise BadOutput(
                f"{name!r} with one axis, which could be the Grid's or the targets'; give it both"
            )
        shape = (*full, len(labels)) if targeted else full
        if array.shape != shape:
            array = _spread(name, array, shape, grid)
        (outputs.targeted if targeted else outputs.untargeted)[name] = array.reshape(rows, variants, -1)
    return outputs


def plain_outputs(values: Mapping[int, Any], grid: tuple[int, ...]) -> Iterator[tuple[list[int], Outputs]]:
    """Stack the replications that have the same outputs and targets."""
    if all(isinstance(value, float) for value in values.values()):
        if values:
            yield list(values), block_outputs(np.array(list(values.values())), len(values), grid)
        return
    for (labels, *names), mappings in _by_shape(values).items():
        block = {name: labels if name == "target" else [m[name] for m in mappings.values()] for name in names}
        yield list(mappings), block_outputs(block, len(mappings), grid)


def _by_shape(values: Mapping[int, Any]) -> Mapping[Any, Mapping[int, Mapping[str, Any]]]:
    """The values as mappings, by their targets and the names of their outputs."""
    if set(map(type, values.values())) == {dict}:
        names, *others = set(map(tuple, values.values()))
        if not others and "target" not in names:  # as a rule; it saves looking at each
            return {((), *names): values}
    alike: dict[Any, dict[int, Mapping[str, Any]]] = {}
    for replication, value in values.items():
        mapping = _as_mapping(value)
        labels = _labels(mapping["target"]) if "target" in mapping else ()
        alike.setdefault((labels, *mapping), {})[replication] = mapping
    return alike


def is_no_result(value: Any) -> bool:
    """A bare None or NaN, as returned when a fit fails, whatever shape the method's results have."""
    estimate = value.get("estimate", 0.0) if type(value) is dict else value
    if isinstance(estimate, float) and estimate == estimate:
        return False
    return all(_item(item) is None for item in (value.values() if type(value) is dict else [value]))


def true_values(truth: Any, labels: Sequence[Label]) -> dict[str, NDArray[np.float64]]:
    """The columns `truth` and perhaps `truth_mcse`, one value for each label; `[None]` is no target."""
    if isinstance(truth, SimulatedTruth):
        return {"truth": _by_label(truth.value, labels), "truth_mcse": _by_label(truth.mcse, labels)}
    if hasattr(truth, "items") and any(isinstance(item, SimulatedTruth) for _, item in truth.items()):
        parts = {k: v if isinstance(v, SimulatedTruth) else SimulatedTruth(v, 0.0) for k, v in truth.items()}
        value, mcse = ({k: getattr(v, field) for k, v in parts.items()} for field in ("value", "mcse"))
        return {"truth": _by_label(value, labels), "truth_mcse": _by_label(mcse, labels)}
    return {"truth": _by_label(truth, labels)}


def _by_label(truth: Any, labels: Sequence[Label]) -> NDArray[np.float64]:
    if isinstance(truth, float):
        return np.full(len(labels), truth)
    if hasattr(truth, "items"):
        # A misspelt label leaves a target without a value and a value without a target.
        keys = [key for key, _ in truth.items()]
        if labels[0] is not None and set(labels) - set(keys) and set(keys) - set(labels):
            raise BadOutput(f"values for {keys} (None marks one without), but the targets are {list(labels)}")
        truth = [truth.get(label) for label in labels]
    values = _array("truth", truth)
    if values.ndim and labels[0] is None:
        return values.ravel() if values.size == 1 else np.array([np.nan])
    if values.shape not in ((), (len(labels),)):
        raise BadOutput(f"an array of shape {values.shape} for {len(labels)} targets")
    return np.broadcast_to(values, len(labels))


def _as_mapping(value: Any) -> Mapping[str, Any]:
    if type(value) is dict:
        return value
    if isinstance(value, np.ndarray):
        return {"estimate": value}
    if hasattr(value, "_asdict"):
        return value._asdict()
    if hasattr(value, "items") and all(isinstance(key, str) for key, _ in value.items()):
        return dict(value.items())
    return {"estimate": value}


def _labels(target: Any) -> tuple[Label, ...]:
    if isinstance(target, str) or not hasattr(target, "__len__"):
        raise BadOutput(f"the target {target!r}; `target` must be a list of labels")
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in target)
    if not all(type(label) in (str, int, float) and label == label for label in labels):
        raise BadOutput("a `target` that is not one flat list of texts or numbers, shared by the block")
    if len(set(labels)) < len(labels):
        raise BadOutput(f"the same target twice in {list(labels)}")
    return labels


def _array(name: Any, value: Any) -> NDArray[Any]:
    if not isinstance(name, str) or not name:
        raise BadOutput(f"an output named {name!r}; names must be text")
    try:
        array = value.astype(float).filled(np.nan) if hasattr(value, "filled") else np.asarray(value)
    except ValueError:
        raise BadOutput(f"{name!r} in shapes that differ; for several values add `target`") from None
    if array.dtype.kind in "fiub":
        return array.astype(np.float64)
    if array.dtype.kind == "U":  # NumPy spells out the numbers and NaN that stand among texts
        array = np.asarray(value, object)
    array = np.fromiter(map(_item, array.ravel().tolist()), object).reshape(array.shape)
    items = [item for item in array.flat if item is not None]
    if name not in _NUMERIC and any(isinstance(item, str) for item in items):
        if not all(isinstance(item, str) for item in items):
            raise BadOutput(f"{name!r} as text in some replications and as a number in others")
        return array
    for item in items:
        if not isinstance(item, SCALARS) or not hasattr(item, "__float__"):
            wanted = "a number" if name in _NUMERIC else "a number or text"
            raise BadOutput(f"a {type(item).__name__} as {name!r}, which must be {wanted}")
    return array.astype(np.float64)


def _item(value: Any) -> Any:
    """None for what stands for no value: NaN, pandas' NA, or the root of a negative number."""
    if isinstance(value, complex):
        return None if value.imag else value.real
    is_missing = type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)
    return None if is_missing else value


def _spread(name: str, array: NDArray[Any], shape: tuple[int, ...], grid: tuple[int, ...]) -> NDArray[Any]:
    """Repeat an output along the axes that it does not depend on, where that can only mean one thing."""
    is_constant = array.ndim == 0 or array.shape in (shape[:1], shape[: 1 + len(grid)])
    if is_constant and name != "estimate":
        return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)
    if array.shape[:1] != shape[:1]:
        raise BadOutput(
            f"{name!r} with shape {array.shape} for a block of {shape[0]} replications; "
            "it needs a leading replication axis (is `axis=-1` missing?)"
        )
    advice = "one axis for each Grid parameter, then one for `target`" if grid else "one value per `target`"
    raise BadOutput(f"{name!r} with shape {array.shape[1:]} for one replication, not {shape[1:]}: {advice}")
