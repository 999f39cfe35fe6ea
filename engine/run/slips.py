"""Catching vectorized functions in which one replication's result depends on its neighbours."""

import contextlib
import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from mcstudy.errors import StudyError
from mcstudy.run.calls import Node
from mcstudy.run.scenario import Scenario
from mcstudy.run.tasks import Failure
from mcstudy.study.values import SCALARS, leaves, take

T = TypeVar("T")
_CANDIDATES, _MOST_OPTIONS, _MOST_NUMBERS = 2000, 50, 12
_HUGE_DATA, _VALUES_AT_ONCE = 2_000_000, 100_000
_PRIMES = [n for n in range(2, 500) if all(n % d for d in range(2, n))]
# A slip changes only some of a test's decisions, so outputs with few values need many rows to show it.
_DISCRETE_VALUES, _SECONDS = 300, 0.5


def covering(items: Sequence[T], values_of: Callable[[T], Mapping[str, Any]]) -> list[T]:
    """A few items that between them try every option, and then as many numbers as there is room for."""
    if len(items) > _CANDIDATES:  # at random, since any stride can fall in step with an axis of the grid
        items = [items[0], *random.Random(0).sample(items, _CANDIDATES), items[-1]]
    values = [values_of(item) for item in items]
    seen: set[tuple[str, str]] = set()
    chosen: dict[int, T] = {}
    for options_only in (True, False):
        for i in (0, len(items) - 1, *range(len(items))):
            features = {(name, repr(value)): type(value) in (int, float) for name, value in values[i].items()}
            is_new = any(
                key not in seen for key, is_number in features.items() if not (options_only and is_number)
            )
            if (is_new or not chosen) and len(chosen) < (_MOST_OPTIONS if options_only else _MOST_NUMBERS):
                seen.update(features)
                chosen[i] = items[i]
    return list(chosen.values())


def check_for_slips(scenario: Scenario, methods: Iterable[Node]) -> None:
    """Compare each vectorized function's rows in a block, in a smaller block and alone."""
    nodes = list(dict.fromkeys(node for method in methods for node in method.vectorized()))
    if not nodes or scenario.wiring.block_size == 1:
        return
    if scenario.data_size > _HUGE_DATA:
        scenario.enter(range(2))
        with contextlib.suppress(MemoryError):  # the run itself holds one data set at a time
            for node in nodes:
                _compare(scenario, node, 1)
        return
    scenario.enter(range(1))
    lengths = {
        length
        for node in nodes
        for source in (node, *node.inputs.values())
        for length in _lengths(scenario, source)
    }
    small, large = [size for size in _PRIMES if size not in lengths][:2]
    deadline, first = None, 0
    while nodes and time.perf_counter() < (deadline or np.inf):
        scenario.enter(range(first, first + large))
        first += large
        fewest = {node: _compare(scenario, node, small) for node in nodes}
        nodes = [node for node in nodes if fewest[node] * first < _DISCRETE_VALUES]
        deadline = deadline or time.perf_counter() + _SECONDS


def _lengths(scenario: Scenario, node: Node) -> set[int]:
    result = scenario.evaluate(node, scenario.block)
    found = leaves([result.shared, result.stacked, list(result.each.values()), node.arguments])
    return {
        length for leaf in found for length in (leaf,) * (type(leaf) is int) or getattr(leaf, "shape", ())
    }


def _compare(scenario: Scenario, node: Node, small: int) -> float:
    """Returns the fewest values per replication among the outputs that are whole numbers."""
    block = scenario.block
    result = scenario.evaluate(node, block)
    if result.errors or result.each:  # it was computed row by row; try the next block
        return 10
    inputs = [scenario.evaluate(source, block) for source in node.inputs.values()]
    numbers = _numbers([(each.shared, each.stacked, list(each.each.values())) for each in inputs])
    input_scale = max((np.abs(array).max() for array in numbers if array.size), default=1.0)
    tolerances = [_rounding(leaf, input_scale) for leaf in leaves(result.stacked, public=True)]
    for piece in dict.fromkeys([block[-small:], *(block[i : i + 1] for i in range(len(block)))]):
        alone = scenario.call_block(node, piece)
        together = take(result.stacked, slice(piece.start - block.start, piece.stop - block.start))
        if isinstance(alone, Failure) and alone.is_out_of_memory:
            continue
        if isinstance(alone, Failure):
            problem = f"it works on a block of {len(block)} but not of {len(piece)} ({alone.message})"
        elif not _agree(alone, together, tolerances):
            problem = f"a replication's result differs between blocks of {len(block)} and {len(piece)}"
        else:
            continue
        raise StudyError(
            f"{node.wired.function.place} is vectorized, but {problem}; "
            "look for a missing `axis=-1` or `[..., None]`, or a draw that does not come from `rng`"
        )
    arrays = [leaf for leaf in leaves(result.stacked) if isinstance(leaf, np.ndarray) and leaf.size]
    return min((array.size / len(block) for array in arrays if _is_discrete(array)), default=np.inf)


def _is_discrete(array: Any) -> bool:
    some = _thinned(array)
    return array.dtype.kind != "f" or np.array_equal(some, some.round(), equal_nan=True)


def _thinned(array: Any) -> Any:
    """Some values from all over a large array: enough to judge its scale, in little memory."""
    return array.flat[:: array.size // _VALUES_AT_ONCE | 1]


def _numbers(value: Any) -> list[Any]:
    arrays = [_thinned(np.asarray(leaf)) for leaf in leaves(value) if isinstance(leaf, np.ndarray | float)]
    return [array[np.isfinite(array)] for array in arrays if array.dtype.kind in "fc"]


def _rounding(output: Any, input_scale: float) -> float:
    """How far rounding may move an output. A slip moves it by a good share of its spread."""
    if not (finite := _numbers(output)) or not finite[0].size:
        return 0.0
    values = finite[0].astype(complex)
    # A method's outputs are float64 by now, whatever precision they were computed in.
    with np.errstate(over="ignore"):
        is_single = np.array_equal(values, values.astype(np.complex64)) and not _is_discrete(finite[0])
    eps = float(np.finfo(np.float32 if is_single else np.float64).eps)
    # An ill-conditioned fit or an iteration may lose half the digits; a sum of residuals is all rounding.
    spread, scale = np.abs(values - values[0]).max(), max(np.abs(values).max(), input_scale)
    return 10 * eps**0.5 * spread + eps**0.8 * scale


def _agree(this: Any, that: Any, tolerances: list[float]) -> bool:
    these, those = list(leaves(this, public=True)), list(leaves(that, public=True))
    return len(these) == len(those) and all(map(_same, these, those, tolerances))


def _same(this: Any, that: Any, tolerance: float) -> bool:
    if not isinstance(this, (np.ndarray, *SCALARS)):
        return True
    this, that = np.asarray(this), np.asarray(that)
    if this.shape != that.shape:
        return False
    pieces = (slice(i, i + _VALUES_AT_ONCE) for i in range(0, this.size, _VALUES_AT_ONCE))
    return all(_same_values(this.flat[piece], that.flat[piece], tolerance) for piece in pieces)


def _same_values(this: Any, that: Any, tolerance: float) -> bool:
    if {this.dtype.kind, that.dtype.kind} <= set("fciu"):
        return np.allclose(this, that, rtol=0, atol=tolerance, equal_nan=True)
    if this.dtype.hasobject:  # texts are compared; other objects have no known equality
        return all(a == b for a, b in zip(this, that, strict=True) if isinstance(a, str))
    return this.dtype.kind == "V" or np.array_equal(this, that)
