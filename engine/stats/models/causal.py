"""Structural causal models: sampling, interventions and simulated truths."""

import copy
import graphlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import mcstudy.random
from mcstudy.errors import unknown
from mcstudy.random import Rng, resolve
from mcstudy.truth import SimulatedTruth

Function = Callable[..., Any]
Values = dict[str, Any]
_FOR_NOISES = {"rng", "size"}
_LEAST_BATCHES, _LARGEST_BATCH = 200, 16_000


class _Counting(np.ndarray):
    """Binary variables and comparisons add as numbers: NumPy would take `a + m` for an OR."""

    def _counted(self) -> Any:
        return self.astype(int) if self.dtype == bool else self

    def __add__(self, other: Any) -> Any:
        return np.add(self._counted(), other)

    def __radd__(self, other: Any) -> Any:
        return np.add(other, self._counted())

    def __sub__(self, other: Any) -> Any:
        return np.subtract(self._counted(), other)

    def __rsub__(self, other: Any) -> Any:
        return np.subtract(other, self._counted())

    def __array_wrap__(self, array: Any, _context: Any = None, return_scalar: bool = False, /) -> Any:
        """A sum or a mean is a number, as it is for a plain array."""
        return array[()] if return_scalar and array.dtype != bool else array.view(_Counting)


@dataclass(frozen=True)
class _Wired:
    """A function that gets what it names."""

    label: str
    function: Function
    names: tuple[str, ...]
    optional: frozenset[str]

    @classmethod
    def of(cls, label: str, function: Function) -> "_Wired":
        if not callable(function):
            raise ValueError(f"{label} must be a function, not {function!r}")
        arguments = inspect.signature(function).parameters
        optional = frozenset(name for name, each in arguments.items() if each.default is not each.empty)
        return cls(label, function, tuple(arguments), optional)

    def __call__(self, known: Values) -> Any:
        given = {}
        for name in self.names:
            if name in known:
                each = known[name]
                given[name] = each.view(_Counting) if type(each) is np.ndarray else each
            elif name not in self.optional:
                raise unknown("noise, variable or given parameter", name, known, self.label)
        value = np.asarray(self.function(**given)).view()
        value.setflags(write=False)  # `u += w` in an equation would change the noise of every other world
        return value


