"""Fingerprints of functions that have no file to read, as in a notebook: their bytecode and all it names."""

import dis
import enum
import functools
import importlib
import io
import pickle
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np
from joblib.hashing import NumpyHasher

from mcstudy.errors import StudyError, describe
from mcstudy.random.global_state import SHARED_GENERATORS, shared_name
from mcstudy.study.declaration import Function, Study
from mcstudy.study.fingerprint import Fingerprint
from mcstudy.tracebacks import is_library

_NAMED_IN_TEXT = re.compile(r"\b([^\W\d]\w*)[.(]|@(\w+)")  # as in "y ~ np.log(f(x))" and "x > @cut"
_CLASS_BOOKKEEPING = {"__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "_abc_impl"}


class LiveCode:
    """Digests the functions of one study, and collects the modules that they import."""

    def __init__(self, study: Study) -> None:
        self.modules: set[str] = set()
        self.homes = {study.module, "__main__"}
        self.constants: dict[str, dict[str, Any]] = {}  # of the user's other modules, which may have been set
        self.named_in_text: dict[str, dict[str, Any]] = {}  # by function: globals that its formulas use
        for function in study.functions.values():
            home = getattr(function.python, "__module__", None) or "__main__"
            if not is_library(getattr(sys.modules.get(home), "__file__", None) or ""):
                self.homes.add(home)

    def fingerprint(self, function: Function) -> Fingerprint:
        """The function itself, and each global that it or its helpers read."""
        found: Fingerprint = {}
        namespace = getattr(function.python, "__globals__", {})
        namespace = namespace if namespace.get("__name__") in self.homes else {}
        # A formula may also come as a parameter, where it cannot be seen from here.
        self.named_in_text[function.name] = {name: value for name, value in namespace.items() if value is np}
        waiting = {function.name: (function.role, function.vectorized, function.every, function.call)}
        while waiting:
            name, value = waiting.popitem()
            hasher = _Hasher(self)
            try:
                found[name] = hasher.hash(value)
            except (pickle.PicklingError, TypeError, ValueError) as error:
                raise unsendable(f"{function.place}, through {name},", error) from None
            in_text = {word: namespace[word] for word in sorted(hasher.words) if word in namespace}
            self.named_in_text[function.name] |= in_text
            for other, item in (hasher.globals | in_text).items():
                label = f"global {other}" if other == function.name else other
                if label not in found:
                    waiting[label] = item
        return found

    def pickled(self, study: Study) -> bytes:
        """The study with its own modules' code by value, since a worker cannot import that."""
        homes = self.homes - cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in homes if name in sys.modules]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(stream := io.BytesIO(), self.homes).dump(
                _Rebuilt(study, self.named_in_text, self.constants)
            )
            return stream.getvalue()
        except (pickle.PicklingError, TypeError) as error:
            raise unsendable("the study", error) from None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class _Rebuilt:
    """Unpickles as the study, with the globals that pickling its functions leaves out."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self.arguments


def _rebuild(study: Study, named: dict[str, dict[str, Any]], constants: dict[str, dict[str, Any]]) -> Study:
    for name, values in named.items():
        getattr(study.functions[name].python, "__globals__", {}).update(values)
    for module, values in constants.items():
        vars(importlib.import_module(module)).update(values)
    return study


def _global_generator(name: str) -> Any:
    return SHARED_GENERATORS[name]


def unsendable(user: str, error: Exception) -> StudyError:
    problem = f"{user} uses an object that cannot be sent to a worker ({describe(error)[:200]})"
    return StudyError(f"{problem}; create it in a @study.setup")


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, homes: set[str]) -> None:
        super().__init__(stream)
        self.homes = homes

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ in self.homes:
            return _cached, (value.__wrapped__, value.cache_parameters())  # it pickles only by name
        if isinstance(value, functools.cached_property):  # it holds a lock before Python 3.12
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if name := shared_name(value):
            return _global_generator, (name,)
        return super().reducer_override(value)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Hasher(NumpyHasher):
    def __init__(self, code: LiveCode) -> None:
        super().__init__()
        self.code = code
        self.globals: dict[str, Any] = {}
        self.words: set[str] = set()
        self.seen: list[Any] = []

    def memoize(self, value: Any) -> None:
        """Only containers can hold themselves; whether two equal values are one object must not matter."""
        if not isinstance(value, tuple | frozenset):
            super().memoize(value)

    def save(self, value: Any) -> None:
        described = self._described(value)
        super().save(value if described is None else described)

    def _described(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, str):
            self.words.update(called or marked for called, marked in _NAMED_IN_TEXT.findall(value))
        if isinstance(value, Study) or shared_name(value):
            return (type(value).__name__,)
        if isinstance(value, functools.cached_property):
            return (value.func,)
        if isinstance(value, types.ModuleType):
            self.code.modules.add(value.__name__.partition(".")[0])
            return ("module", value.__name__, self._constants(vars(value)))
        if isinstance(value, types.CodeType):
            return tuple(_instructions(value))
        if isinstance(value, types.MappingProxyType):
            return tuple(value.items())
        if isinstance(value, property | staticmethod | classmethod):
            return (
                getattr(value, "fget", None),
                getattr(value, "fset", None),
                getattr(value, "__func__", None),
            )
        if type(value).__module__ == "mcstudy.numeric.callees":  # a release may compile a kernel differently
            return (value.py_func,)
        if not isinstance(value, type | types.FunctionType):
            if callable(value) and hasattr(value, "__wrapped__"):  # @njit, @functools.cache
                return (type(value).__name__, repr(getattr(value, "targetoptions", "")), value.__wrapped__)
            self.code.modules.add(str(type(value).__module__).partition(".")[0])
            return None
        is_importable = value.__module__ not in self.code.homes and "<" not in value.__qualname__
        if is_importable or any(value is other for other in self.seen):
            self.code.modules.add(str(value.__module__).partition(".")[0])
            constants = self._constants(getattr(value, "__globals__", {})) if is_importable else {}
            return (value.__module__ if is_importable else "", value.__qualname__, constants)
        self.seen.append(value)
        if isinstance(value, enum.EnumType):
            return tuple((name, getattr(value, name).value) for name in value.__members__)
        if isinstance(value, type):
            return (
                value.__bases__,
                [item for item in vars(value).items() if item[0] not in _CLASS_BOOKKEEPING],
            )
        return self._function(value)

    def _constants(self, namespace: dict[str, Any]) -> dict[str, Any]:
        file, name = namespace.get("__file__"), namespace.get("__name__", "")
        if not file or is_library(file) or name in self.code.homes or name.partition(".")[0] == "mcstudy":
            return {}
        found = {
            key: v for key, v in namespace.items() if type(v) in (bool, int, float, str) and key[:2] != "__"
        }
        self.code.constants[name] = found
        return found

    def _function(self, function: types.FunctionType) -> tuple[Any, ...]:
        namespace = function.__globals__ if function.__globals__.get("__name__") in self.code.homes else {}
        for instruction in _all_instructions(function.__code__):
            if instruction.opname == "IMPORT_NAME":
                self.code.modules.add(instruction.argval.partition(".")[0])
            elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and instruction.argval in namespace:
                self.globals[instruction.argval] = namespace[instruction.argval]
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        arguments = function.__code__.co_varnames[: function.__code__.co_argcount]
        choices = [each for each in function.__annotations__.values() if isinstance(each, enum.EnumType)]
        defaults = function.__defaults__, function.__kwdefaults__
        return (function.__code__, arguments, defaults, cells, choices, vars(function))


def _all_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _all_instructions(constant)


def _instructions(code: types.CodeType) -> Iterator[Any]:
    """The bytecode without what line breaks and docstrings add to it."""
    bytecode, position = dis.Bytecode(code), {}
    kept: list[dis.Instruction] = []
    for instruction in bytecode:
        position[instruction.offset] = len(kept)
        if instruction.opname not in ("NOP", "EXTENDED_ARG"):
            kept.append(instruction)
    for each in kept:
        yield each.opname, position[each.argval] if each.opcode in dis.hasjrel else each.argval
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        yield position[entry.start], position.get(entry.end), position[entry.target]
