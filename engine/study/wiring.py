"""Reading a study's signatures: what each function gets, and which parameters belong where."""

import dataclasses
import inspect
import typing
from dataclasses import dataclass
from typing import Any

from mcstudy import rows
from mcstudy.errors import StudyError
from mcstudy.study.coercion import is_data
from mcstudy.study.declaration import Function, Study
from mcstudy.study.parameters import REQUIRED, Parameter

RUN_SETTINGS = ("replications", "seed", "jobs", "out", "methods", "backend", "timeout", "shard", "until")
CONFIG_KEYS = ("study", "params", "sweep", "scenarios")
RESULT_COLUMNS = (
    *rows.IDENTITY_COLUMNS,
    *rows.MEASURED_OUTPUTS,
    *rows.TRUTH_COLUMNS,
    *rows.MESSAGE_COLUMNS,
    *rows.SUMMARY_COLUMNS,
)
_MAY_NAME = {
    "setup": ("setup",),
    "generate": ("setup",),
    "truth": ("setup",),
    "step": ("setup", "generate", "step"),
    "method": ("setup", "generate", "step"),
}
Parameters = dict[str, Parameter]


@dataclass(frozen=True)
class Wired:
    """A function with its arguments sorted into `rng`, other functions' results and parameters."""

    function: Function
    takes_rng: bool
    inputs: dict[str, "Wired"]
    named: Parameters  # those in its signature
    parameters: Parameters  # those, and its inputs'
    upstream: frozenset[str]  # its own name, and every function's that it needs
    grouped: bool
    needs_blocks: bool  # it or an input is vectorized


@dataclass(frozen=True)
class Wiring:
    functions: dict[str, Wired]  # inputs before their users
    generator: Wired | None
    truth: Wired | None
    scenario: Parameters
    variants: dict[str, Parameters]  # by method
    every: str | int | None
    block_size: int | None

    @property
    def parameter_names(self) -> list[str]:
        return list(dict.fromkeys(name for own in (self.scenario, *self.variants.values()) for name in own))

    def schemas(self, name: str) -> list[Parameter]:
        return [own[name] for own in (self.scenario, *self.variants.values()) if name in own]


def wire(study: Study) -> Wiring:
    functions: dict[str, Wired] = {}
    for function in study.functions.values():
        _wire(function, study, functions, ())
    by_role = {role: [w for w in functions.values() if w.function.role == role] for role in _MAY_NAME}
    if not by_role["method"]:
        raise StudyError("the study has no method; mark one with @study.method")
    scenario: Parameters = {}
    for wired in by_role["setup"] + by_role["generate"]:
        _absorb(scenario, wired.parameters, wired.function)
    for wired in functions.values():
        _absorb(
            scenario, {n: p for n, p in wired.named.items() if n in scenario}, wired.function, only_check=True
        )
    truth = next(iter(by_role["truth"]), None)
    for parameter in (*scenario.values(), *(truth.named.values() if truth else ())):
        if parameter.grid:
            raise StudyError(f"{parameter.name} cannot be a Grid here: only a step or a method takes one")
    variants = {
        wired.function.name: {n: p for n, p in wired.parameters.items() if n not in scenario}
        for wired in by_role["method"]
    }
    if truth:
        claimed = set(scenario).union(*variants.values())
        for own in variants.values():
            own.update({n: p for n, p in truth.named.items() if n not in claimed})
    generator = next(iter(by_role["generate"]), None)
    return Wiring(functions, generator, truth, scenario, variants, _every(by_role["setup"]), study.block_size)