class CausalModel:
    """Noises, which draw, and equations, which are deterministic. Each function gets what it names.

    A noise names `rng`, `size`, earlier noises and parameters. An equation names noises, other variables,
    in any order, and parameters. Any other name is a parameter, given as a keyword to the methods.

    >>> model = CausalModel(
    ...     noises={"u": lambda rng, size: rng.normal(size=size)},
    ...     equations={"a": lambda u: u > 0, "y": lambda a, u, effect: effect * a + u},
    ... )
    >>> treated = model.do(a=1).sample(100, rng=1, effect=2)
    """

    def __init__(self, noises: Mapping[str, Function], equations: Mapping[str, Function]) -> None:
        if taken := (noises.keys() & equations.keys()) | (_FOR_NOISES & {*noises, *equations}):
            raise ValueError(
                f"the name {min(taken)!r} has two meanings: noise, variable, rng and size are distinct"
            )
        self._noises = {name: _Wired.of(f"noise {name}", each) for name, each in noises.items()}
        for place, noise in enumerate(self._noises.values()):
            if later := {*list(noises)[place:], *equations} & set(noise.names):
                raise ValueError(f"{noise.label} names {min(later)!r}, but may depend only on earlier noises")
        # A variable's steps are its equation and then any interventions, each given the value so far.
        self._steps: dict[str, tuple[Any, ...]] = {
            name: (_Wired.of(f"equation {name}", each),) for name, each in equations.items()
        }
        self._wire()

    def _wire(self) -> None:
        parents: dict[str, list[str]] = {name: [] for name in self._steps}
        named = {name for noise in self._noises.values() for name in noise.names}
        for name, steps in self._steps.items():
            for step in (step for step in steps if isinstance(step, _Wired)):
                if _FOR_NOISES & set(step.names):
                    raise ValueError(
                        f"{step.label} cannot name rng or size: declare what it draws as a noise"
                    )
                named.update(step.names)
                parents[name] += [
                    each for each in step.names if each in parents and (each != name or step is steps[0])
                ]
        try:
            self._order = tuple(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            raise ValueError(f"the equations form a cycle: {' → '.join(error.args[1])}") from None
        self._parameters = named - {*_FOR_NOISES, *self._noises, *self._steps}

    def _check(self, parameters: Values, others: Iterable[str] = ()) -> None:
        for name in parameters.keys() - self._parameters:
            if name in self._steps or name in self._noises:
                raise ValueError(f"{name!r} is not a parameter: to set a variable, use do({name}=...)")
            if name not in others:
                raise unknown("parameter", name, self._parameters, "the model")

    def do(self, /, **interventions: Any) -> "CausalModel":
        """Set variables to values, or by functions; one that names its own variable gets the old value."""
        changed = copy.copy(self)
        changed._steps = dict(self._steps)
        for name, value in interventions.items():
            if name not in self._steps:
                raise unknown("variable", name, self._steps, "do")
            changed._steps[name] += (_Wired.of(f"do({name})", value) if callable(value) else np.array(value),)
        changed._wire()
        return changed

    def noise(self, size: int, rng: Rng = None, **parameters: Any) -> Values:
        """Every noise for `size` units, drawn in the order of declaration whatever the interventions."""
        self._check(parameters)
        return self._drawn(size, resolve(rng), parameters)

    def _drawn(self, size: int, rng: Any, parameters: Values) -> Values:
        known = {**parameters, "rng": rng, "size": size}
        for name, noise in self._noises.items():
            known[name] = noise(known)
        return {name: known[name] for name in self._noises}

    def solve(self, noise: Mapping[str, Any], /, **parameters: Any) -> Values:
        """Every variable, given the noises. The arrays are read-only."""
        self._check(parameters)
        known = self._solved(noise, parameters)
        return {name: known[name] for name in self._steps}

    def _solved(self, noise: Mapping[str, Any], fixed: Values) -> Values:
        """`fixed` holds the parameters, and any variables that need no solving."""
        known = {**fixed, **noise}
        for name in self._order:
            if name in fixed:
                continue
            equation, *interventions = self._steps[name]
            known[name] = equation(known)
            for step in interventions:
                known[name] = _in_place_of(known[name], step(known) if isinstance(step, _Wired) else step)
        return known

    def _constants(self, known: Values) -> Values:
        return {name: known[name] for name, steps in self._steps.items() if not isinstance(steps[-1], _Wired)}

    def sample(self, size: int, rng: Rng = None, **parameters: Any) -> Values:
        """Every variable for `size` units: a data set, or a block of them if `rng` draws blocks."""
        return self.solve(self.noise(size, rng, **parameters), **parameters)

    def truth(
        self,
        of: str | Function,
        rng: Rng = None,
        *,
        do: Mapping[str, Any] | None = None,
        versus: Mapping[str, Any] | None = None,
        given: str | Function | None = None,
        draws: int = 2_000_000,
        **parameters: Any,
    ) -> SimulatedTruth:
        """The mean of `of` under `do`, less that under `versus`, among units that naturally meet `given`.

        `of` and `given` are a variable's name or a function of variables. All worlds share their noise.
        The standard error comes from independent batches of units, so memory does not grow with `draws`.
        """
        source, outcome = resolve(rng), self._quantity("of", of)
        condition = self._quantity("given", given or (lambda: True))
        if not isinstance(source, np.random.Generator):
            raise ValueError("truth needs a seed or a plain Generator: call it from @study.truth or a setup")
        if not _LEAST_BATCHES <= draws < math.inf:
            raise ValueError(f"draws must be at least {_LEAST_BATCHES}, not {draws!r}")
        worlds = [self.do(**each) for each in ([do or {}] if versus is None else [do or {}, versus])]
        self._check(
            parameters, {*outcome.names, *condition.names}.union(*(world._parameters for world in worlds))
        )
        batches = max(_LEAST_BATCHES, math.ceil(draws / _LARGEST_BATCH))
        source = mcstudy.random.VectorizedGenerator(source)
        size, totals, counts = math.ceil(draws / batches), [], []
        fixed = [parameters for _ in worlds]
        for batch in range(batches):
            noise = self._drawn(size, source, parameters)
            solved = [world._solved(noise, own) for world, own in zip(worlds, fixed, strict=True)]
            if batch == 0:  # a variable that is set to a value needs its equation only for its shape and type
                fixed = [parameters | each._constants(own) for each, own in zip(worlds, solved, strict=True)]
            first, *second = (_per_unit(outcome, known, size) for known in solved)
            values = np.subtract(first, second[0], dtype=float) if second else first
            if given is not None:
                values = values[_as_mask(_per_unit(condition, self._solved(noise, parameters), size))]
            totals.append(values.sum(axis=0, dtype=float))
            counts.append(len(values))
        return _ratio_of_sums(np.array(totals), np.array(counts))

    def _quantity(self, label: str, quantity: str | Function) -> _Wired:
        if not isinstance(quantity, str):
            return _Wired.of(label, quantity)
        return _Wired(label, lambda **known: known[quantity], (quantity,), frozenset())


def _in_place_of(natural: Any, value: Any) -> Any:
    """`value` in the variable's shape. A single value keeps the type if it can, so `~a` survives do(a=1)."""
    if value.ndim == 0 and natural.dtype.kind in "bif" and value.dtype.kind in "bif" and np.isfinite(value):
        value = value.astype(natural.dtype) if value.astype(natural.dtype) == value else value
    return np.broadcast_to(value, np.broadcast_shapes(natural.shape, value.shape))


def _per_unit(quantity: _Wired, known: Values, size: int) -> Any:
    values = quantity(known)
    if values.shape[:1] != (size,):
        raise ValueError(
            f"{quantity.label} must give a value for each of {size} units, not shape {values.shape}"
        )
    return values


def _as_mask(values: Any) -> Any:
    mask = values.astype(bool)
    if mask.ndim > 1 or (mask != values).any():
        raise ValueError("given must be true or false for each unit")
    return mask


def _ratio_of_sums(totals: Any, counts: Any) -> SimulatedTruth:
    if np.count_nonzero(counts) < 30:
        raise ValueError(f"given holds for only {counts.sum()} units: widen the condition or raise draws")
    if not np.isfinite(totals).all():
        raise ValueError("of is NaN or infinite for some units")
    mean = totals.sum(axis=0) / counts.sum()
    residuals = totals - np.multiply.outer(counts, mean)
    return SimulatedTruth(mean, residuals.std(axis=0, ddof=1) * math.sqrt(len(counts)) / counts.sum())
