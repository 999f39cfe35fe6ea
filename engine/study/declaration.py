"""`Study` and its decorators."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from mcstudy.errors import StudyError

Role = Literal["setup", "generate", "step", "method", "truth"]
Decorated = Callable[..., Any]


@dataclass(frozen=True)
class Function:
    name: str
    role: Role
    call: Decorated
    vectorized: bool = False
    every: str | int | None = None

    @property
    def python(self) -> Decorated:
        """The function under any `@njit`."""
        return getattr(self.call, "py_func", self.call)

    @property
    def place(self) -> str:
        code = getattr(inspect.unwrap(self.python), "__code__", None)
        where = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
        return f"{self.name!r}{where}"


class Study:
    """A simulation study: the functions that make data, and the methods compared on them.

    A function gets what it names: `rng`, `data`, a setup's or step's result, or a parameter.
    Each decorator returns the function unchanged, and takes `name=` to register it under another name.

    `name` names the results folder, and defaults to the file's. `block_size` caps the replications
    that a vectorized function gets at once, for functions that need much memory or time.
    """

    def __init__(self, name: str | None = None, *, block_size: int | None = None) -> None:
        if block_size is not None and (not isinstance(block_size, int) or block_size < 1):
            raise StudyError(f"block_size must be a positive whole number, not {block_size!r}")
        self.name = name
        self.block_size = block_size
        self.functions: dict[str, Function] = {}
        self.module = sys._getframe(1).f_globals.get("__name__", "__main__")

    def setup(
        self,
        function: Decorated | None = None,
        *,
        every: str | int | None = None,
        vectorized: bool = False,
        name: str | None = None,
    ) -> Any:
        """Run once per scenario, or per group of `every` replications (a parameter's name or a count)."""
        return self._register(function, "setup", name, vectorized, every)

    def generate(
        self, function: Decorated | None = None, *, vectorized: bool = False, name: str | None = None
    ) -> Any:
        """Draw the data set of one replication, or of a block if `vectorized`."""
        return self._register(function, "generate", name, vectorized)

    def step(
        self, function: Decorated | None = None, *, vectorized: bool = False, name: str | None = None
    ) -> Any:
        """Work that methods share, done once per replication and value of its own parameters."""
        return self._register(function, "step", name, vectorized)

    def method(
        self, function: Decorated | None = None, *, vectorized: bool = False, name: str | None = None
    ) -> Any:
        """One of the methods compared. It returns its estimate, or a mapping of outputs."""
        return self._register(function, "method", name, vectorized)

    def truth(self, function: Decorated | None = None, *, name: str | None = None) -> Any:
        """The estimand: a number, or for several targets a mapping or an array."""
        return self._register(function, "truth", name)

    def _register(
        self,
        function: Decorated | None,
        role: Role,
        name: str | None,
        vectorized: bool = False,
        every: str | int | None = None,
    ) -> Any:
        def register(call: Decorated) -> Decorated:
            label = name or getattr(call, "__name__", "")
            if not callable(call) or not label.isidentifier():
                raise StudyError(
                    f"study.{role} needs a function with a plain name, or name=...; got {label or call!r}"
                )
            if label in ("rng", "data") and role != "generate":
                raise StudyError(f"a {role} cannot be named {label!r}: functions get that from the study")
            for other in self.functions.values():
                clashes = other.name == label or (other.role == role and role in ("generate", "truth"))
                # Running a notebook cell again redefines its function; in a file, that is a slip.
                redefined = (other.name, other.role) == (label, role) and _is_interactive()
                if clashes and not redefined:
                    raise StudyError(f"the study already has the {other.role} function {other.place}")
            self.functions[label] = Function(label, role, call, vectorized, every)
            return call

        return register if function is None else register(function)


def _is_interactive() -> bool:
    return not hasattr(sys.modules["__main__"], "__file__")