def _wire(function: Function, study: Study, done: dict[str, Wired], waiting: tuple[str, ...]) -> Wired:
    if function.name in waiting:
        raise StudyError(f"functions need each other in a circle: {' → '.join((*waiting, function.name))}")
    if function.name in done:
        return done[function.name]
    sources = {
        "data" if other.role == "generate" else other.name: other
        for other in study.functions.values()
        if other.role == "generate" or (other.role in ("setup", "step") and other is not function)
    }
    arguments = _arguments(function)
    inputs, named = {}, {}
    for name, (annotation, default) in arguments.items():
        if name in sources:
            if sources[name].role not in _MAY_NAME[function.role]:
                advice = "; return `truth` from the method instead" if function.role == "truth" else ""
                raise StudyError(
                    f"the {function.role} function {function.place} cannot name {name!r}{advice}"
                )
            inputs[name] = _wire(sources[name], study, done, (*waiting, function.name))
        elif name == "data":
            raise StudyError(f"{function.place} names `data`, but no function is marked @study.generate")
        elif name != "rng" and (default is REQUIRED or is_data(default)):
            _check_name(name, function)
            named[name] = Parameter.of(name, annotation, default)
    parameters = dict(named)
    for source in inputs.values():
        _absorb(parameters, source.parameters, function)
    if isinstance(function.every, str):
        _check_name(function.every, function)
        _absorb(parameters, {function.every: Parameter(function.every, int)}, function)
    upstream = frozenset({function.name}).union(*(source.upstream for source in inputs.values()))
    grouped = function.every is not None or any(source.grouped for source in inputs.values())
    blocks = function.role != "setup" and (
        function.vectorized or any(w.needs_blocks for w in inputs.values())
    )
    done[function.name] = Wired(
        function, "rng" in arguments, inputs, named, parameters, upstream, grouped, blocks
    )
    return done[function.name]


def _arguments(function: Function) -> dict[str, tuple[Any, Any]]:
    namespace = getattr(inspect.unwrap(function.python), "__globals__", {})
    arguments = {}
    for name, argument in inspect.signature(function.python).parameters.items():
        if argument.kind not in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
            raise StudyError(f"{function.place} must take each argument by name, which {argument} does not")
        annotation = argument.annotation
        if isinstance(annotation, str):
            # One at a time: the annotation of `data` may name a type that only a type checker imports.
            holder = type("holder", (), {"__annotations__": {name: annotation}})
            try:
                annotation = typing.get_type_hints(holder, namespace, include_extras=True)[name]
            except (NameError, TypeError, SyntaxError):
                annotation = REQUIRED
        arguments[name] = (annotation, argument.default)
    return arguments


def _check_name(name: str, function: Function) -> None:
    if name in RUN_SETTINGS + CONFIG_KEYS + RESULT_COLUMNS:
        taken = "result column" if name in RESULT_COLUMNS and name != "seed" else "run setting"
        raise StudyError(
            f"parameter {name!r} of {function.place} collides with the {taken} {name!r}; rename it"
        )


def _absorb(into: Parameters, others: Parameters, function: Function, only_check: bool = False) -> None:
    """Add `others`; where both declare a parameter, one may leave out its type or default."""
    for name, other in others.items():
        known = into.get(name, other)
        if known is not other:
            other = _joined(known, other, function)
        if not only_check or other.grid:
            into[name] = other


def _joined(first: Parameter, second: Parameter, function: Function) -> Parameter:
    typed, other = sorted((first, second), key=lambda p: (not p.grid, p.annotation is Any, p.inferred))
    defaults = [parameter.default for parameter in (first, second) if parameter.default is not REQUIRED]
    if (
        other.annotation is not Any
        and not other.inferred
        and (typed.kind, typed.grid) != (other.kind, other.grid)
    ):
        raise StudyError(f"{function.place} and a function it depends on give {first.name} different types")
    if len(defaults) == 2 and not typed.grid and typed.coerce(defaults[0]) != typed.coerce(defaults[1]):
        raise StudyError(
            f"{first.name} has two defaults, {defaults[0]!r} and {defaults[1]!r}, where {function.place} "
            "uses it; keep one"
        )
    return dataclasses.replace(typed, default=defaults[0] if defaults else REQUIRED)


def _every(setups: list[Wired]) -> str | int | None:
    sizes = {wired.function.every for wired in setups} - {None}
    if len(sizes) > 1:
        raise StudyError(f"all setups must share one `every`, not {' and '.join(sorted(map(repr, sizes)))}")
    return sizes.pop() if sizes else None
